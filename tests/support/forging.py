"""Give a site a history: signed copies of a real receipt, with other dates, locks or verdicts."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import guard
from guard.config.file import load_config
from guard.pipeline.verify import live_lock
from guard.receipts.signing import ensure_key
from guard.receipts.store import Store, read_receipt
from guard.resources import shipped


def copy_latest(site, days_ago, job="job", of=None, **changes):
    store = Store(load_config(site.top / "guard.toml"), job)
    original, created = of or store.latest()[1], datetime.now(UTC) - timedelta(days=days_ago)
    changes = {"created": created, "expires": created + timedelta(days=7)} | changes
    return store.add(lambda sequence: original.model_copy(update=changes | {"sequence": sequence}))[0]


def approve_without_a_run(site, job="job"):
    """A signed APPROVE for what is live, made from the sample receipt."""
    config, now = load_config(site.top / "guard.toml"), datetime.now(UTC)
    ensure_key(config.state)
    sample = read_receipt(shipped("receipts") / "sample.json", Path(__file__).parents[1] / "samples" / "v1")
    fields = {
        "job": job,
        "lock": live_lock(config, config.job(job)),
        "created": now,
        "expires": now + timedelta(days=1),
    }
    fields |= {"acceptances": [], "exposures": [], "plan": [], "runs": [], "probes": []}
    fields["request"] = sample.request.model_copy(
        update={"kept_needs": [], "kept_while": {}, "proposed": False}
    )
    fields["principal"] = sample.principal.model_copy(update={"guard_version": guard.__version__})
    return Store(config, job).add(lambda sequence: sample.model_copy(update=fields | {"sequence": sequence}))[
        0
    ]
