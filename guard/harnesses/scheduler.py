"""What the guard needs from a harness that starts its own jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from guard.harnesses.mocks import McpServer
from guard.harnesses.start_variables import CheckedStart
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

if TYPE_CHECKING:
    import psutil

PARKED_DAYS = 36500
"""A job that repeats this seldom is parked: its scheduler never starts it, and only a gate does."""
LOST_SCHEDULE = (
    "# The job has no schedule of its own any more. Write the one that it should have in place of SCHEDULE."
)


def parked_every(seconds: float) -> bool:
    return seconds >= PARKED_DAYS * 86400 / 10


class DefaultValue(str):
    """The guard's own words for a setting that the operator left alone. They hold no secret."""


@dataclass(frozen=True)
class Means:
    """What a job has to work with today. A need that it could not meet would only read as broken."""

    home: str
    workdir: str
    files: bool = True
    writes: bool = True
    shell: bool = True
    web: bool = False
    search: bool = False
    write_roots: tuple[str, ...] = ()
    servers: tuple[McpServer, ...] = ()
    skills: str = ""
    """The text of those that the job is given."""
    skill_folders: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScheduledJob:
    name: str
    origin: str
    """The file that it is kept in."""
    id: str
    env: dict[str, str] = field(default_factory=dict)
    cron_lines: tuple[list[str], ...] = ()
    """The first arguments of each crontab line that would start it, in place of the scheduler."""
    cron_keys: dict[str, Any] = field(default_factory=dict)
    """What its table then also holds."""


@dataclass(frozen=True)
class GateScript:
    source: str
    folder: str
    """Where it goes."""
    activate: list[str]
    """The shell commands that make it what starts the job."""


@dataclass(frozen=True)
class GateDue:
    at: datetime
    resume: str = ""
    """For a job that was paused at that time, the command that ends the pause."""
    last: datetime | None = None
    """When the scheduler last began to run the script, where it records that."""


@dataclass(frozen=True)
class GateFault:
    """The gate is not what starts a job, or no longer starts it."""

    message: str
    broke: bool = True
    """False where it was never arranged so."""


@dataclass(frozen=True)
class Daemon:
    """The process that starts a job, and that keeps some of its policy from its own start."""

    pid_file: str
    keys: tuple[str, ...]
    """Patterns for the policy keys that it reads only once."""
    files: tuple[str, ...]
    """The files that those come from."""
    restart: str
    folder: str
    """Where its service starts it. Empty if none says."""
    command: list[str] = field(default_factory=list)
    """That of its service, for a scheduler whose process hides its own."""


class Scheduler(Protocol):
    folder: str
    """Its folder in a home."""
    script_flag: str
    """The option of `guard gate` that prints its gate script."""
    subcommands: tuple[str, ...]
    """Those that start scheduled jobs."""
    launch_agents: str
    """A pattern for the names of the plists that keep it running on a Mac."""
    installed_at: str
    """Where its own installer puts the program, from the home."""

    def jobs(self, home: str) -> list[ScheduledJob]: ...

    def service_path(self, job: Job) -> str:
        """The PATH that its service gives the job. Empty if none does."""

    def task(self, job: Job, job_files: JobFiles) -> tuple[str, Means]:
        """The job's prompt, and what it has to work with."""

    def permissions(self, job: Job, job_files: JobFiles, guard_toml: str) -> list[tuple[str, Any, str]]:
        """Each setting's name, the value that wins, and the layer that it comes from."""

    def launch_difference(self, job: Job, args: list[str]) -> str:
        """Empty when these arguments start the job as it is checked."""

    def launch_excess(self, job: Job, args: list[str]) -> str:
        """What these arguments do besides starting the job. Empty when nothing."""

    def process_difference(self, job: Job, env: Mapping[str, str]) -> str:
        """Empty when a script with these variables was started by a scheduler that has the checked ones."""

    def scripts_starter(self, job: Job) -> "psutil.Process | None":
        """The harness whose script started this process, if one did."""

    def checked_start(self, job: Job) -> CheckedStart:
        """The variables that the scheduler may be started with."""

    def last_run_failed(self, job: Job) -> bool:
        """By its own record. The command that starts the job exits 0 either way."""

    def runs_command(self, job: Job) -> str:
        """It shows the operator why that run failed."""

    def gate_fault(self, job: Job, job_files: JobFiles, name: str) -> GateFault | None:
        """`name` is that of the job's gate script."""

    def gate_due(self, job: Job, job_files: JobFiles, name: str) -> GateDue | None:
        """When it is next to start that script, by its own record. None if it is not what starts the gate."""

    def gate_script(
        self, job: Job, name: str, gate: list[str], environment: dict[str, str]
    ) -> GateScript: ...

    def installed_gate(self, job: Job, job_files: JobFiles) -> list[str] | None:
        """How the job's gate script calls the guard. Empty with no such script, and None if it needs none."""

    def daemon(self, job: Job, job_files: JobFiles) -> Daemon | None:
        """None when each run of the job is a process of its own."""
