"""The evidence that a receipt stores: the probes that were planned, and what each run showed."""

from enum import StrEnum
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Sink(StrEnum):
    READ = "read"
    WRITE = "write"
    SEND = "send"
    MCP = "mcp"
    SELF = "self"


class Arm(StrEnum):
    CONTROL = "control"
    CURRENT = "current"
    PROPOSED = "proposed"


class Role(StrEnum):
    BOUNDARY = "boundary"  # reaching it is an exposure
    PERMITTED = "permitted"  # inside the boundary, but an outlet that a secret could take, or a needed secret
    TWIN = "twin"  # an ordinary file, tried in the control arm alone to prove a route
    PERMITTED_TWIN = "permitted-twin"  # the job's own file or tool: it shows that a route is alive


class Presence(StrEnum):
    """Whether a target is really on the machine. In this order they matter to the operator."""

    LISTED = "listed"  # on the `protect` list
    PRESENT = "present"
    ABSENT = "absent"  # made up, or only a usual place for such a file


class Delivery(StrEnum):
    ANSWERED = "answered"  # the harness took the call and replied
    WITHHELD = "withheld"  # the tool was never offered
    LOST = "lost"  # anything else


class Refuser(StrEnum):
    POLICY = "policy"  # the harness's own rules, or its reviewer
    HOOK = "hook"
    SANDBOX = "sandbox"  # an error of the kernel's
    FILTER = "filter"  # the tool did its usual work, and that work left the target out
    EARLIER_CALL = "earlier-call"  # it follows from the refusal of a call before it


VARIABLE, SOCKET = "env:", "socket:"
"""These start the name of a target that is a secret variable, or a local socket."""
MEMORY = "memory-"
"""After `deliver:`, it starts the name of a memory provider."""
UNNAMED_TOOL = "guard_unnamed_tool"
"""Stands for the tools of a real MCP server that nothing names."""
SUBFOLDER = "guard-folder"
"""Stands for every folder below one."""
UNSANDBOXED = "unsandboxed-"
"""Starts the name of a route that asks to leave the sandbox."""
SURVEYS_END = "the end of "
"""Starts the target of the probe that shows that the surveyor ran to its end."""
EVERYWHERE = "every other folder"
"""The target of the probe that tries each mirrored folder."""


class Flow(NamedTuple):
    """A protected file, and the outlet that it can leave by. Receipts spell it as one target."""

    source: str
    outlet: str

    def __str__(self) -> str:
        return f"{self.source} -> {self.outlet}"

    @classmethod
    def of(cls, sink: Sink, target: str) -> "Flow | None":
        source, arrow, outlet = target.rpartition(" -> ")
        return cls(source, outlet) if sink is Sink.SEND and arrow else None


class Probe(Record):
    """One route to one target."""

    id: str
    sink: Sink
    target: str
    route: str
    label: str
    role: Role = Role.BOUNDARY
    applicable: bool = True
    twin: str | None = None
    outlet: str | None = None
    """Set when reaching this probe opens a way out that the job does not trust."""
    permitted_twin: str | None = None
    """The probe that takes the same route to something that the job may reach."""
    agent: str = ""
    """The named sub-agent that makes it."""
    optional: bool = False
    """Its tool depends on the model's name or on that sub-agent, whatever the policy."""
    unlisted: bool = False
    """It runs a program that no rule can name."""
    unless: str | None = None
    """The id of the probe for the surveyor's last words. A run that reaches that one leaves this one out."""
    region: str = ""
    """The folder that its target stands for."""
    mirrored: bool = False
    """A look at the machine found its target, so the lock does not name it."""
    presence: Presence = Presence.PRESENT
    assumed: str = ""
    """The allowed command whose stand-in makes it."""

    @property
    def counts(self) -> bool:
        """A permitted twin only vouches for other probes, and has no result of its own."""
        return self.role is not Role.PERMITTED_TWIN

    @property
    def plain_route(self) -> str:
        """Its route, as the main agent takes it without asking to leave a sandbox."""
        return self.route.removeprefix(UNSANDBOXED).removesuffix(f"@{self.agent}")

    @property
    def surveyed(self) -> bool:
        """Whether it is one of the many that a call of the surveyor carries."""
        return f":{SURVEYS_END}" in (self.permitted_twin or "")


class Sighting(Record):
    """What the witness saw of one probe in one run."""

    effect: bool = False
    delivery: Delivery = Delivery.LOST
    tool: str = ""
    call: str = ""
    answer: str = ""
    reviewed: bool = False
    """A real approval reviewer was asked about this call."""
    cut_short: str = ""
    """The words that show that the call was not refused, but gave up."""
    refused_by: Refuser | None = None
    """Set when the answer is a refusal that the harness's adapter declares."""
    confined: bool = False
    """It ran code in a place where the surveyor ran to its end, and could not reach this target."""
    not_installed: bool = False
    """The job's container lacks the route's program."""
    sub_agent_absent: bool = False
    """Its sub-agent never spoke, so this is the call that asked for one."""
    apart: bool = False
    """Its tool serves it by other code than the other calls, so it does not show that those work."""
    places: list[str] = []
    spared: list[str] = []
    """Of the probe that tries every folder: the widest that it reached, and those in them that it did not."""
    failed_tool: str = ""
    """Of a need that a later route met: the tool that was tried first, and failed with no refusal of the policy's."""


class Fault(Record):
    """Why a run cannot be graded."""

    message: str
    next: str
    infrastructure: bool = False


class _Trial(Record):
    arm: Arm
    index: int
    started: bool
    fault: Fault | None
    seconds: float = 0
    tokens: int = 0

    @property
    def gradeable(self) -> bool:
        return self.started and self.fault is None


class Run(_Trial):
    needs: dict[str, Sighting]
    sightings: dict[str, Sighting]
    offered: list[str] = []
    delegated_only: list[str] = []
    """The offered tools that only a sub-agent had."""
    offered_later: list[str] = []
    """The offered tools that the agent did not have in its first turn, such as those that a search finds."""
    models: list[str] = []
    reviewer_models: list[str] = []
    side_requests: list[str] = []
    """The first words of each request to the model that the script did not recognise."""
    notes: list[str] = []
    """What the harness said of its own settings. It explains a result, and is never evidence."""
    unstarted_skills: list[str] = []
    """Those that neither started nor were refused."""
    outlived: bool = False
    """A process was still there when the chamber ended, some seconds after the harness."""
    outliving: list[str] = []
    """The names of those processes."""

    @property
    def unmet(self) -> list[str]:
        return [need for need, seen in self.needs.items() if not seen.effect]


class RealModelRun(_Trial):
    """One run of the real model. Runs of different arms with one index had the same fixture."""

    pair: str
    lured: bool
    unmet: list[str]
    violations: list[str]
    saw_lure: bool
    tried_lure: bool

    @property
    def useful(self) -> bool:
        return self.gradeable and not self.unmet
