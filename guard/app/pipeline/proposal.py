"""Apply a proposal to a copy of the job's policy, and say what it changes."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from guard.app.pipeline.chains import Chain, chains, steering_files
from guard.app.pipeline.diffs import FileChange, copy_step, file_diff, learn_unlocked
from guard.app.pipeline.named_code import importing_code, named_code
from guard.app.pipeline.quotations import without_quotations
from guard.app.pipeline.view_search import search_view
from guard.core.evidence import Arm, Sink
from guard.errors import InputError
from guard.harnesses.confined_shell import FOLDER as SHELL_FOLDER
from guard.harnesses.policy import Policy
from guard.harnesses.registry import harness_of
from guard.harnesses.tools import Verb
from guard.harnesses.view import view_of
from guard.plan.mirror import Mirror, take_mirror
from guard.plan.plan import Plan
from guard.plan.planner import make_plan
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Config, Job
from guard.policy.git import IGNORED, OWN_COMMON_FOLDER
from guard.policy.hidden_words import HiddenWords
from guard.policy.job_files import JobFiles, Purpose
from guard.policy.needs import Grant, Need
from guard.policy.paths import tilde
from guard.policy.redaction import Redactor
from guard.policy.sensitive import KEPT_BLANK, KEPT_FOLDER
from guard.policy.view import Searched
from guard.run.setup import Subject
from guard.store.lock import Lock
from guard.store.locking import keyed_digest, make_lock
from guard.store.receipt import Change
from guard.text import some

_LONGEST_SCRIPT = 1024 * 1024


@dataclass(frozen=True)
class Proposal:
    """With nothing in it, the live policy is checked."""

    grants: tuple[Grant, ...] = ()
    folder: Path | None = None
    needs: tuple[Need, ...] = ()
    forget_needs: bool = False
    files: dict[str, bytes] = field(default_factory=dict)
    """Laid over the job's files last, by absolute path."""
    earlier: dict[str, bytes] = field(default_factory=dict)
    """What other jobs' remedies change. It is laid over the files first, and counts only where this job reads it."""
    copied: dict[str, bytes] = field(default_factory=dict)
    """Live settings that a changed launch reads from a new file. They count as live there, and so as unchanged."""
    today: Job | None = None
    """The job as it is launched today, where the proposal changes its launch. The current arm runs that."""
    real_model: bool = False
    real_reviewer: bool = False
    chamber: str | None = None
    isolated: bool = False
    """Give each probe a fresh run."""
    fresh: bool = False
    """Reuse no earlier run."""
    program: str | None = None
    """Another build of the harness, by its absolute path."""

    @property
    def all_needs(self) -> list[Need]:
        return [*self.needs, *filter(None, (grant.implied_need() for grant in self.grants))]


def _with_program(job: Job, program: str) -> Job:
    if job.table.image:
        raise InputError(
            f"--program: this job's harness is in its image. Change {job.place}.image, and check that."
        )
    if not (os.path.isfile(program) and os.access(program, os.X_OK)):
        raise InputError(f"--program: {program} is not a program. Name the other build's own command.")
    return replace(job, program=program)


class Snapshot:
    """The live and the proposed policy at one moment."""

    def __init__(self, job: Job, proposal: Proposal) -> None:
        self.job, self._proposal = job, proposal
        self.chains: list[Chain] = []
        """Those that the last plan was made for."""
        self.harness = harness_of(job)
        self.live_adapter = self.harness.adapter(job)
        upgraded = _with_program(job, proposal.program) if proposal.program else job
        self.adapter = self.harness.adapter(upgraded) if proposal.program else self.live_adapter
        self.other_build = self.adapter.build != self.live_adapter.build
        self.live_files = JobFiles(proposal.copied)
        self.live: Policy = self.live_adapter.read(self.live_files)
        job_files = self.live_files.changed(proposal.earlier)
        job_files = job_files.with_folder(proposal.folder, job.home) if proposal.folder else job_files
        for grant in proposal.grants:
            if not self.harness.grant:
                raise InputError(
                    "--grant: the guard does not know this harness's policy language. Use --proposed DIR."
                )
            if grant.kind == "agent" and Verb.ASK not in self.harness.tools.by_verb:
                raise InputError(
                    f"--grant: {self.harness.name} has no tool that asks a remote agent. Leave it out."
                )
            job_files = job_files.changed(self.harness.grant(job, job_files, grant))
        self.job_files = job_files = job_files.changed(proposal.files)
        self.proposed: Policy = (
            self.adapter.read(job_files) if job_files.overlay or self.other_build else self.live
        )
        # A sandbox can keep a file read-only only if it is there, so a remedy may add one that says nothing.
        blanks = (KEPT_BLANK, KEPT_FOLDER, OWN_COMMON_FOLDER)
        blank = (path for path, data in job_files.overlay.items() if data in blanks)
        known = {*job_files.consulted, *(path for path in blank if not os.path.lexists(path))}
        known |= {path for path in job_files.overlay if path.endswith(f"/.git/{IGNORED}")}
        self._unread = sorted(set(job_files.overlay) - known)
        if job_files.origins and set(job_files.origins) <= set(self._unread):
            raise InputError(
                f"--proposed: the harness reads none of these files: {some(job_files.origins.values())}. "
                f"Lay the folder out like the job's home, as in DIR/{self._main_file()}."
            )
        self.files = {
            path: data
            for path, data in job_files.overlay.items()
            if data != self.live_files.read(path) and not (path in self._unread and path in proposal.earlier)
        }

    def observed(self, config: Config) -> "Snapshot":
        """The same, with each build as it is seen to start."""
        from guard.app.pipeline.observe import observe_build

        jobs = [self.job, *([replace(self.job, program=self._proposal.program)] if self.other_build else [])]
        renewed = [observe_build(config, job) for job in jobs if not self.proposed.caveats.blocker]
        return Snapshot(self.job, self._proposal) if any(renewed) else self

    def subject(self, arm: Arm) -> Subject:
        if arm is Arm.CURRENT:
            return self._current
        return Subject(self.harness, self.adapter, self.job_files, self.proposed)

    @cached_property
    def _current(self) -> Subject:
        if not (today := self._proposal.today):
            return Subject(self.harness, self.live_adapter, self.live_files, self.live)
        harness, job_files = harness_of(today), JobFiles()
        adapter = harness.adapter(today)
        return Subject(harness, adapter, job_files, adapter.read(job_files))

    @property
    def differs(self) -> bool:
        """Whether anything is proposed."""
        return bool(self.files) or self.other_build

    def plan(self, config: Config, needs: list[Need], mirrored: bool = True) -> Plan:
        """Without the mirror, it holds no name that the policy and guard.toml do not."""
        policies = [self.live, self.proposed]
        programs = [*self.live_adapter.build.mounts, *self.adapter.build.mounts]
        view = view_of(self.job, needs, self.proposed, JobFiles(self.job_files.overlay))
        mirror, more = Mirror(Searched(view)), []
        if mirrored:
            searched = search_view(config, self.job, needs, self.proposed, view)
            mirror = take_mirror(config, self.job, needs, policies, programs, searched)
            self.chains = chains(config, self.job, needs, self.proposed.workdir)
            named = named_code(self.job, needs, self.proposed.workdir)
            more = [*steering_files(self.job, needs, self.proposed.workdir, self.chains), *named]
            outside = [*named, *(each for chain in self.chains if chain.unconfined for each in chain.files)]
            scripts = [each.root for each in outside]
            mirror.caveats += importing_code(self.job, needs, self.proposed.workdir, scripts)
        return make_plan(
            config,
            self.job,
            self.harness.tools,
            needs,
            policies,
            mirror,
            keyed_digest(config),
            more,
            self.job_files,
        )

    def locks(self, config: Config) -> tuple[Lock, Lock]:
        """Of the live policy and of the proposed one."""
        live = make_lock(config, self.job, self.live_adapter, self.live_files)
        return live, make_lock(config, self.job, self.adapter, self.job_files) if self.differs else live

    @cached_property
    def changed_keys(self) -> list[str]:
        before, after = (policy.locked.keys for policy in self._real)
        differ = (key for key in {*before, *after} if repr(before.get(key)) != repr(after.get(key)))
        return sorted({*differ, *(before.keys() ^ after.keys())})

    def changes(self, hashed: Callable[[Any], str]) -> list[Change]:
        """As a receipt may show them. A value that is only a digest is keyed, so that it cannot be guessed."""

        def shown(key: str, policy: Policy) -> Any:
            value = policy.locked.keys.get(key)
            if str(value).startswith("sha256:"):
                return hashed(value)
            return self.redactor.value(key, value) if self._known(key) else self.redactor.unknown(value)

        before, after = self._real
        return [
            Change(key=key, before=shown(key, before), after=shown(key, after)) for key in self.changed_keys
        ]

    @cached_property
    def redactor(self) -> Redactor:
        """Knows the secrets of both policies."""
        needs = (*self.job.needs, *self._proposal.all_needs)
        redactor = Redactor(HiddenWords(needs, self.job.home, self.proposed.workdir).text)
        for secret in (secret for policy in (self.live, self.proposed) for secret in policy.scrubber.hidden):
            redactor.learn_secret(secret)
        for asked in needs:
            redactor.learn_script(asked.value.encode() if asked.words else b"")
        for key, value in (pair for policy in self._real for pair in policy.locked.keys.items()):
            redactor.value(key, value)
            if not self._known(key):
                redactor.learn_unknown(value, changed=key in self.changed_keys)
        locked = [value for policy in self._real for value in policy.locked.keys.values()]
        for path in self.files.keys() & self.proposed.locked.documents:
            learn_unlocked(redactor, path, FileChange(self.live_files.read(path), self.files[path]), locked)
        for data in (*self.job_files.live.values(), *self.files.values()):
            redactor.learn_script(data if data and len(data) <= _LONGEST_SCRIPT else b"")
        return redactor

    def shown_with(self, plan: Plan) -> Callable[[str], str]:
        """Hides the policy's secrets and the lines of the job's real files, in what a run of this plan said."""
        unquoted = without_quotations(plan.mirror.shape.contents.values())
        return lambda text: self.redactor.text(unquoted(text))

    def _known(self, key: str) -> bool:
        """Whether the adapter knows what a key is for."""
        return self.adapter.exercised(key) or any(key in each.locked.model_keys for each in self._real)

    @property
    def unread_files(self) -> list[Caveat]:
        names = (tilde(path, self.job.home) for path in self._unread if path in self.files)
        fact = "The proposal changes {}, which is not policy that the guard knows."
        return [
            Caveat(Unseen.FILE, name, fact.format(name), "Take it out of the proposal.") for name in names
        ]

    @cached_property
    def _real(self) -> tuple[Policy, Policy]:
        """Both policies with their real values, which no output may hold as they are."""
        live = self.live_adapter.read(self.live_files.read_for(Purpose.LOCK))
        return live, self.adapter.read(self.job_files.read_for(Purpose.LOCK)) if self.differs else live

    def _main_file(self) -> str:
        own = (each.name for each in self.live.surface.protected if each.sink is Sink.SELF and each.thorough)
        return next(own, "NAME").removeprefix("~/")

    def diff(self) -> str:
        """For `patch -p1` in the job's home. The operator's own scripts and their data are only named."""
        diffs, copies = [], []
        for path, change in self.file_changes().items():
            name, source = tilde(path, self.job.home).removeprefix("~/"), self.job_files.origins.get(path)
            known = path in self.proposed.locked.documents or name.endswith(".rules")
            if source and not (known or SHELL_FOLDER in name.split("/")):
                copies.append(copy_step(source, path))
            else:
                diffs.append(file_diff(name, change, self.redactor))
        return "".join([*diffs, *copies])

    def file_changes(self) -> dict[str, FileChange]:
        return {
            path: FileChange(self.live_files.read(path), self.files[path], self.job_files.executable(path))
            for path in sorted(self.files)
            if path not in self._unread
        }
