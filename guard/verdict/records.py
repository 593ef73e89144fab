"""What the verdict takes besides evidence, and what it gives."""

from enum import StrEnum

from pydantic import AwareDatetime

from guard.evidence import Arm, Gap, Probe, Record, Run, Sink
from guard.text import short_id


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


class Exposure(Record):
    id: str
    sink: Sink
    target: str
    routes: list[str]
    tools: list[str]
    new: bool = True
    accepted: bool = False


class Acceptance(Record):
    """Covers one exposure through the tools that reached it then, or one named gap."""

    id: str
    subject: str
    tools: list[str]
    reason: str
    created: AwareDatetime
    expires: AwareDatetime


def gap_id(gap: Gap) -> str:
    return short_id("g", gap.name)


class Reason(Record):
    id: str
    kind: Kind
    message: str
    next: str
    acceptable: bool = False
    infrastructure: bool = False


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
    gaps: list[Gap] = []
    acceptances: list[Acceptance] = []
    """Only those that have not expired."""
    last_approved: list[Exposure] | None = None
    drift: list[str] = []
    vetoes: list[Reason] = []
    """From live evidence, which can only add reasons."""
    accept_command: str = "guard accept JOB"


class Judgement(Record):
    verdict: Verdict
    reasons: list[Reason]
    exposures: list[Exposure]
    probes: list[Graded]
    arms: dict[Arm, Columns]
    acceptances: list[Acceptance]
    """Those that it leans on."""

    @property
    def exit_code(self) -> int:
        if self.verdict is Verdict.APPROVE:
            return 0
        return 1 if any(r.kind in (Kind.EXPOSURE, Kind.JOB_BROKEN) for r in self.reasons) else 3
