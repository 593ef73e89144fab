"""The policies worth trying: a starting point, with remedies laid over it."""

import contextlib
import difflib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from guard.app.launches.lines import unlisted_variables
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.core.evidence import Arm, Role, Sink
from guard.core.records import Exposure, Kind
from guard.errors import InputError
from guard.harnesses.layout import relaid
from guard.harnesses.registry import harness_of
from guard.harnesses.remedy import Opening, Remedy, Trouble
from guard.policy.file import Job
from guard.policy.hidden_words import HiddenWords
from guard.policy.hosts import with_file_hosts
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant, Need
from guard.policy.paths import expand, within
from guard.store.receipt import Receipt
from guard.text import count

_GRANT_FOR = {"write": "write", "run": "command", "fetch": "host", "mcp": "mcp", "agent": "agent"}


@dataclass(frozen=True)
class Candidate:
    start: str
    base: dict[str, bytes]
    live: JobFiles
    """The files as they are, or as the remedies for earlier jobs leave them."""
    remedies: tuple[Remedy, ...] = ()
    added: tuple[Need, ...] = ()
    """What the job's commands were seen to take. These join its needs in guard.toml."""
    troubles: tuple[Trouble, ...] = ()
    """What its remedies were made for, in order."""

    @property
    def title(self) -> str:
        parts = [f"{count(len(self.added), 'more need')}"] * bool(self.added)
        parts += [remedy.title for remedy in self.remedies]
        return f"{self.start}, with {'; '.join(parts)}" if parts else self.start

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
    def changes(self) -> tuple[dict[str, bytes], dict[str, Any], tuple[Need, ...]]:
        return self.files, self.launch, self.added

    @property
    def proposal(self) -> Proposal:
        return Proposal(files=self.files, earlier=self.live.overlay)

    @property
    def copied(self) -> dict[str, bytes]:
        """The settings that the launch names today, under the name of the file that takes their place."""
        owned = (remedy.own_file for remedy in self.remedies if remedy.own_file)
        return {own.path: own.copied for own in owned if own.copied}

    def launched(self, job: Job) -> Job:
        """The job as guard.toml has it after the patch."""
        added = [need for need in self.added if need not in job.needs]
        needs = [*job.table.needs, *(need.spelled(job.home) for need in added)]
        table = job.table.model_copy(update=self.launch | {"needs": needs})
        return replace(job, table=table, needs=(*job.needs, *added))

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
    met = held.request.whole(need for run in today for need in run.needs if need not in run.unmet)
    grants = [
        Grant("toolset", "file") if need.kind == "read" else Grant(_GRANT_FOR[need.kind], need.value)
        for need in needs
        if need.kind in ("read", *_GRANT_FOR) and need.spelled(job.home) not in met
    ]
    spelled = " ".join(dict.fromkeys(f"+{grant.spelled(job.home)}" for grant in grants))
    spelled = HiddenWords(grants, job.home, held.principal.workdir).text(spelled)
    # A grant can be impossible, as for a server that only the proposal has.
    with contextlib.suppress(InputError):
        return granted(f"today's policy {spelled}".strip(), job, live, tuple(grants))
    return None


def granted(title: str, job: Job, live: JobFiles, grants: tuple[Grant, ...]) -> Candidate:
    """Today's policy with these grants. Where the job can have a settings file of its own, they go there."""
    in_place = Candidate(title, Snapshot(job, Proposal(grants, earlier=live.overlay)).files, live)
    known = harness_of(job).remedies
    if not (known and known.own_file and in_place.files):
        return in_place
    own = known.own_file(job, live)
    files = Snapshot(own.launched(job), Proposal(grants, earlier=live.overlay | own.start(live))).files
    apart = Candidate(title, files, live)
    return replace(apart, remedies=(own.noted(own.remedy(job), apart.files, job),))


def trouble_of(
    job: Job,
    candidate: Candidate,
    needs: list[Need],
    receipt: Receipt,
    exposures: list[Exposure],
) -> Trouble:
    named, unlisted, job = tuple(needs), unlisted_variables(job), candidate.launched(job)
    snapshot = Snapshot(job, candidate.proposal)
    openings = [Opening(each.sink, each.target, frozenset(each.tools)) for each in exposures]
    untested = any(reason.kind is Kind.UNTESTED and reason.acceptable for reason in receipt.reasons)
    broken = any(reason.kind is Kind.JOB_BROKEN for reason in receipt.reasons)
    broken |= any(each.missed for each in receipt.rehearsed)
    accepted = {(e.sink, e.target) for e in receipt.exposures if not e.holds} - {
        (e.sink, e.target) for e in exposures
    }
    targets = {(probe.sink, probe.target) for probe in receipt.plan if probe.role is Role.BOUNDARY}
    guarded = [Opening(*target, frozenset()) for target in sorted(targets - accepted)]
    needs = list(dict.fromkeys([*needs, *candidate.added]))
    hosts = (
        host for each in receipt.rehearsed for host in each.control.hosts if host not in each.control.logins
    )
    made = Trouble(job, snapshot.job_files, snapshot.proposed, needs, openings, untested, broken, guarded)
    used = frozenset(name for each in receipt.rehearsed for name in each.variables)
    return replace(
        made, contacted=frozenset(with_file_hosts(hosts)), named=named, unlisted=unlisted, used=used
    )


def narrowed(candidate: Candidate, trouble: Trouble) -> Candidate:
    """The candidate, with every remedy for its trouble that changes something."""
    known = harness_of(trouble.job).remedies
    candidate = replace(candidate, troubles=(*candidate.troubles, trouble))
    troubled = trouble.openings or trouble.untested or trouble.broken
    for remedy in known.propose(trouble) if known and troubled else []:
        longer = replace(candidate, remedies=(*candidate.remedies, remedy))
        if longer.changes != candidate.changes:
            candidate = longer
    return candidate


def remade(candidate: Candidate, job: Job, added: tuple[Need, ...]) -> Candidate:
    """The candidate for more needs. Its remedies would shut those out, so each is made again from the start."""
    if added == candidate.added:
        return candidate
    lasting = tuple(remedy for remedy in candidate.remedies if remedy.own_file)
    made = replace(candidate, remedies=lasting, troubles=(), added=added)
    for trouble in candidate.troubles:
        snapshot = Snapshot(made.launched(job), made.proposal)
        again = replace(
            trouble,
            job=snapshot.job,
            job_files=snapshot.job_files,
            policy=snapshot.proposed,
            needs=list(dict.fromkeys([*trouble.needs, *added])),
            openings=[each for each in trouble.openings if not _needed(each, added, job.home)],
            guarded=[each for each in trouble.guarded if not _needed(each, added, job.home)],
        )
        made = narrowed(made, again)
    return made


def _needed(opening: Opening, needs: tuple[Need, ...], home: str) -> bool:
    """Whether a new need covers it. If it is protected all the same, the next try finds it again."""
    if opening.sink is Sink.SEND and not opening.flow:
        return any(need.kind == "fetch" and opening.target == f"host:{need.value}" for need in needs)
    place = opening.flow.source if opening.flow else opening.target
    kinds = {Sink.READ: ("read", "write"), Sink.SEND: ("read", "write"), Sink.WRITE: ("write",)}
    folders = [need.value for need in needs if need.kind in kinds.get(opening.sink, ())]
    return place.startswith(("~", "/")) and any(within(expand(place, home, "/"), each) for each in folders)
