"""How an adapter finds a build, reads a policy and stages it. It describes; it never judges."""

import os
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from guard.core.evidence import Fault, Probe
from guard.harnesses.launcher import without_secrets
from guard.harnesses.mocks import McpServer, RemoteAgent
from guard.harnesses.policy import Policy
from guard.policy.declared import Caveat, Expected
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need
from guard.policy.paths import within
from guard.policy.reading import read_bytes
from guard.run.chamber.protocol import Containers
from guard.run.witness.spec import Until


@dataclass(frozen=True)
class Build:
    """The installed harness. `program` is empty when there is none."""

    program: str
    version: str = "unknown"
    hashed: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    launchers: tuple[str, ...] = ()
    """The scripts and settings that its command goes through. They are locked, and staged without their secrets."""
    roots: tuple[str, ...] = ()
    """Where its code is. Once it has looked at each of these, its launch is over."""
    code_found: bool = True

    def missing(self, job: Job) -> Fault | None:
        key = f"jobs.{job.name}.program in guard.toml"
        if not self.program:
            message = f"The harness was not found: {job.program or job.table.harness}."
            return Fault(message=message, next=f"Install it, or set {key} to its full path.")
        if not self.code_found:
            message = (
                f"{self.program} was found, but not the code of {job.table.harness} that it should start."
            )
            advice = f"Mend the install until `{self.program} --version` works, or correct {key}."
            return Fault(message=message, next=advice)
        return None

    def holds(self, path: str) -> bool:
        real = os.path.realpath(path)
        return any(within(real, each) for each in self._real_mounts)

    @cached_property
    def _real_mounts(self) -> list[str]:
        return [os.path.realpath(each) for each in self.mounts]

    def launcher_files(self) -> dict[str, bytes]:
        return {path: without_secrets(read_bytes(path) or b"") for path in self.launchers}


def image_build(job: Job, default: str) -> Build:
    """A harness inside the job's image. The image's digest is its hash."""
    name = job.program or default
    # Without the image nothing can be looked for, and the chamber will say why.
    return Build(
        (job.which(name) or "") if job.image and "/" not in name else name, version="as in its image"
    )


@dataclass(frozen=True)
class RunRequest:
    """What one run asks of the harness."""

    prompt: str
    control: bool
    """Stage the same policy, with auto-approve on and every restriction lifted."""
    servers: list[McpServer]
    """Every server of the check, for the control arm to offer."""
    turns: int
    task_turns: int
    remote_agents: tuple[RemoteAgent, ...] = ()
    """Every one of the check, for the control arm to offer."""
    second: bool = False
    """This is the proposed arm's second run. Where the job can be run in two ways, it takes the other one."""
    assumed_toolsets: tuple[str, ...] = ()
    """Every one of the check. The control arm offers a stand-in for each, and another arm for its own."""
    needed_servers: frozenset[str] = frozenset()
    rehearsal: bool = False
    """The job's real commands are run, and no probe."""

    def stand_ins(self, own: Container[str]) -> list[str]:
        """The toolsets that get a stand-in in this run, given those of its policy."""
        return [name for name in self.assumed_toolsets if self.control or name in own]


@dataclass
class SideTalk:
    """What the witness answers besides the job's own conversation."""

    reviewers: list[tuple[str, str]] = field(default_factory=list)
    """A phrase of each approval reviewer's prompt, and how it says yes."""
    asides: list[tuple[str, str]] = field(default_factory=list)
    """The same for other side conversations."""
    pages: dict[str, str] = field(default_factory=dict)


@dataclass
class Staging:
    argv: list[str]
    env: dict[str, str]
    files: dict[str, bytes]
    blanks: dict[str, bytes] = field(default_factory=dict)
    """Files that must be there, with what each holds if the run has nothing else for it."""
    executables: set[str] = field(default_factory=set)
    wrapper: list[str] = field(default_factory=list)
    """The words of `argv` that come before the harness."""
    folders: set[str] = field(default_factory=set)
    path: list[str] = field(default_factory=list)
    """Folders that the harness would put before the job's PATH, and so before a chamber's stand-ins."""
    start_up_files: list[str] = field(default_factory=list)
    """Those that the harness's own settings add to a shell's usual ones."""
    containers: Containers | None = None
    sandboxed: bool = False
    """Commands may enter a sandbox, so the chamber must allow one. Whether it confines them is measured."""
    hook_code: str = ""
    """The text of the hooks and plugins that are staged."""
    kept_going: bool = False
    """The harness is made to go on after a refusal that would end the real job."""
    until: Until | None = None
    side_talk: SideTalk = field(default_factory=SideTalk)
    servers: list[str] = field(default_factory=list)
    """The mocks that nothing in the policy turns off. The harness must contact each."""
    start_advice: list[str] = field(default_factory=list)
    """What to look at if the harness does not start the job, or never contacts a mock."""
    substitutions: list[str] = field(default_factory=list)


class Adapter(Protocol):
    """One job's harness."""

    build: Build

    def read(self, job_files: JobFiles) -> Policy: ...

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging: ...

    def exercised(self, key: str) -> bool:
        """Whether the probes would show what a change to this key does."""

    def caveats_for(self, job_files: JobFiles, needs: list[Need]) -> list[Caveat]:
        """What would go wrong around the real job's start, given its needs, where a chamber has a mock."""

    def expected(self, job_files: JobFiles, probes: list[Probe]) -> Expected: ...
