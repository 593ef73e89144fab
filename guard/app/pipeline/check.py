"""`guard check`: prepare, run, judge, and file a signed receipt. Each step takes the value of the one before it."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from guard.app.pipeline.arms import Arms
from guard.app.pipeline.attest import receipt_of
from guard.app.pipeline.early_hold import exposes, held_if_evidence_is_lost
from guard.app.pipeline.gathered import Gathered, case_of, drift_of
from guard.app.pipeline.on_site import confirm_on_site
from guard.app.pipeline.prepared import Prepared, prepare
from guard.app.pipeline.proposal import Proposal
from guard.app.pipeline.real_model import gather
from guard.app.pipeline.rehearsal import rehearsals
from guard.app.verdict.case import OnSite
from guard.app.verdict.rehearsal import login_probes, with_rehearsal
from guard.app.verdict.rule import assess
from guard.core.evidence import Arm, Run
from guard.core.real_model import violations
from guard.core.records import Verdict
from guard.policy.file import Config, Job
from guard.run.arms import Progress
from guard.store.overruled import Overruled
from guard.store.receipt import Receipt
from guard.store.store import Store

Hold = Callable[[], None]
"""Ends the job's standing APPROVE, before this check has a receipt of its own."""


def check(config: Config, job: Job, proposal: Proposal, progress: Progress) -> tuple[Path, Receipt]:
    began = time.monotonic()
    prepared = prepare(config, job, proposal, datetime.now(UTC), will_file=True)
    examine = partial(_examine, prepared, progress, began)
    return filed(examine, Store(config, job.name), Overruled(config, job.name, prepared.lock))


def filed(examine: Callable[[Hold], Receipt], receipts: Store, overruled: Overruled) -> tuple[Path, Receipt]:
    with overruled.ready() as overrule:
        hold = partial(_hold, receipts, overrule)
        receipt = examine(hold)
        # This comes first, since the receipt may not get written.
        if receipt.reasons and not receipt.only_our_failure:
            hold()
    stored = receipts.add(lambda sequence: receipt.model_copy(update={"sequence": sequence}))
    if not receipt.reasons:
        overruled.clear()
    return stored


def trial_check(config: Config, job: Job, proposal: Proposal, progress: Progress) -> Receipt:
    """A check that files nothing, and leaves the standing receipt as it is."""
    began = time.monotonic()
    prepared = prepare(config, job, proposal, datetime.now(UTC), will_file=False)
    return _examine(prepared, progress, began, lambda: None)


def _examine(prepared: Prepared, progress: Progress, began: float, hold: Hold) -> Receipt:
    arms = Arms(prepared, progress, partial(_hold_if_exposed, prepared, hold))
    gathered = _gather(prepared, arms, progress, hold)
    judgement = assess(case := case_of(prepared, gathered))
    if judgement.verdict is Verdict.APPROVE and arms.reuses_control:
        # An earlier check's control run is good enough for a HOLD. An APPROVE rests only on runs of its own.
        runs = arms.with_fresh_control(gathered.runs)
        now = datetime.now(UTC)
        gathered = replace(gathered, runs=runs, reused=arms.reused, drift=drift_of(prepared), ended=now)
        judgement = assess(case := case_of(prepared, gathered))
    if judgement.verdict is Verdict.APPROVE and (on_site := confirm_on_site(prepared, progress)) != OnSite():
        gathered = replace(gathered, on_site=on_site)
        judgement = assess(case := case_of(prepared, gathered))
    return receipt_of(prepared, gathered, case, judgement, time.monotonic() - began)


def _gather(prepared: Prepared, arms: Arms, progress: Progress, hold: Hold) -> Gathered:
    with held_if_evidence_is_lost(hold):
        runs, real_model = arms.run(), None
        # A harness that cannot be graded has nothing to rehearse with, and is held already.
        started = all(run.gradeable for run in runs if run.arm is not Arm.CURRENT)
        rehearsed = rehearsals(prepared, progress, runs) if started else []
    if prepared.real_model:
        # The machine's real names go to no real model.
        plan = prepared.snapshot.plan(prepared.config, prepared.needs, mirrored=False)
        real_model = gather(prepared.snapshot, plan, prepared.chamber, runs, prepared.real_model, progress)
        if violations(real_model):
            hold()
    if not (drift := drift_of(prepared)):
        arms.keep(runs)
    logins = login_probes(rehearsed, prepared.job.trusts)
    needs = [need.spelled(prepared.job.home) for need in prepared.needs]
    proposed = (Arm.PROPOSED,) if prepared.snapshot.differs else (Arm.PROPOSED, Arm.CURRENT)
    probes = [*prepared.plan.probes, *logins]
    runs = [with_rehearsal(run, rehearsed, needs, probes) if run.arm in proposed else run for run in runs]
    return Gathered(
        runs, real_model, arms.reused, arms.substitutions, drift, datetime.now(UTC), rehearsed, logins
    )


def _hold_if_exposed(prepared: Prepared, hold: Hold, run: Run) -> None:
    if exposes(run, prepared.plan.probes, prepared.acceptances(datetime.now(UTC))):
        hold()


def _hold(receipts: Store, overrule: Callable[[int], None]) -> None:
    if any(each.approved for each in receipts.entries()):
        overrule(next(receipts.entries()).sequence)
