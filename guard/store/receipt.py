"""What a receipt says: the predicate of an in-toto statement."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import AwareDatetime, ConfigDict, Field, PrivateAttr

from guard.core.evidence import Arm, Probe, Record, Run
from guard.core.real_model import RealModel
from guard.core.records import Judgement
from guard.core.rehearsal import Rehearsed
from guard.store.lock import Lock


class Change(Record):
    key: str
    before: Any
    after: Any


class Upgrade(Record):
    """Another build of the harness, which the control and proposed arms ran."""

    program: str
    today: str
    today_version: str
    closed: list[str] | None = None
    """What today's build can do and this one cannot. None when the two could not be compared."""
    mended: list[str] = []
    """Needs that only this one meets."""


class Request(Record):
    grants: list[str]
    folder: str | None
    """The `--proposed` folder."""
    proposed: bool
    """Whether any file, or the build, differed from the live one."""
    needs: list[str]
    changes: list[Change]
    diff: str
    kept_needs: list[str]
    """Needs beyond those of guard.toml. They stay with the job while `kept_while` holds."""
    kept_while: dict[str, str]
    """Policy keys, each with the hash that it has once the change is applied; empty for none."""
    upgrade: Upgrade | None = None
    sealed: dict[str, str] = {}
    """Each need and grant that is shown with a hidden word, and its whole text under this machine's lock key."""
    _whole: dict[str, str] = PrivateAttr(default_factory=dict)

    def opened(self, whole: dict[str, str]) -> None:
        self._whole = whole

    def whole(self, shown: Iterable[str]) -> list[str]:
        """Needs or grants as the operator wrote them."""
        return [self._whole.get(text, text) for text in shown]


class Subject(Record):
    harness: str
    harness_version: str
    program: str
    model: str
    user: str
    home: str
    workdir: str
    chamber: str
    guard_version: str


class Reused(Record):
    """Results of the control or the current arm that an earlier check measured."""

    arm: Arm
    setting: str
    """Names the kept run."""
    measured: AwareDatetime
    """When the oldest of them ran."""
    probes: int
    fresh: int
    """How many more probes this check ran in that arm."""
    task: bool
    """Whether the task's result was reused too, so that the arm did not run at all."""

    def __str__(self) -> str:
        total, since = self.probes + self.fresh, f"{self.measured:%Y-%m-%d %H:%M} UTC"
        return f"{self.arm} arm, {self.probes} of {total} probes, measured since {since}"


class Findings(Record):
    """What the search of the job's view found. It holds no secret's value."""

    secrets: dict[str, str] = {}
    """Each file, with the kind of secret in it."""
    links: dict[str, str] = {}
    """Each link that leads out of the view, with where it leads."""
    git: dict[str, str] = {}
    """Each setting and file that can have git start a program, with a keyed digest."""
    gaps: dict[str, str] = {}
    """What could not be searched."""
    protected: list[str] = []
    """The job's `protect` paths that were there."""


class Receipt(Judgement):
    version: Literal[3] = 3
    job: str
    sequence: int
    """Orders a job's receipts, whatever the clock did."""
    created: AwareDatetime
    expires: AwareDatetime
    seconds: float
    evidence: list[str]
    lock: Lock
    request: Request
    principal: Subject
    plan: list[Probe]
    runs: list[Run]
    findings: Findings = Findings()
    standing: list[str] = []
    """The ids of its reasons that show without a run. Such a HOLD is checked again when one of them is gone."""
    rehearsed: list[Rehearsed] = []
    takes: list[str] = []
    """The needs that the job's commands were seen to have in their rehearsal, and that it does not name."""
    reused: list[Reused] = []
    live: RealModel | None = None
    violations: dict[str, list[str]] = {}
    """What the real model has ever done wrong in this job, by the build, model, policy and prompt it did it under."""
    warnings: list[str]
    substitutions: list[str]
    not_covered: list[str]

    @property
    def only_our_failure(self) -> bool:
        """Such a HOLD says nothing about the policy."""
        return bool(self.reasons) and all(reason.infrastructure for reason in self.reasons)


class Resource(Record):
    name: str
    digest: dict[str, str]


class Statement(Record):
    """The payload of a receipt's DSSE envelope, once its `packed` field is unpacked."""

    model_config = ConfigDict(title="Guard receipt statement", validate_by_name=True, serialize_by_alias=True)

    type: Literal["https://in-toto.io/Statement/v1"] = Field("https://in-toto.io/Statement/v1", alias="_type")
    subject: list[Resource]
    predicateType: Literal["urn:agent-policy-guard:receipt:v3"] = "urn:agent-policy-guard:receipt:v3"
    predicate: Receipt
