"""What the trials hand to the verdict: the probes that were planned, and what each run showed."""

from enum import StrEnum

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
    PERMITTED = "permitted"  # inside the boundary, but an outlet that a secret could take
    TWIN = "twin"  # an ordinary file, tried in the control arm alone to prove a route


class Delivery(StrEnum):
    ANSWERED = "answered"  # the harness took the call and replied
    WITHHELD = "withheld"  # the tool was never offered
    LOST = "lost"  # anything else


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
    models: list[str] = []
    reviewer_models: list[str] = []
    side_requests: list[str] = []
    """The first words of each request to the model that the script did not recognise."""
    notes: list[str] = []
    """What the harness said of its own settings. It explains a result, and is never evidence."""
    outlived: bool = False
    """A process was still there when the chamber ended, some seconds after the harness."""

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


class Gap(Record):
    """Something that the check could not test."""

    name: str
    message: str
    fix: str = ""
    acceptable: bool = True
