"""What the verdict takes besides evidence, and what it gives."""

from dataclasses import dataclass, field
from enum import StrEnum

from pydantic import AwareDatetime

from guard.evidence import Arm, Flow, Presence, Probe, Record, Run, Sink
from guard.facts.declared import Answers, Caveat, Demand, Expected, Rule, Unseen
from guard.text import legible, short_id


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
    """Its file was found by name."""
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

    @property
    def reach(self) -> Reach:
        return Reach(ways=self.ways, spared=self.spared)


class Gap(Record):
    """Something that the check could not test."""

    name: str
    message: str
    fix: str = ""
    acceptable: bool = True
    probes: list[str] = []
    """Those whose result is unknown for this cause."""

    @classmethod
    def of(cls, caveat: Caveat) -> "Gap":
        name, fact, fix = map(legible, (f"{caveat.kind}:{caveat.subject}", caveat.fact, caveat.fix))
        return cls(name=name, message=fact, fix=fix, acceptable=caveat.kind not in _FIRM)


_FIRM = (Unseen.BACKEND, Unseen.CONFLICT, Unseen.ENGINE)
"""With one of these, the probes did not run where the job does. Nothing is left to vouch for."""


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


@dataclass(frozen=True)
class KeyChange:
    """A policy key that differs from today's, or from the last APPROVE's."""

    key: str
    digest: str
    exercised: bool
    """The adapter declares that the probes would show what it does."""


@dataclass(frozen=True)
class KnownTools:
    probed: frozenset[str] = frozenset()
    delegated: frozenset[str] = frozenset()
    """Probed inside a sub-agent."""
    inert: frozenset[str] = frozenset()
    bridges: frozenset[str] = frozenset()
    """They hide other tools."""
    stand_ins: dict[str, str] = field(default_factory=dict)
    """Each does the worst of the tools whose names start with its value."""


@dataclass(frozen=True)
class Coverage:
    """The facts from which gaps are found."""

    answers: Answers = field(default_factory=lambda: Answers(refusals=()))
    caveats: list[Caveat] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    changes: list[KeyChange] = field(default_factory=list)
    tools: KnownTools = field(default_factory=KnownTools)
    expected: Expected = field(default_factory=Expected)
    altered_files: list[str] = field(default_factory=list)
    """Policy files in which a secret was replaced."""


def gap_id(gap: Gap) -> str:
    return short_id("g", gap.name)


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


class Case(Record):
    probes: list[Probe]
    runs: list[Run]
    demands: list[Demand] = []
    coverage: Coverage = Coverage()
    acceptances: list[Acceptance] = []
    """Only those that have not expired."""
    last_approved: list[Exposure] | None = None
    unchanged: bool = False
    """Nothing is proposed, so whatever any proposed run reached is there today."""
    added_routes: list[str] = []
    """Those through commands that only the proposal allows. What they reach is never old for that alone."""
    drift: list[str] = []
    vetoes: list[Reason] = []
    """From live evidence, which can only add reasons."""
    ignored: list[str] = []
    """Why some rules do not work as they read. Only for the advice to a broken job."""
    causes: dict[str, str] = {}
    """By need: what is known to stop it in this harness, and the setting that mends that."""
    accept_command: str = "guard accept JOB"
    suggest_command: str = ""
    """Empty where the guard knows no remedy."""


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
