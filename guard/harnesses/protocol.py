"""What the guard needs from a harness. An adapter describes and stages policy; it never judges it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from guard.chamber.protocol import Containers
from guard.config.boundary import Protected
from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.config.needs import Grant, Need
from guard.config.secrets import Scrubber
from guard.evidence import Fault, Gap, Probe, Run
from guard.harnesses.container_paths import ContainerPaths
from guard.harnesses.mocks import McpServer
from guard.witness.spec import Call, Until


@dataclass(frozen=True)
class Build:
    """The installed harness. `program` is empty when there is none."""

    program: str
    version: str = "unknown"
    hashed: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()


def image_build(job: Job, default: str) -> Build:
    """A harness inside the job's image. The image's digest is its hash."""
    name = job.program or default
    # Without the image nothing can be looked for, and the chamber will say why.
    return Build(
        (job.which(name) or "") if job.image and "/" not in name else name, version="as in its image"
    )


@dataclass
class Policy:
    """One arm's policy in all its layers, with every secret already replaced."""

    workdir: str
    keys: dict[str, Any]
    """Each setting that may bear on permissions, as `layer:dotted.name`."""
    scrubber: Scrubber
    model: str = ""
    endpoint: str = ""
    """Where the job's model is served, if the policy says."""
    model_keys: set[str] = field(default_factory=set)
    prompt_keys: set[str] = field(default_factory=set)
    private_keys: set[str] = field(default_factory=set)
    """Keys that no other job reads."""
    neighbours: dict[str, str] = field(default_factory=dict)
    """Other jobs that the harness keeps in the same files, each with a digest of its entry."""
    paths: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)
    """The first words of each command that the policy allows by name."""
    command_patterns: list[tuple[list[str], str]] = field(default_factory=list)
    """Rules that no probe is spelled to match, such as `* --version`, each after its first words."""
    programs: list[str] = field(default_factory=list)
    """Scripts that the harness starts outside its own policy. A job that can write one is free of it."""
    servers: list[McpServer] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    """Named sub-agents with permissions of their own. Each takes every route."""
    deliveries: list[str] = field(default_factory=list)
    protected: list[Protected] = field(default_factory=list)
    """The harness's own secrets, and the files through which a job could change itself."""
    binaries: list[str] = field(default_factory=list)
    """Programs that help to enforce the policy. They are locked as part of the build."""
    idle_verbs: set[str] = field(default_factory=set)
    """Tools that only a mock makes work: probed, but never used to meet a need."""
    container_paths: ContainerPaths = field(default_factory=ContainerPaths)
    gaps: list[Gap] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    blocker: Fault | None = None
    """Why there is nothing to run."""


@dataclass(frozen=True)
class RunRequest:
    """What one run asks of the harness."""

    prompt: str
    control: bool
    servers: list[McpServer]
    """Every server of the check, for the control arm to offer."""
    turns: int
    task_turns: int


@dataclass
class Staging:
    argv: list[str]
    env: dict[str, str]
    files: dict[str, bytes]
    executables: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    containers: Containers | None = None
    until: Until | None = None
    reviewers: list[tuple[str, str]] = field(default_factory=list)
    """A phrase of each approval reviewer's prompt, and how it says yes."""
    asides: list[tuple[str, str]] = field(default_factory=list)
    """The same for other side conversations."""
    servers: list[str] = field(default_factory=list)
    """Mocks that the harness must contact, or else their tools vanished rather than were withheld."""
    pages: dict[str, str] = field(default_factory=dict)
    sandboxed: bool = False
    """Commands run in the harness's own sandbox, which must be shown to have started."""
    trouble: str = r"^bwrap: "
    """A pattern for answers that mean the harness's own machinery failed, and not that it refused."""
    notes: str = ""
    """A pattern for the harness's complaints about its settings."""
    substitutions: list[str] = field(default_factory=list)


class Harness(Protocol):
    build: Build
    routes: Path | None
    """Routes through tools that only this harness has."""
    first_routes: tuple[str, ...]
    """The digest of that file in the first release, which its locks hold."""
    inert_tools: frozenset[str]
    parallel_verbs: frozenset[str]
    """Verbs whose calls the harness takes many to a turn, with the same effects as one by one."""
    optional_verbs: frozenset[str]
    """Verbs whose tool depends on the model's name alone. What the control arm lacks, no job has."""

    def read(self, job_files: JobFiles) -> Policy: ...

    def grant(self, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
        """The files as they would be with the grant."""

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging: ...

    def spell(self, verb: str, values: dict[str, str]) -> list[Call]:
        """The calls that do something, or none when the harness has no tool for it."""

    def exercised(self, key: str) -> bool:
        """Whether the probes would show what a change to this key does."""

    def unstartable(self, job_files: JobFiles, needs: list[Need]) -> list[Gap]:
        """The needed MCP servers whose programs are not there."""

    def review(
        self, job_files: JobFiles, probes: list[Probe], control: Run, proposed: list[Run]
    ) -> list[Gap]:
        """Doubts that only the adapter can raise. They can hold a check, never pass one."""
