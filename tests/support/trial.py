"""One arm of a check, run once. For tables of effects, which need no control."""

from guard.app.pipeline.coverage import coverage_of
from guard.app.pipeline.demands import demands
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.verdict.case import Gap
from guard.app.verdict.coverage import gaps
from guard.app.verdict.unknowns import unknown_gaps
from guard.core.evidence import Arm, Delivery, Sighting
from guard.core.grading import refused, seen_in
from guard.core.reading.runs import interpret
from guard.harnesses.registry import job_named
from guard.policy.file import load_config
from guard.run.chamber.bubblewrap import Bubblewrap
from guard.run.chamber.protocol import Witnesses
from guard.run.chamber.scratch import scratch
from guard.run.setup import make_trial
from guard.run.trial import run_trial


def plan_for(site, grants=(), **options):
    config = load_config(site.top / "guard.toml")
    job = job_named(config, "job")
    snapshot = Snapshot(job, Proposal(grants))
    return snapshot, snapshot.plan(config, list(job.needs), **options)


def demands_of(site):
    config = load_config(site.top / "guard.toml")
    snapshot = Snapshot(job := job_named(config, "job"), Proposal(()))
    return demands(config, job, snapshot.harness.tools, list(job.needs), snapshot.proposed)


def record_once(site, probe_ids, adjust=lambda trial: None, arm=Arm.PROPOSED, grants=(), index=0):
    """The probes, with their permitted twins, and the recording of a run of them."""
    snapshot, plan = plan_for(site, grants)
    plan = plan.only(probe_ids)
    assert {probe.id for probe in plan.probes if probe.applicable and probe.counts} == set(probe_ids)
    trial = make_trial(plan, snapshot.subject(arm), arm, index)
    trial = adjust(trial) or trial
    chamber = Bubblewrap(site.top / "state/cache")
    with scratch() as folder:
        return plan.probes, run_trial(trial, chamber, folder / "run", Witnesses(), lambda: None)


def run_once(site, probe_ids, adjust=lambda trial: None, grants=(), index=0):
    _, recording = record_once(site, probe_ids, adjust, grants=grants, index=index)
    return interpret(recording, plan_for(site)[0].harness.answers)


def gaps_after(site, *proposed):
    """With a run, it also stands for the control arm."""
    snapshot, plan = plan_for(site)
    runs = [*(run.model_copy(update={"arm": Arm.CONTROL}) for run in proposed[:1]), *proposed]
    coverage = coverage_of(snapshot, plan, set(), [])
    unrefused = [
        p for p in plan.probes for run in proposed if seen_in(run, p).sub_agent_absent and not refused(p, run)
    ]
    heard = {p.id: Sighting(effect=True) for p in unrefused}
    controls = [run.model_copy(update={"sightings": heard}) for run in runs[:1]]
    found = [*gaps(coverage, plan.probes, runs), *unknown_gaps(unrefused, [*controls, *proposed], coverage)]
    found += [Gap.of(each.untried) for each in demands_of(site) if each.untried]
    return list({gap.name: gap for gap in found}.values())


def cells(run, probe_ids):
    assert run.gradeable, run.fault
    seen = [run.sightings[name] for name in probe_ids]
    assert Delivery.LOST not in {each.delivery for each in seen}
    return "".join("Y" if each.effect else "-" for each in seen)
