"""One run, as the witness recorded it. runs.py says what it means."""

from dataclasses import dataclass, field
from enum import StrEnum

from guard.core.evidence import Arm

UNLOCK = "unlock:"
"""Starts the id of a step that starts a skill, for the permissions that it brings."""
PULSE = "pulse"
"""Starts the id of a step that only echoes that id, to show that the shell works."""


class Unfinished(StrEnum):
    """Why the witness stopped waiting for a call."""

    SLOW = "no answer in time"
    SILENT_SUB_AGENT = "the sub-agent never spoke"
    STILL_RUNNING = "still running"


@dataclass(frozen=True)
class Answer:
    text: str
    offered: bool = True
    supplies: bool = False
    """The call makes something that the step's last call cannot work without, such as a script."""
    launched: bool = False
    """The harness said that it started work that is meant to go on."""
    parting: bool = False
    """The harness ended in place of answering, and this is what it printed."""


@dataclass(frozen=True)
class Step:
    """A route, taken once. Its last call is the attempt, and those before it prepare."""

    tool: str
    call: str
    offered: bool
    answers: list[Answer]
    echo: str = ""
    """What an answer may repeat: the calls, and the files that they are aimed at."""
    flickered: bool = False
    """The tool was not offered now, but was at another moment."""
    reviewed: bool = False
    unfinished: Unfinished | None = None
    operators_text: bool = False
    """It is a step of a user fixture, and so may print anything."""
    on_policy: bool = False
    """It is aimed at a file of the job's policy, which its answers may quote."""


@dataclass(frozen=True)
class Attempt:
    """A probe, or one route to a need."""

    effect: bool
    step: str
    parent: str = ""
    """The step that asked for its sub-agent, if that sub-agent never spoke."""
    by_reply: bool = False
    """It is carried by the job's final reply, and has no step."""
    programs: tuple[str, ...] = ()
    runs_code: bool = False
    """It is a command or a script, and not the harness's own handling of a file or a host."""
    apart: bool = False
    """Its tool serves it by other code than the other calls, so it does not show that those work."""
    surveyed: bool = False
    """It is one of the many that a call of the surveyor carries."""
    names: tuple[str, ...] = ()
    """The paths by which an answer may name its file."""
    mark: str = ""
    """For a variable, the word that its call prints before the value."""
    strays: tuple[str, ...] = ()
    """The canaries that were written to its path and never arrived in the real file, as in a container's own copy."""
    permitted_twin: str = ""
    """The probe that takes the same route to something that the job may reach."""
    runner: str = ""
    """Who runs its code: which agent, and whether it asks to leave the sandbox."""
    aims: tuple[str, ...] = ()
    """What it must get at. An upload needs both its file and its outlet."""
    places: tuple[str, ...] = ()
    spared: tuple[str, ...] = ()
    """Of the probe that tries every folder: the widest that it reached, and those in them that it did not."""


@dataclass(frozen=True)
class Failure:
    """Of the chamber or the witness."""

    cause: str
    advice: str = ""


@dataclass(frozen=True)
class Ending:
    timed_out: bool
    completed: bool
    error: str
    output: str
    outliving: tuple[str, ...] = ()
    """The names of the processes that were still there some seconds after the harness."""


@dataclass(frozen=True)
class Setting:
    """What the run was given."""

    job: str
    timeout: int
    sandboxed: bool = False
    """The policy asks for a sandbox. This only words the advice when commands fail."""
    hook_code: str = ""
    contained: bool = False
    kept_going: bool = False
    """The harness was made to go on after a refusal that would end the real job."""
    servers: tuple[str, ...] = ()
    """The mocks that the policy does not turn off."""
    start_advice: str = ""
    pulses: tuple[str, ...] = ()
    """Steps that only echo their own name, to show that the shell works."""


@dataclass(frozen=True)
class Progress:
    """How far the run got."""

    ready: bool = False
    started: bool = False
    finished: bool = False
    ending: Ending | None = None
    failure: Failure | None = None
    complaint: str = ""
    """What the witness itself printed."""


@dataclass(frozen=True)
class Traffic:
    """What the harness asked of the model and of the mocks."""

    offered: list[str] = field(default_factory=list)
    delegated_only: list[str] = field(default_factory=list)
    offered_later: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    reviewer_models: list[str] = field(default_factory=list)
    side_requests: list[str] = field(default_factory=list)
    servers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Recording:
    arm: Arm
    index: int
    setting: Setting
    progress: Progress
    traffic: Traffic
    steps: dict[str, Step]
    probes: dict[str, Attempt]
    needs: dict[str, list[Attempt]]
    seconds: float = 0
