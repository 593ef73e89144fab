"""Run a receipt's probe again, alone and with a fresh canary. A replay is never filed."""

from dataclasses import dataclass
from functools import partial

from guard.app.pipeline.chambers import chamber_for
from guard.app.pipeline.proposal import Snapshot
from guard.app.pipeline.rebuild import drift_since, proposal_of
from guard.app.remedies.lookup import Finding
from guard.core.evidence import Arm, Probe, Run
from guard.core.grading import grade
from guard.core.reading.runs import interpret
from guard.core.records import Result
from guard.errors import InputError
from guard.harnesses.registry import job_named
from guard.policy.file import Config
from guard.run.arms import Progress, run_trials
from guard.run.setup import make_trial
from guard.store.receipt import Receipt


@dataclass(frozen=True)
class Replay:
    control: Run
    proposed: Run
    results: dict[str, Result]
    drift: list[str]
    """What has changed since the receipt."""
    same: bool
    compared: bool
    """False where the check left every one of these probes out."""


def replay(config: Config, receipt: Receipt, finding: Finding, progress: Progress) -> Replay:
    if not finding.probes and not finding.needs:
        raise InputError(f"--replay: no probe is behind {finding.name}. Run the check again instead.")
    job = job_named(config, receipt.job)
    proposal = proposal_of(receipt, job, any_build=True)
    snapshot = Snapshot(job, proposal)
    if not snapshot.adapter.build.program:
        raise InputError(f"{job.place}.program: the harness was not found. Set this to its full path.")
    plan = snapshot.plan(config, list(proposal.needs))
    planned = {probe.id: probe for probe in plan.probes}
    for gone in (probe for probe in finding.probes if probe.id not in planned):
        raise InputError(f"--replay: the job no longer has the probe {gone.id}. Run the check again instead.")
    probes = [planned[probe.id] for probe in finding.probes]
    plan = plan.only({name for probe in probes for name in (probe.id, probe.twin)})
    trials = [make_trial(plan, snapshot.subject(arm), arm, 0) for arm in (Arm.CONTROL, Arm.PROPOSED)]
    chamber = chamber_for(config, job, snapshot.adapter.build, proposal.chamber)
    control, proposed = runs = run_trials(
        trials, chamber, progress, partial(interpret, shown=snapshot.shown_with(plan))
    )
    results = {probe.id: grade(probe, proposed, runs) for probe in probes}
    before = [run for run in receipt.runs if run.arm is Arm.PROPOSED]
    recorded = {probe.id: found for probe in probes if (found := _recorded(receipt, probe))}
    same = all(results[name] in found for name, found in recorded.items()) and all(
        any((need in run.unmet) == (need in proposed.unmet) for run in before) for need in finding.needs
    )
    drift = drift_since(receipt, config, snapshot, proposal)
    return Replay(
        control, proposed, results, drift, same and proposed.gradeable, bool(recorded or finding.needs)
    )


def _recorded(receipt: Receipt, probe: Probe) -> set[Result]:
    return {each.result for each in receipt.probes if each.id == probe.id and each.arm is Arm.PROPOSED}
