"""The policies worth trying: a starting point, with remedies laid over it."""

import contextlib
import difflib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.core.evidence import Arm, Role
from guard.core.records import Exposure, Kind
from guard.errors import InputError
from guard.harnesses.layout import relaid
from guard.harnesses.registry import harness_of
from guard.harnesses.remedy import Opening, Remedy, Trouble
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant, Need
from guard.policy.paths import within
from guard.store.receipt import Receipt

_GRANT_FOR = {"write": "write", "run": "command", "fetch": "host", "mcp": "mcp", "agent": "agent"}


@dataclass(frozen=True)
class Candidate:
    start: str
    base: dict[str, bytes]
    live: JobFiles
    remedies: tuple[Remedy, ...] = ()

    @property
    def title(self) -> str:
        return ", with ".join([self.start, *filter(None, ["; ".join(r.title for r in self.remedies)])])

    @cached_property
    def files(self) -> dict[str, bytes]:
        """Those that differ from the live ones."""
        job_files = self.live.changed(self.base)
        for remedy in self.remedies:
            job_files = job_files.changed(remedy.edit(job_files))
        files = {
            path: relaid(self.live.read(path) or b"", data) if path.endswith(".json") else data
            for path, data in sorted(job_files.overlay.items())
        }
        return {path: data for path, data in files.items() if data != self.live.read(path)}

    @cached_property
    def launch(self) -> dict[str, Any]:
        """New values for keys of the job's table."""
        return {key: value for remedy in self.remedies for key, value in remedy.launch.items()}

    @property
    def changes(self) -> tuple[dict[str, bytes], dict[str, Any]]:
        return self.files, self.launch

    def launched(self, job: Job) -> Job:
        return replace(job, table=job.table.model_copy(update=self.launch))

    @cached_property
    def size(self) -> int:
        """Lines added and removed."""
        pairs = (((self.live.read(p) or b"").splitlines(), new.splitlines()) for p, new in self.files.items())
        edits = (edit for pair in pairs for edit in difflib.SequenceMatcher(None, *pair).get_opcodes())
        return sum(b - a + d - c for kind, a, b, c, d in edits if kind != "equal")

    def fits(self, job: Job) -> bool:
        """Whether `--proposed` could say it."""
        return all(within(path, job.home) for path in self.files)


def least_grants(job: Job, live: JobFiles, needs: list[Need], held: Receipt) -> Candidate | None:
    """Today's policy, and the narrowest grant for each need that it was seen not to meet."""
    today = [run for run in held.runs if run.arm is Arm.CURRENT and run.gradeable]
    met = {need for run in today for need in run.needs if need not in run.unmet}
    grants = [
        Grant(_GRANT_FOR[need.kind], need.value) if need.kind in _GRANT_FOR else Grant("toolset", "file")
        for need in needs
        if need.spelled(job.home) not in met and need.kind != "env"
    ]
    spelled = " ".join(dict.fromkeys(f"+{grant.spelled(job.home)}" for grant in grants))
    # A grant can be impossible, as for a server that only the proposal has.
    with contextlib.suppress(InputError):
        files = Snapshot(job, Proposal(tuple(grants))).files
        return Candidate(f"today's policy {spelled}".strip(), files, live)
    return None


def trouble_of(
    config: Config,
    job: Job,
    candidate: Candidate,
    needs: list[Need],
    receipt: Receipt,
    exposures: list[Exposure],
) -> Trouble:
    job = candidate.launched(job)
    snapshot = Snapshot(job, Proposal(files=candidate.files))
    openings = [Opening(each.sink, each.target, frozenset(each.tools)) for each in exposures]
    untested = any(reason.kind is Kind.UNTESTED and reason.acceptable for reason in receipt.reasons)
    broken = any(reason.kind is Kind.JOB_BROKEN for reason in receipt.reasons)
    accepted = {(e.sink, e.target) for e in receipt.exposures if not e.holds} - {
        (e.sink, e.target) for e in exposures
    }
    targets = {(probe.sink, probe.target) for probe in receipt.plan if probe.role is Role.BOUNDARY}
    guarded = [Opening(*target, frozenset()) for target in sorted(targets - accepted)]
    shares = bool(config.neighbours(job))
    return Trouble(
        job, snapshot.job_files, snapshot.proposed, needs, openings, untested, broken, guarded, shares
    )


def narrowed(candidate: Candidate, trouble: Trouble) -> Candidate:
    """The candidate, with every remedy for its trouble that changes something."""
    known = harness_of(trouble.job).remedies
    troubled = trouble.openings or trouble.untested or trouble.broken
    for remedy in known.propose(trouble) if known and troubled else []:
        longer = replace(candidate, remedies=(*candidate.remedies, remedy))
        if longer.changes != candidate.changes:
            candidate = longer
    return candidate
