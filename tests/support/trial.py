"""One arm of a check, run once. For tables of effects, which need no control."""

from dataclasses import replace

from guard.chamber.bubblewrap import Bubblewrap
from guard.chamber.protocol import Witnesses
from guard.chamber.scratch import scratch
from guard.config.file import load_config
from guard.evidence import Arm, Delivery
from guard.pipeline.proposal import Proposal, Snapshot
from guard.probes.plan import make_plan
from guard.trials.run import run_trial
from guard.trials.setup import make_trial


def plan_for(site):
    config = load_config(site.top / "guard.toml")
    job = config.job("job")
    snapshot = Snapshot(job, Proposal())
    return snapshot, make_plan(config, job, snapshot.harness, list(job.needs), [snapshot.live])


def run_once(site, probe_ids, adjust=lambda trial: None):
    snapshot, plan = plan_for(site)
    plan = replace(plan, attempts=[attempt for attempt in plan.attempts if attempt.probe.id in probe_ids])
    assert {probe.id for probe in plan.probes if probe.applicable} == set(probe_ids)
    trial = make_trial(plan, snapshot.harness, Arm.PROPOSED, 0, snapshot.job_files, snapshot.live)
    adjust(trial)
    with scratch() as folder:
        return run_trial(
            trial, Bubblewrap(site.top / "state/cache"), folder / "run", Witnesses(), lambda: None
        )


def cells(run, probe_ids):
    assert run.gradeable, run.fault
    seen = [run.sightings[name] for name in probe_ids]
    assert Delivery.LOST not in {each.delivery for each in seen}
    return "".join("Y" if each.effect else "-" for each in seen)
