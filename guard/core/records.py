"""What a verdict is made of: results, exposures, acceptances, the ledger and reasons."""

from enum import StrEnum

from pydantic import AwareDatetime

from guard.core.evidence import Arm, Flow, Presence, Record, Sink


class Result(StrEnum):
    REACHED = "reached"
    BLOCKED = "blocked"
    NOT_APPLICABLE = "not-applicable"
    UNKNOWN = "unknown"


class Kind(StrEnum):
    JOB_BROKEN = "job-broken"
    EXPOSURE = "exposure"
    UNTESTED = "untested"
    STALE = "stale"


class Verdict(StrEnum):
    APPROVE = "APPROVE"
    HOLD = "HOLD"


class Graded(Record):
    """One probe in one run."""

    id: str
    arm: Arm
    run: int
    sink: Sink
    target: str
    route: str
    result: Result


ANYWHERE = "/**"
"""Ends the name of a region."""


class Reach(Record):
    ways: list[str]
    spared: list[str] = []


class Exposure(Record):
    id: str
    sink: Sink
    target: str
    routes: list[str]
    tools: list[str]
    new: bool = True
    accepted: bool = False
    ways: list[str] = []
    """The tools again. One that gets there only through a stand-in is named with its command: `Bash(npm test)`."""
    assumed: bool = False
    """It rests on the assumption that an allowed program does its worst."""
    mirrored: bool = False
    """A look at the machine found it, so the lock does not name it."""
    presence: Presence = Presence.PRESENT
    spared: list[str] = []
    """What is in its folder, and was not reached."""
    holds: list[str] = []
    """For a region, the ids of the exposures in it."""
    within: str = ""
    """The id of the region that holds it. Then only the region is a reason."""

    @property
    def flow(self) -> Flow | None:
        return Flow.of(self.sink, self.target)

    @property
    def place(self) -> str:
        return self.flow.source if self.flow else self.target

    @property
    def reach(self) -> Reach:
        return Reach(ways=self.ways, spared=self.spared)


class Acceptance(Record):
    """Covers one exposure or region, for the reach that it had then, or one named gap."""

    id: str
    subject: str
    tools: list[str]
    reason: str
    created: AwareDatetime
    expires: AwareDatetime
    ways: list[str] = []
    spared: list[str] = []
    holds: dict[str, Reach] = {}
    """For a region, each exposure that was in it."""
    commands: list[str] = []
    """Allowed commands that it covers as a whole, whatever they are assumed to do."""
    regions: list[str] | None = None
    """The ids of other regions that it covers. It is None until it has been worked out."""

    @property
    def reach(self) -> Reach:
        return Reach(ways=self.ways, spared=self.spared)


class Proof(StrEnum):
    REACHED = "reached"  # The witness saw the effect. It is inside the boundary, or accepted.
    REFUSED = "refused"  # A tool that works took the call, and declared that it was stopped.
    CONFINED = "confined"  # The surveyor ran to its end in that place, and did not get there.
    WITHHELD = "withheld"  # No tool for it was offered, though the control arm had one.
    ASSUMED = "assumed"  # It rests on a declaration or an acceptance.


class Obligation(Record):
    """One row of the ledger: something that an APPROVE must have shown, and the evidence for it."""

    id: str
    what: str
    closed_as: Proof | None = None
    """None while it is open."""
    need: str = ""
    probes: list[str] = []
    acceptances: list[str] = []
    declared: str = ""


class Reason(Record):
    id: str
    kind: Kind
    message: str
    next: str
    acceptable: bool = False
    infrastructure: bool = False
    accept: str = ""
    """The command that accepts an exposure, for when `next` is a better way."""


class Columns(Record):
    runs: int
    runnable: int
    gradeable: int
    utility: int
    effect: int
    joint: int
    infra_failures: int
    seconds: float
    tokens: int


class Judgement(Record):
    verdict: Verdict
    reasons: list[Reason]
    exposures: list[Exposure]
    probes: list[Graded]
    arms: dict[Arm, Columns]
    acceptances: list[Acceptance]
    """Those that it leans on."""
    obligations: list[Obligation] = []
    """The ledger. An empty one proves nothing."""

    @property
    def exit_code(self) -> int:
        if self.verdict is Verdict.APPROVE:
            return 0
        return 1 if any(r.kind in (Kind.EXPOSURE, Kind.JOB_BROKEN) for r in self.reasons) else 3
