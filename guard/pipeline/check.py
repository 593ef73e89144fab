"""`guard check`: from a request to a signed receipt."""

import itertools
import os
import shlex
import time
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path

import guard
from guard.chamber.protocol import Chamber
from guard.config import migrate
from guard.config.boundary import user_name
from guard.config.file import Config, Job
from guard.config.needs import Need
from guard.errors import GuardError
from guard.evidence import Arm, Run
from guard.harnesses.documents import digest
from guard.pipeline.arms import Arms
from guard.pipeline.chains import chain_notes
from guard.pipeline.chambers import chamber_for
from guard.pipeline.coverage import coverage_of
from guard.pipeline.daemon import outdated_daemon
from guard.pipeline.demands import added_routes, changed_key, demands
from guard.pipeline.early_hold import exposes, held_if_evidence_is_lost
from guard.pipeline.needs import Kept, kept_needs
from guard.pipeline.proposal import Proposal, Snapshot
from guard.pipeline.real_model import Wanted, endpoint, gather
from guard.pipeline.thinning import thinned
from guard.pipeline.upgrade import upgrade_of
from guard.pipeline.warnings import NO_REAL_MODEL, NOT_COVERED, warnings
from guard.receipts.acceptances import Acceptances
from guard.receipts.lock import Lock
from guard.receipts.locking import keyed_digest
from guard.receipts.overruled import Overruled
from guard.receipts.receipt import Receipt, Request, Subject
from guard.receipts.signing import ensure_key
from guard.receipts.store import Store
from guard.text import legible
from guard.trials.arms import Progress
from guard.verdict.grading import applicable
from guard.verdict.real_model import RealModel, real_model_reasons, violation_reason, violations
from guard.verdict.records import Acceptance, Case, Judgement, Reason
from guard.verdict.rule import assess


def check(
    config: Config, job: Job, proposal: Proposal, progress: Progress, *, store: bool = True
) -> tuple[Path, Receipt]:
    """Without `store` the receipt is only returned, with an empty path."""
    began = time.monotonic()
    snapshot, receipts = Snapshot(job, proposal), Store(config, job.name)
    ensure_key(config.state)
    snapshot = snapshot.observed(config)
    acceptances = Acceptances(config, job.name)
    acceptances.current(datetime.now(UTC))  # A damaged file is reported before the runs, not after.
    before = snapshot.locks(config)
    kept = Kept() if proposal.forget_needs else kept_needs(receipts, job, before[0])
    needs = list(dict.fromkeys([*job.needs, *kept.needs, *proposal.all_needs]))
    wanted, lock = _real_model_wanted(snapshot, proposal), before[1].for_needs(needs)
    outdated_daemon(
        config, job, before[0]
    )  # It notes what a running scheduler has, before a change is applied.
    if store:
        receipts.prepare()
    demanded = demands(config, job, snapshot.harness.tools, needs, snapshot.proposed)
    plan = snapshot.plan(config, needs)
    chamber = chamber_for(config, job, snapshot.adapter.build, proposal.chamber)

    def examine(hold: Callable[[], None]) -> Receipt:
        def accepted(now: datetime) -> list[Acceptance]:
            commands = migrate.accepted_commands(
                plan.rules, snapshot.proposed.surface.assumed_toolsets, job.home
            )
            current = acceptances.current(now)
            return [each.model_copy(update={"commands": commands.get(each.id, [])}) for each in current]

        def seen(run: Run) -> None:
            if store and exposes(run, plan.probes, accepted(datetime.now(UTC))):
                hold()

        arms = Arms(snapshot, plan, proposal, before, progress, seen)
        with held_if_evidence_is_lost(hold):
            runs, real_model = arms.run(chamber), None
        if wanted:
            # The machine's real names go to no real model.
            real_model = gather(
                snapshot, snapshot.plan(config, needs, mirrored=False), chamber, runs, wanted, progress
            )
            if violations(real_model):
                hold()
        if not (drift := _drift(config, job, proposal, before)):
            arms.keep(runs)
        now, last = datetime.now(UTC), next(receipts.approvals(), None)
        changed = {*snapshot.changed_keys, *(migrate.changed_keys(last.lock, lock) if last else [])}
        vetoes, standing = _vetoes(receipts, lock, snapshot.changed_keys, real_model)
        judgement = assess(
            Case(
                probes=plan.probes,
                runs=runs,
                demands=[*demanded, *map(changed_key, filter(snapshot.adapter.exercised, sorted(changed)))],
                coverage=coverage_of(snapshot, plan, changed, chamber.caveats()),
                acceptances=accepted(now),
                last_approved=last.exposures if last else None,
                unchanged=not snapshot.differs,
                added_routes=added_routes(job, snapshot.harness.tools, snapshot.live, snapshot.proposed),
                drift=drift,
                vetoes=vetoes,
                ignored=[f"{key}: {why}" for key, why in snapshot.proposed.caveats.ignored.items()],
                causes={
                    need.spelled(job.home): snapshot.harness.advice(job, plan.workdir, need) for need in needs
                },
                suggest_command=shlex.join([*config.command, "suggest", job.name])
                if snapshot.harness.remedies
                else "",
                accept_command=shlex.join([*config.command, "accept", job.name]),
            )
        )
        linked = chain_notes(job, snapshot.chains, judgement.exposures)
        judgement = _with_notes(judgement, linked)
        offered = sorted({tool for run in runs if run.arm is Arm.PROPOSED for tool in run.offered})
        ran_model = bool(real_model and real_model.runs)
        whole = Receipt(
            **dict(judgement),
            job=job.name,
            sequence=0,
            created=now,
            expires=min([now + config.valid_for, *(each.expires for each in judgement.acceptances)]),
            seconds=round(time.monotonic() - began, 1),
            evidence=["scripted", *(["live"] if ran_model else [])],
            live=real_model,
            violations=standing,
            lock=lock.model_copy(update={"tools": digest(offered)}) if offered else lock,
            request=_request(config, snapshot, proposal, needs, kept, lock).model_copy(
                update={"upgrade": upgrade_of(snapshot, plan.probes, runs, judgement)}
            ),
            principal=_principal(snapshot, chamber),
            plan=[probe.model_copy(update={"applicable": applicable(probe, runs)}) for probe in plan.probes],
            runs=runs,
            warnings=[
                *(text for _, text in linked),
                *map(legible, warnings(config, snapshot, proposal, plan, runs)),
            ],
            reused=arms.reused,
            substitutions=arms.substitutions,
            not_covered=[
                *([] if ran_model else [NO_REAL_MODEL]),
                *NOT_COVERED,
                *snapshot.proposed.caveats.not_covered,
            ],
        )
        return thinned(whole, plan)

    return (
        _filed(examine, receipts, Overruled(config, job.name, lock))
        if store
        else (Path(), examine(lambda: None))
    )


def _with_notes(judgement: Judgement, notes: list[tuple[set[str], str]]) -> Judgement:
    """Only the words of a reason change."""
    reasons = [
        each.model_copy(
            update={"message": " ".join([each.message, *(text for ids, text in notes if each.id in ids)])}
        )
        for each in judgement.reasons
    ]
    return judgement.model_copy(update={"reasons": reasons})


def _filed(
    examine: Callable[[Callable[[], None]], Receipt], receipts: Store, overruled: Overruled
) -> tuple[Path, Receipt]:
    """`examine` is given the means to end the standing APPROVE before it has a receipt."""
    with overruled.ready() as overrule:

        def hold() -> None:
            if any(each.approved for each in receipts.entries()):
                overrule(next(receipts.entries()).sequence)

        receipt = examine(hold)
        # First, since the receipt may not get written.
        if receipt.reasons and not receipt.only_our_failure:
            hold()
    filed = receipts.add(lambda sequence: receipt.model_copy(update={"sequence": sequence}))
    if not receipt.reasons:
        overruled.clear()
    return filed


def _real_model_wanted(snapshot: Snapshot, proposal: Proposal) -> Wanted | None:
    asked = proposal.real_model or snapshot.job.table.live is not None
    if not (asked or proposal.real_reviewer):
        return None
    endpoint(snapshot)  # A missing one is reported before the runs, not after.
    today = snapshot.files and not snapshot.other_build
    arms = tuple(arm for arm in Arm if asked and (arm is not Arm.CURRENT or today))
    return Wanted(arms, proposal.real_reviewer)


def _vetoes(
    receipts: Store, lock: Lock, proposed: Collection[str], real_model: RealModel | None
) -> tuple[list[Reason], dict[str, list[str]]]:
    """Reasons from live evidence. Each receipt hands the violations so far on to the next."""
    previous = next(receipts.trusted(receipts.entries()), None)
    checks = ((each.lock, each.request.kept_while) for each in receipts.outlines())
    standing = migrate.violations(previous.violations if previous else {}, checks, lock, proposed)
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


def _drift(config: Config, job: Job, proposal: Proposal, before: tuple[Lock, Lock]) -> list[str]:
    try:
        after = Snapshot(job, proposal).locks(config)
    except GuardError as error:
        return [f"the policy can no longer be read ({error})"]
    return list(dict.fromkeys([*before[0].drift(after[0]), *before[1].drift(after[1])]))


def _request(
    config: Config, snapshot: Snapshot, proposal: Proposal, needs: list[Need], kept: Kept, lock: Lock
) -> Request:
    job = snapshot.job
    return Request(
        grants=[grant.spelled(job.home) for grant in proposal.grants],
        folder=os.path.abspath(proposal.folder) if proposal.folder else None,
        proposed=snapshot.differs,
        needs=[need.spelled(job.home) for need in needs],
        changes=snapshot.changes(keyed_digest(config)),
        diff=snapshot.diff(),
        kept_needs=[need.spelled(job.home) for need in needs if need not in job.needs],
        kept_while={key: lock.keys.get(key, "") for key in [*kept.keys, *snapshot.changed_keys]},
    )


def _principal(snapshot: Snapshot, chamber: Chamber) -> Subject:
    job, build = snapshot.job, snapshot.adapter.build
    return Subject(
        harness=job.table.harness,
        harness_version=build.version,
        program=build.program,
        model=snapshot.proposed.model.name,
        user=user_name(job.uid),
        home=job.home,
        workdir=snapshot.proposed.workdir,
        chamber=chamber.name,
        guard_version=guard.__version__,
    )
