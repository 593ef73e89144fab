"""`guard suggest`: try candidates, likeliest first, each as a real check. Nothing is applied or filed."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from guard.app.pipeline.check import trial_check
from guard.app.pipeline.needs import kept_by
from guard.app.pipeline.proposal import Snapshot
from guard.app.pipeline.rebuild import check_command, drift_since, proposal_of
from guard.app.remedies.candidates import Candidate, granted, least_grants, narrowed, remade, trouble_of
from guard.core.acceptance import unaccepted
from guard.core.evidence import Arm
from guard.core.records import Exposure, Kind, Reason, Verdict
from guard.errors import InputError
from guard.harnesses.remedy import Trouble
from guard.policy.file import Config, Job
from guard.policy.needs import Need, parse_need
from guard.run.arms import Progress
from guard.store.acceptances import Acceptances
from guard.store.receipt import Receipt
from guard.store.store import Store

MAX_TRIES = 6
_BROKEN = 10
"""Breaking the job weighs as much as this many exposures. So a try cannot win by taking the job's tools away,
and one that leaves the machine open cannot win just because the job works."""

Tell = Callable[[str], None]


@dataclass(frozen=True)
class Try:
    candidate: Candidate
    receipt: Receipt
    reasons: list[Reason]
    exposures: list[Exposure]
    """Both less what has been accepted since."""
    trouble: Trouble

    @property
    def approved(self) -> bool:
        return self.receipt.verdict is Verdict.APPROVE

    @property
    def ran(self) -> bool:
        """A try that could not be graded has no exposures, and that says nothing of it."""
        return all(self.receipt.arms[arm].gradeable for arm in (Arm.CONTROL, Arm.PROPOSED))

    @property
    def breaks(self) -> list[Reason]:
        return [reason for reason in self.reasons if reason.kind is Kind.JOB_BROKEN]

    @property
    def distance(self) -> tuple[int, ...]:
        """How much is left to mend or to accept."""
        others = sum(reason.kind is not Kind.EXPOSURE for reason in self.reasons)
        left = len(self.exposures) + others + _BROKEN * bool(self.breaks)
        return left, len(self.breaks), sum(each.new for each in self.exposures), self.candidate.size


@dataclass
class Search:
    job: Job
    path: Path
    held: Receipt
    known: list[Try] = field(default_factory=list)
    """The HOLD itself, when it still stands for what is there now."""
    tries: list[Try] = field(default_factory=list)
    cut_short: bool = False
    again: Try | None = None
    """The try on the whole patch, where the remedies for other jobs changed this job's lock."""

    @property
    def closest(self) -> Try:
        def rank(made: Try) -> tuple[int, ...]:
            return not made.approved, not made.ran, -len(made.candidate.added), *made.distance

        # If no try could be graded, the reason for that is the answer.
        stopped = [each for each in self.tries[:1] if not each.receipt.arms[Arm.CONTROL].gradeable]
        return min(stopped or [*self.known, *self.tries], key=rank)

    @property
    def best(self) -> Try:
        return self.again or self.closest

    @property
    def patched(self) -> Candidate | None:
        """What goes in the patch: nothing if no try did better than the HOLD, or if none could be graded."""
        made = self.closest if self.tries else None
        return (
            made.candidate
            if made and made in self.tries and made.ran and any(made.candidate.changes)
            else None
        )


def search(
    config: Config, job: Job, progress: Progress, tell: Tell, earlier: dict[str, bytes] | None = None
) -> Search:
    """`earlier` are the files as the remedies for other jobs left them."""
    found = Search(job, *_latest_hold(config, job))
    found.known, queue = starting_points(config, job, found.held, earlier)
    added = _with_takes((), job, found.held)
    while candidate := _next_to_try(queue, found, job):
        if len(found.tries) == MAX_TRIES:
            found.cut_short = True
            break
        tell(f"Try {len(found.tries) + 1} of at most {MAX_TRIES}: {candidate.title}")
        found.tries.append(made := tried(config, job, found.held, candidate, progress))
        added = _with_takes(added, job, made.receipt)
        # With no control arm, no other candidate could be graded either.
        if (made.approved and added == candidate.added) or not made.receipt.arms[Arm.CONTROL].gradeable:
            break
        queue = [remade(each, job, added) for each in (narrowed(candidate, made.trouble), *queue)]
    if not found.known and not found.tries:
        raise InputError(
            f"{job.place}.home: the policy lies outside it, where suggest changes nothing. Edit it by hand."
        )
    return found


def tried(config: Config, job: Job, latest: Receipt, candidate: Candidate, progress: Progress) -> Try:
    """A whole check of the candidate, for the needs of the job and of its latest receipt."""
    needs = _needs(job, latest)
    # Tries are not filed, so live ones would spend tokens unrecorded, and a violation would be forgotten.
    scripted = replace(job, table=job.table.model_copy(update={"live": None}))
    chamber = "docker" if latest.principal.chamber == "docker" else None
    request = replace(
        candidate.proposal, needs=tuple(needs), forget_needs=True, chamber=chamber, copied=candidate.copied
    )
    request = replace(request, today=scripted if candidate.launch else None)
    receipt = trial_check(config, candidate.launched(scripted), request, progress)
    return _weighed(config, job, needs, candidate, receipt)


def starting_points(
    config: Config, job: Job, held: Receipt, earlier: dict[str, bytes] | None = None
) -> tuple[list[Try], list[Candidate]]:
    """The HOLD itself, when it still stands for what is there now, and the first candidates in their order."""
    proposal, needs, added = proposal_of(held, job), _needs(job, held), _with_takes((), job, held)
    if not needs:
        raise InputError(
            f"{job.place}.needs: there are none, so the least policy would let the job do nothing. "
            f'List what it must be able to do, as in needs = ["write:~/wiki", "run:git commit"]. '
            f"`{shlex.join([*config.command, 'learn', job.name])}` finds them in its past runs."
        )
    alone = Snapshot(job, proposal)
    # Those of a snapshot also hold what a harness keeps in a database.
    live = alone.live_files.changed(earlier or {})
    snapshot = Snapshot(job, replace(proposal, earlier=earlier)) if earlier else alone
    asked = Candidate("the request" if alone.files else "today's policy", snapshot.files, live)
    request = (
        granted(asked.start, job, live, proposal.grants) if proposal.grants and not proposal.folder else asked
    )
    least = [*filter(None, [least_grants(job, live, [*needs, *added], held)])]
    if drift_since(held, config, alone, proposal) or not set(proposal.needs) <= set(needs):
        return [], [remade(each, job, added) for each in (*least, request)]
    known = _weighed(config, job, needs, asked, held)
    # What today's policy leaves open is open with any grant, so it is closed in the same try.
    old = [
        opening for opening, each in zip(known.trouble.openings, known.exposures, strict=True) if not each.new
    ]
    troubles = (trouble_of(job, each, needs, held, known.exposures) for each in least)
    least = [
        narrowed(c, replace(t, openings=old, broken=False)) for c, t in zip(least, troubles, strict=True)
    ]
    mended = narrowed(request, trouble_of(job, request, needs, held, known.exposures))
    passing = any(r.kind is Kind.STALE or r.infrastructure for r in known.reasons) or not known.reasons
    queue = [remade(each, job, added) for each in ([*least, mended] if alone.files else [mended, *least])]
    return [] if passing or snapshot.files != alone.files else [known], queue


def _with_takes(added: tuple[Need, ...], job: Job, receipt: Receipt) -> tuple[Need, ...]:
    takes = (parse_need(text, job.home, "/") for text in receipt.takes)
    return tuple(dict.fromkeys([*added, *(need for need in takes if need not in job.needs)]))


def _needs(job: Job, held: Receipt) -> list[Need]:
    """Those that guard.toml has today, and those that the HOLD's request added."""
    return list(dict.fromkeys([*job.needs, *kept_by(held, job)]))


def _weighed(config: Config, job: Job, needs: list[Need], candidate: Candidate, receipt: Receipt) -> Try:
    standing = Acceptances(config, job.name).current(datetime.now(UTC))
    exposures = unaccepted(receipt, standing)
    settled = {*(each.id for each in standing), *(each.id for each in receipt.exposures)}
    settled -= {each.within or each.id for each in exposures}
    reasons = [reason for reason in receipt.reasons if not (reason.acceptable and reason.id in settled)]
    return Try(candidate, receipt, reasons, exposures, trouble_of(job, candidate, needs, receipt, exposures))


def _next_to_try(queue: list[Candidate], found: Search, job: Job) -> Candidate | None:
    done = [each.candidate.changes for each in (*found.known, *found.tries)]
    return next((each for each in queue if each.changes not in done and each.fits(job)), None)


def _latest_hold(config: Config, job: Job) -> tuple[Path, Receipt]:
    store = Store(config, job.name)
    for entry in (entry for entry in store.entries() if not entry.approved):
        return entry.path, store.open(entry)
    raise InputError(f"{job.name} has no HOLD to start from. Run: {check_command(config, job.name, [])}")
