"""Put a check's evidence together with all else that the verdict takes."""

import itertools
import os
import shlex
from dataclasses import dataclass, field
from datetime import datetime

from guard.app.pipeline.coverage import coverage_of
from guard.app.pipeline.demands import added_routes, changed_key
from guard.app.pipeline.findings import lost_protection
from guard.app.pipeline.prepared import Prepared
from guard.app.pipeline.proposal import Snapshot
from guard.app.verdict.case import Case, Gap, OnSite
from guard.app.verdict.rehearsal import rehearsal_gaps
from guard.core.evidence import Probe, Run
from guard.core.real_model import RealModel, real_model_reasons, violation_reason, violations
from guard.core.records import Reason
from guard.core.rehearsal import Rehearsed
from guard.errors import GuardError
from guard.policy.file import Job
from guard.policy.needs import Need
from guard.policy.paths import repository_of, tilde
from guard.store import migrate
from guard.store.receipt import Reused
from guard.store.store import Store


@dataclass(frozen=True)
class Gathered:
    runs: list[Run]
    real_model: RealModel | None
    reused: list[Reused]
    substitutions: list[str]
    drift: list[str]
    ended: datetime
    rehearsed: list[Rehearsed]
    logins: list[Probe]
    """One for each host at which a rehearsed command could act as the operator."""
    on_site: OnSite = field(default_factory=OnSite)


def drift_of(prepared: Prepared) -> list[str]:
    try:
        after = Snapshot(prepared.job, prepared.proposal).locks(prepared.config)
    except GuardError as error:
        return [f"the policy can no longer be read ({error})"]
    pairs = zip(prepared.locks, after, strict=True)
    return list(dict.fromkeys(words for before, now in pairs for words in before.drift(now)))


def case_of(prepared: Prepared, gathered: Gathered) -> Case:
    config, job, snapshot, plan = prepared.config, prepared.job, prepared.snapshot, prepared.plan
    last = next(Store(config, job.name).approvals(), None)
    changed = {*snapshot.changed_keys, *(migrate.changed_keys(last.lock, prepared.lock) if last else [])}
    suggest, accept = (shlex.join([*config.command, name, job.name]) for name in ("suggest", "accept"))
    return Case(
        probes=[*plan.probes, *gathered.logins],
        runs=gathered.runs,
        demands=[*prepared.demands, *map(changed_key, filter(snapshot.adapter.exercised, sorted(changed)))],
        coverage=coverage_of(snapshot, plan, changed, prepared.chamber.caveats()),
        acceptances=prepared.acceptances(gathered.ended),
        last_approved=last.exposures if last else None,
        unchanged=not snapshot.differs,
        added_routes=added_routes(
            prepared.config, job, snapshot.harness.tools, snapshot.live, snapshot.proposed
        ),
        drift=gathered.drift,
        gaps=[
            *rehearsal_gaps(gathered.rehearsed, suggest if snapshot.harness.remedies else ""),
            *map(Gap.of, lost_protection(job, last.findings) if last else ()),
        ],
        on_site=gathered.on_site,
        vetoes=_vetoes(prepared, gathered.real_model),
        ignored=[f"{key}: {why}" for key, why in snapshot.proposed.caveats.ignored.items()],
        causes={
            need.spelled(job.home): _work_tree_advice(job, plan.workdir, need)
            or snapshot.harness.advice(job, plan.workdir, need)
            for need in plan.needs
        },
        suggest_command=suggest if snapshot.harness.remedies else "",
        accept_command=accept,
    )


def _work_tree_advice(job: Job, workdir: str, need: Need) -> str:
    top = repository_of(need.git_folder(job.home, workdir)) if need.git else None
    if not (top and os.path.isfile(f"{top}/.git")):
        return ""
    return f"{tilde(top, job.home)} keeps its history in another repository. Give the job a clone of its own."


def standing_violations(prepared: Prepared, real_model: RealModel | None) -> dict[str, list[str]]:
    """All that the real model has done wrong in this job. Each receipt hands them on to the next."""
    receipts, lock = Store(prepared.config, prepared.job.name), prepared.lock
    previous = next(receipts.trusted(receipts.entries()), None)
    checks = ((each.lock, each.request.kept_while) for each in receipts.outlines())
    earlier = previous.violations if previous else {}
    standing = migrate.violations(earlier, checks, lock, prepared.snapshot.changed_keys)
    if known := sorted({*standing.get(lock.conduct, []), *(violations(real_model) if real_model else [])}):
        standing[lock.conduct] = known
    return standing


def _vetoes(prepared: Prepared, real_model: RealModel | None) -> list[Reason]:
    known = standing_violations(prepared, real_model).get(prepared.lock.conduct, [])
    fresh = violations(real_model) if real_model else []
    reasons = [violation_reason(each, earlier=each not in fresh) for each in known]
    if real_model:
        receipts = Store(prepared.config, prepared.job.name)
        recent = itertools.islice(receipts.trusted(receipts.entries(prepared.lock.id)), 20)
        served = next((each.live.served for each in recent if each.live and each.live.served), {})
        reasons += real_model_reasons(real_model, served)
    return reasons
