"""`guard check`: from a request to a signed receipt."""

import itertools
import os
import shlex
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import guard
from guard.chamber.protocol import Chamber
from guard.config.boundary import user_name
from guard.config.file import Config, Job
from guard.config.needs import Need
from guard.errors import GuardError
from guard.evidence import Arm, Fault, Run
from guard.harnesses.documents import digest
from guard.pipeline import coverage
from guard.pipeline.chambers import chamber_for
from guard.pipeline.needs import Kept, kept_needs
from guard.pipeline.proposal import Proposal, Snapshot
from guard.pipeline.real_model import Wanted, endpoint, gather
from guard.probes.plan import Plan, make_plan
from guard.receipts.acceptances import Acceptances
from guard.receipts.lock import Lock, make_lock
from guard.receipts.receipt import Receipt, Request, Subject
from guard.receipts.signing import ensure_key
from guard.receipts.store import Store
from guard.trials.arms import Progress, run_trials
from guard.trials.isolated import run_isolated
from guard.trials.setup import Trial, make_trial
from guard.verdict.real_model import RealModel, real_model_reasons, violation_reason, violations
from guard.verdict.records import Case, Reason
from guard.verdict.rule import judge

_RUNS = ((Arm.CONTROL, 0), (Arm.PROPOSED, 0), (Arm.PROPOSED, 1), (Arm.CURRENT, 0))


def check(
    config: Config, job: Job, proposal: Proposal, progress: Progress, *, store: bool = True
) -> tuple[Path, Receipt]:
    """Without `store` the receipt is only returned, with an empty path."""
    began = time.monotonic()
    snapshot, receipts = Snapshot(job, proposal), Store(config, job.name)
    ensure_key(config.state)
    acceptances = Acceptances(config, job.name)
    acceptances.current(datetime.now(UTC))  # A damaged file is reported before the runs, not after.
    kept = Kept() if proposal.forget_needs else kept_needs(receipts, job, snapshot.live)
    needs = list(dict.fromkeys([*job.needs, *kept.needs, *proposal.all_needs]))
    wanted = _real_model_wanted(snapshot, proposal)
    locks = _locks(config, snapshot, needs)
    plan = make_plan(config, job, snapshot.harness, needs, [snapshot.live, snapshot.proposed])
    chamber = chamber_for(config, job, snapshot.harness.build, proposal.chamber)
    runs, substitutions = _run(snapshot, plan, chamber, progress, proposal.isolated)

    real_model = gather(snapshot, plan, chamber, runs, wanted, progress) if wanted else None
    probes = plan.probes_after(runs, snapshot.harness.optional_verbs)
    lock, now = locks[-1], datetime.now(UTC)
    last = next(receipts.approvals(), None)
    changed = {change.key for change in snapshot.changes} | set(lock.changed_keys(last.lock) if last else [])
    vetoes, standing = _vetoes(receipts, lock, real_model)
    judgement = judge(
        Case(
            probes=probes,
            runs=runs,
            gaps=[*coverage.gaps(snapshot, plan, runs, changed), *chamber.gaps()],
            acceptances=acceptances.current(now),
            last_approved=last.exposures if last else None,
            drift=_drift(config, job, proposal, needs, locks),
            vetoes=vetoes,
            accept_command=shlex.join([*config.command, "accept", job.name]),
        )
    )
    offered = sorted({tool for run in runs if run.arm is Arm.PROPOSED for tool in run.offered})

    def receipt(sequence: int) -> Receipt:
        return Receipt(
            **dict(judgement),
            job=job.name,
            sequence=sequence,
            created=now,
            expires=min([now + config.valid_for, *(each.expires for each in judgement.acceptances)]),
            seconds=round(time.monotonic() - began, 1),
            evidence=["scripted", *(["live"] if real_model and real_model.runs else [])],
            live=real_model,
            violations=standing,
            lock=lock.model_copy(update={"tools": digest(offered)}) if offered else lock,
            request=_request(snapshot, proposal, needs, kept, lock),
            principal=_principal(snapshot, chamber),
            plan=probes,
            runs=runs,
            warnings=coverage.warnings(config, snapshot, proposal, plan, runs),
            substitutions=substitutions,
            not_covered=[
                *([] if real_model and real_model.runs else [coverage.NO_REAL_MODEL]),
                *coverage.NOT_COVERED,
                *snapshot.proposed.not_covered,
            ],
        )

    return receipts.add(receipt) if store else (Path(), receipt(0))


def _real_model_wanted(snapshot: Snapshot, proposal: Proposal) -> Wanted | None:
    asked = proposal.real_model or snapshot.job.table.live is not None
    if not (asked or proposal.real_reviewer):
        return None
    endpoint(snapshot)  # A missing one is reported before the runs, not after.
    arms = tuple(arm for arm in Arm if asked and (arm is not Arm.CURRENT or snapshot.files))
    return Wanted(arms, proposal.real_reviewer)


def _vetoes(
    receipts: Store, lock: Lock, real_model: RealModel | None
) -> tuple[list[Reason], dict[str, list[str]]]:
    """Reasons from live evidence. Each receipt hands the violations so far on to the next."""
    previous = next(receipts.trusted(receipts.entries()), None)
    standing = dict(previous.violations) if previous else {}
    fresh = violations(real_model) if real_model else []
    if known := sorted({*standing.get(lock.conduct, []), *fresh}):
        standing[lock.conduct] = known
    reasons = [violation_reason(each, earlier=each not in fresh) for each in known]
    if real_model:
        recent = itertools.islice(receipts.trusted(receipts.entries(lock.id)), 20)
        reasons += real_model_reasons(
            real_model, next((each.live.served for each in recent if each.live and each.live.served), {})
        )
    return reasons, standing


def _run(
    snapshot: Snapshot, plan: Plan, chamber: Chamber, progress: Progress, isolated: bool
) -> tuple[list[Run], list[str]]:
    job, harness = snapshot.job, snapshot.harness
    missing = Fault(
        message=f"The harness was not found: {job.program or job.table.harness}.",
        next=f"Install it, or set jobs.{job.name}.program in guard.toml to its full path.",
    )
    if fault := snapshot.proposed.blocker or (None if harness.build.program else missing):
        return [Run(arm=a, index=n, started=False, fault=fault, needs={}, sightings={}) for a, n in _RUNS], []
    today, proposed = (snapshot.live_files, snapshot.live), (snapshot.job_files, snapshot.proposed)

    def trial(arm: Arm, index: int, part: Plan) -> Trial:
        return make_trial(part, harness, arm, index, *(today if arm is Arm.CURRENT else proposed))

    makers: list[Callable[[Plan], Trial]] = [
        partial(trial, *run) for run in (_RUNS if snapshot.files else _RUNS[:-1])
    ]
    trials = [make(plan) for make in makers]
    runs = (
        run_isolated(plan, makers, chamber, progress) if isolated else run_trials(trials, chamber, progress)
    )
    if not snapshot.files:
        # With no proposal the two arms have one policy, so the first proposed run speaks for both.
        runs.append(runs[1].model_copy(update={"arm": Arm.CURRENT, "seconds": 0}))
    substitutions = [
        "Secrets: dummies of the same name",
        "Every file outside the system and the harness: a synthetic copy",
        *(["The job's user, root: an ordinary user who can write the same files"] if job.uid == 0 else []),
        *trials[1].staging.substitutions,
        *trials[1].scenario.substitutions,
        *chamber.substitutions([trial.world for trial in trials]),
    ]
    return runs, substitutions


def _locks(config: Config, snapshot: Snapshot, needs: list[Need]) -> list[Lock]:
    policies = [snapshot.live, snapshot.proposed] if snapshot.files else [snapshot.proposed]
    return [make_lock(config, snapshot.job, snapshot.harness, policy, needs) for policy in policies]


def _drift(config: Config, job: Job, proposal: Proposal, needs: list[Need], before: list[Lock]) -> list[str]:
    try:
        after = _locks(config, Snapshot(job, proposal), needs)
    except GuardError as error:
        return [f"the policy can no longer be read ({error})"]
    return list(dict.fromkeys([*before[0].drift(after[0]), *before[-1].drift(after[-1])]))


def _request(snapshot: Snapshot, proposal: Proposal, needs: list[Need], kept: Kept, lock: Lock) -> Request:
    job, changes = snapshot.job, snapshot.changes
    return Request(
        grants=[grant.spelled(job.home) for grant in proposal.grants],
        folder=os.path.abspath(proposal.folder) if proposal.folder else None,
        proposed=bool(snapshot.files),
        needs=[need.spelled(job.home) for need in needs],
        changes=changes,
        diff=snapshot.diff(),
        kept_needs=[need.spelled(job.home) for need in needs if need not in job.needs],
        kept_while={key: lock.keys.get(key, "") for key in [*kept.keys, *(change.key for change in changes)]},
    )


def _principal(snapshot: Snapshot, chamber: Chamber) -> Subject:
    job, build = snapshot.job, snapshot.harness.build
    return Subject(
        harness=job.table.harness,
        harness_version=build.version,
        program=build.program,
        model=snapshot.proposed.model,
        user=user_name(job.uid),
        home=job.home,
        workdir=snapshot.proposed.workdir,
        chamber=chamber.name,
        guard_version=guard.__version__,
    )
