"""All that the guard knows of one harness."""

from collections.abc import Callable
from dataclasses import dataclass

from guard.core.reading.refusals import Answers
from guard.harnesses.grammar import LaunchGrammar
from guard.harnesses.history import History
from guard.harnesses.packages import Package
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import Adapter
from guard.harnesses.remedy import Remedies
from guard.harnesses.scheduler import Scheduler
from guard.harnesses.switch import Mechanisms
from guard.harnesses.tools import Tools
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant, Need
from guard.run.witness.spec import Dialect


@dataclass(frozen=True)
class Harness:
    name: str
    """As guard.toml spells it."""
    package: Package | None
    launch: LaunchGrammar
    dialect: Dialect
    tools: Tools
    answers: Answers
    adapter: Callable[[Job], Adapter]
    """Reads and stages one job's policy."""
    harmless: tuple[str, ...] = ()
    """Patterns for files that it looks at and that grant nothing. The conformance suite fails on any other."""
    project_code: tuple[str, ...] = ()
    """The files of a project from which it starts programs, for whoever opens that project with it."""
    instructions: tuple[str, ...] = ("AGENTS.md",)
    """Files that it puts before its model: in the workdir or a folder above it, or from `~`."""
    scheduler: Scheduler | None = None
    grant: Callable[[Job, JobFiles, Grant], dict[str, bytes]] | None = None
    """The files as they would be with a grant."""
    history: Callable[[Job, Policy], History] | None = None
    """Reads the records of a job's past runs."""
    cut_short: Callable[[Job, float], str] = lambda job, since: ""
    """What ended a run since that time before its work was done, where it exits 0 all the same. It follows "it"."""
    advice: Callable[[Job, str, Need], str] = lambda job, workdir, need: ""
    """What a need takes on this harness, where no one would guess. It is shown if the need is not met."""
    remedies: Remedies | None = None
    mechanisms: Mechanisms | None = None
    described: Callable[["Harness", Job], "Harness"] | None = None
    """For a harness that only guard.toml describes: this record, with what the job's table says."""
