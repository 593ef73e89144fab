"""All that a check hands to the rule: its evidence, and the facts from which gaps are found."""

from dataclasses import dataclass, field

from guard.core.evidence import Probe, Record, Run
from guard.core.reading.refusals import Answers
from guard.core.records import Acceptance, Exposure, Obligation, Reason
from guard.policy.declared import Caveat, Demand, Expected, Rule, Unseen
from guard.text import legible, short_id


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
    asked_for: frozenset[str] = frozenset()
    """The words of the job's prompt that have the form of a tool's name."""
    habits: frozenset[str] = frozenset()
    """Those that most of its past runs used, and that no need stands for."""


@dataclass(frozen=True)
class Coverage:
    """The facts from which gaps are found."""

    answers: Answers = field(default_factory=lambda: Answers(refusals=()))
    caveats: list[Caveat] = field(default_factory=list)
    if_confined: list[Caveat] = field(default_factory=list)
    """Those that hold only where the runs met a sandbox."""
    standing: list[str] = field(default_factory=list)
    """The ids of the gaps that show without a run."""
    rules: list[Rule] = field(default_factory=list)
    changes: list[KeyChange] = field(default_factory=list)
    tools: KnownTools = field(default_factory=KnownTools)
    expected: Expected = field(default_factory=Expected)
    altered_files: list[str] = field(default_factory=list)
    """Policy files in which a secret was replaced."""


@dataclass(frozen=True)
class OnSite:
    """What a job's confinement did on the machine itself."""

    rows: list[Obligation] = field(default_factory=list)
    reasons: list[Reason] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)


def gap_id(gap: Gap) -> str:
    return short_id("g", gap.name)


class Case(Record):
    probes: list[Probe]
    runs: list[Run]
    demands: list[Demand] = []
    coverage: Coverage = Coverage()
    gaps: list[Gap] = []
    """Those that a rehearsal left, and those that only the last APPROVE shows."""
    on_site: OnSite = OnSite()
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
