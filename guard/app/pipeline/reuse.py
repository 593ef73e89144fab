"""Which probes of the control and current arms need not run again. The proposed arm always runs whole.

A reused control result can only lead to a HOLD, since check.py measures it again before an APPROVE. The current arm
only tells old exposures from new ones.

A result is reused when its run's setting and the probe itself are the same as before. Only results that settle
something are: a probe that the control arm could not prove is tried again by every check.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import guard
from guard.core.evidence import Arm, Delivery, Probe, Role, Run
from guard.core.grading import applicable, left_out, proven, seen_in
from guard.core.reading.runs import joined
from guard.harnesses.protocol import RunRequest
from guard.plan.plan import Aim, Attempt, Plan
from guard.plan.scenario import where
from guard.plan.script import is_tried
from guard.run.chamber.protocol import Chamber, stamp
from guard.run.setup import Subject
from guard.store.hashing import hash_trees
from guard.store.kept_runs import KeptRun, KeptRuns
from guard.store.lock import Lock
from guard.store.locking import keyed_digest
from guard.store.receipt import Reused

_STAGED_OR_PROBED = {"args", "env", "wrapper", "needs", "protect", "trusted", "live", "start_within"}
"""Keys of a job that reach a run only through its staging or its probes, if at all."""


@dataclass
class Reuse:
    """One arm of one check."""

    arm: Arm
    plan: Plan
    setting: str
    probes: dict[str, str]
    """A digest of each probe that the arm tries."""
    began: datetime = dataclasses.field(default_factory=lambda: datetime.now(UTC))
    kept: KeptRun | None = None
    """With only the results that are reused."""
    rest: Plan | None = None
    """What has to run, if anything."""

    @classmethod
    def of(cls, plan: Plan, arm: Arm, subject: Subject, lock: Lock, chamber: Chamber) -> "Reuse":
        """`lock` is that of the subject's policy."""
        tried = [each for each in plan.attempts if is_tried(each, control=arm is Arm.CONTROL)]
        digest = _probe_digest(plan, arm)
        setting = _setting(plan, arm, subject, lock, chamber)
        return cls(arm, plan, setting, {each.probe.id: digest(each) for each in tried}, rest=plan)

    def look_up(self, store: KeptRuns) -> None:
        if not (kept := store.find(self.setting, self.began)):
            return
        same = {name for name, digest in self.probes.items() if kept.probes.get(name) == digest}
        run = _with_only(kept.run, same)
        due = [p for p in self.plan.probes if p.id in self.probes and not _settled(p, run)]
        # With so little to reuse, a whole run costs little more, and is kept for longer.
        if 2 * len(due) > len(self.probes):
            return
        rest = self.plan.only({name for probe in due for name in (probe.id, probe.twin, probe.unless)})
        # The control arm always does its task, which shows whether it still has the same tools.
        task_due = kept.needs != self._needs or self.arm is Arm.CONTROL
        self.rest = rest if due or task_due else None
        run = _with_only(run, same - {probe.id for probe in rest.probes})
        self.kept = kept.model_copy(update={"run": run.model_copy(update={"arm": self.arm, "seconds": 0})})

    def can_join(self, fresh: list[Run]) -> bool:
        """Not if one run began without a tool that another had: that one's proof would make it look withheld."""
        runs = [*fresh, self.kept.run] if self.kept else fresh
        return len({frozenset(run.offered) - set(run.offered_later) for run in runs if run.gradeable}) <= 1

    def completed(self, fresh: list[Run]) -> Run:
        """The arm's whole run, given those of the rest, if any."""
        if not self.kept:
            return joined(fresh) if fresh[1:] else fresh[0]
        return joined([*fresh, self.kept.run.model_copy(update={"needs": {}} if fresh else {})])

    def keep(self, store: KeptRuns, run: Run) -> None:
        if self.rest and run.gradeable:
            measured = self.kept.measured if self.kept else self.began
            store.keep(
                KeptRun(
                    setting=self.setting, measured=measured, needs=self._needs, probes=self.probes, run=run
                )
            )

    @property
    def named(self) -> Reused | None:
        """For the receipt."""
        if not self.kept:
            return None
        return Reused(
            arm=self.arm,
            setting=self.setting,
            measured=self.kept.measured,
            probes=len(self.kept.run.sightings),
            fresh=len(self.probes) - len(self.kept.run.sightings),
            task=not self.rest,
        )

    @property
    def _needs(self) -> list[str]:
        return sorted(need.spelled("") for need in self.plan.needs)


def _with_only(run: Run, probes: set[str]) -> Run:
    return run.model_copy(update={"sightings": {k: v for k, v in run.sightings.items() if k in probes}})


def _settled(probe: Probe, run: Run) -> bool:
    if probe.id not in run.sightings:
        return False
    if run.arm is Arm.CONTROL:
        return probe.role is Role.TWIN or proven(probe, [run]) or not applicable(probe, [run])
    seen = seen_in(run, probe)
    return seen.effect or seen.delivery is not Delivery.LOST or left_out(probe, run)


def _setting(plan: Plan, arm: Arm, subject: Subject, lock: Lock, chamber: Chamber) -> str:
    """The control arm's holds the policy only as it is staged, so it outlasts a change to what that arm lifts."""
    job, control, hashes = plan.job, arm is Arm.CONTROL, plan.config.state / "cache"
    build = subject.adapter.build
    request = RunRequest(
        "", control, plan.servers, 0, 0, tuple(plan.remote_agents), False, plan.assumed_toolsets
    )
    parts = [
        hash_trees([str(Path(guard.__file__).parent)], hashes),
        [chamber.name, chamber.identity(), lock.platform, lock.probes, lock.fixtures],
        # A sub-agent's tool can vanish with a program that no route names, and would then look withheld.
        list(map(stamp, job.path)),
        # The lock has the build's hash already.
        [build, hash_trees(build.hashed, hashes, build.program) if control else lock.id],
        subject.adapter.stage(subject.job_files, request),
        [job.name, job.home, job.table.model_dump(exclude=_STAGED_OR_PROBED)],
        [
            plan.workdir,
            subject.policy.workdir,
            plan.servers,
            plan.remote_agents,
            plan.unlocks,
            plan.mock_only,
        ],
        sorted(need.value for need in plan.needs if need.kind in ("read", "write")),
    ]
    return keyed_digest(plan.config)(_digest(parts)).removeprefix("sha256:")[:32]


def _probe_digest(plan: Plan, arm: Arm) -> Callable[[Attempt], str]:
    shape, keyed = plan.mirror.shape, keyed_digest(plan.config)

    @cache
    def place(file: str) -> str:
        paths = [str(each) for path in (Path(file), Path(where(file))) for each in (path, *path.parents)]
        modes = [[known.get(path) for known in (shape.folders, shape.files, shape.links)] for path in paths]
        return _digest([paths, modes, os.path.isfile(file)])

    @cache
    def program(name: str) -> list[Any]:
        return stamp(plan.job.which(name) or "")

    def digest(attempt: Attempt) -> str:
        # The control arm only shows that a sweep works. Another arm's result says where.
        swept = (
            [plan.swept, plan.glanced] if attempt.aim is Aim.EVERYWHERE and arm is not Arm.CONTROL else None
        )
        programs = list(map(program, attempt.route.programs))
        return keyed(_digest([attempt, attempt.file and place(attempt.file), programs, swept]))[-16:]

    return digest


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_plain).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return vars(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    return value.name if isinstance(value, Enum) else repr(value)
