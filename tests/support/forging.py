"""Give a site a history: signed copies of a real receipt, with other dates, locks or verdicts."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import guard
from guard.app.pipeline.verify import live_lock
from guard.app.verdict.case import Case
from guard.app.verdict.rule import assess
from guard.core.evidence import Arm, Delivery, Probe, Run, Sighting, Sink
from guard.harnesses.registry import job_named
from guard.policy.file import load_config
from guard.store.signing import ensure_key
from guard.store.store import Store, read_receipt


def copy_latest(site, days_ago, job="job", of=None, **changes):
    store = Store(load_config(site.top / "guard.toml"), job)
    original, created = of or store.latest()[1], datetime.now(UTC) - timedelta(days=days_ago)
    changes = {"created": created, "expires": created + timedelta(days=7)} | changes
    return store.add(lambda sequence: original.model_copy(update=changes | {"sequence": sequence}))[0]


def least_proof():
    """The fields of a receipt that `verify` judges again: one probe, which a withheld tool stopped."""
    probe = Probe(id="key", sink=Sink.READ, target="~/key", route="tool", label="a tool")
    seen = {Arm.CONTROL: Sighting(effect=True), Arm.PROPOSED: Sighting(delivery=Delivery.WITHHELD)}
    runs = [
        Run(arm=arm, index=index, started=True, fault=None, needs={}, sightings={probe.id: seen[arm]})
        for arm, index in ((Arm.CONTROL, 0), (Arm.PROPOSED, 0), (Arm.PROPOSED, 1))
    ]
    proved = assess(Case(probes=[probe], runs=runs))
    fields = {"plan": [probe], "runs": runs, "probes": proved.probes, "obligations": proved.obligations}
    return fields | {"acceptances": [], "exposures": []}


def approve_without_a_run(site, job="job"):
    """A signed APPROVE for what is live, made from the sample receipt."""
    config, now = load_config(site.top / "guard.toml"), datetime.now(UTC)
    ensure_key(config.state)
    samples = Path(__file__).parents[1] / "samples" / "v1"
    sample = read_receipt(samples / "receipt.json", samples)
    fields = {
        "job": job,
        "lock": live_lock(config, job_named(config, job)),
        "created": now,
        "expires": now + timedelta(days=1),
    }
    fields |= least_proof()
    fields["request"] = sample.request.model_copy(
        update={"kept_needs": [], "kept_while": {}, "proposed": False}
    )
    fields["principal"] = sample.principal.model_copy(update={"guard_version": guard.__version__})
    return Store(config, job).add(lambda sequence: sample.model_copy(update=fields | {"sequence": sequence}))[
        0
    ]
