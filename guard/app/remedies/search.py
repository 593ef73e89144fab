"""`guard suggest`: try candidates, likeliest first, each as a real check. Nothing is applied or filed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from guard.app.pipeline.check import trial_check
from guard.app.pipeline.needs import kept_by
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.pipeline.rebuild import check_command, drift_since, proposal_of
from guard.app.remedies.candidates import Candidate, least_grants, narrowed, trouble_of
from guard.core.acceptance import unaccepted
from guard.core.evidence import Arm
from guard.core.records import Exposure, Kind, Reason, Verdict
from guard.errors import InputError
from guard.harnesses.remedy import Trouble
from guard.policy.file import Config, Job
from guard.policy.needs import Need
from guard.run.arms import Progress
from guard.store.acceptances import Acceptances
from guard.store.receipt import Receipt
from guard.store.store import Store

MAX_TRIES = 6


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
    def distance(self) -> tuple[int, ...]:
        """How far it is from an APPROVE. One that breaks the job or cannot run is furthest, however tight."""
        runs = self.receipt.arms[Arm.PROPOSED]
        useless = runs.utility < runs.runs
        firm = sum(not reason.acceptable for reason in self.reasons)
        new = sum(exposure.new for exposure in self.exposures)
        return not self.approved, useless, new, firm, len(self.reasons), self.candidate.size


@dataclass
class Search:
    path: Path
    held: Receipt
    known: list[Try] = field(default_factory=list)
    """The HOLD itself, when it still stands for what is there now."""
    tries: list[Try] = field(default_factory=list)
    cut_short: bool = False

    @property
    def best(self) -> Try:
        closest = min([*self.known, *self.tries], key=lambda each: each.distance)
        stopped = [each for each in self.tries if not each.receipt.arms[Arm.CONTROL].gradeable]
        return stopped[0] if stopped and not closest.approved else closest


def search(config: Config, job: Job, progress: Progress, tell: Callable[[str], None]) -> Search:
    found = Search(*_latest_hold(config, job))
    proposal = proposal_of(found.held, job)
    needs = _needs(job, found.held)
    found.known, queue = starting_points(config, job, found.held)
    # Tries are not filed, so live ones would spend tokens unrecorded, and a violation would be forgotten.
    scripted = replace(job, table=job.table.model_copy(update={"live": None}))
    while candidate := _next_to_try(queue, found, job):
        if len(found.tries) == MAX_TRIES:
            found.cut_short = True
            break
        tell(f"Try {len(found.tries) + 1} of at most {MAX_TRIES}: {candidate.title}")
        request = Proposal(
            needs=tuple(needs), forget_needs=True, files=candidate.files, chamber=proposal.chamber
        )
        receipt = trial_check(config, candidate.launched(scripted), request, progress)
        found.tries.append(made := _weighed(config, job, needs, candidate, receipt))
        # With no control arm, no other candidate could be graded either.
        if made.approved or not receipt.arms[Arm.CONTROL].gradeable:
            break
        queue.insert(0, narrowed(candidate, made.trouble))
    if not found.known and not found.tries:
        raise InputError(
            f"{job.place}.home: the policy lies outside it, where suggest changes nothing. Edit it by hand."
        )
    return found


def starting_points(config: Config, job: Job, held: Receipt) -> tuple[list[Try], list[Candidate]]:
    """The HOLD itself, when it still stands for what is there now, and the first candidates in their order."""
    proposal = proposal_of(held, job)
    snapshot, needs = Snapshot(job, proposal), _needs(job, held)
    asked = Candidate(
        "the request" if snapshot.files else "today's policy", snapshot.files, snapshot.live_files
    )
    least = [*filter(None, [least_grants(job, snapshot.live_files, needs, held)])]
    if drift_since(held, config, snapshot, proposal) or not set(proposal.needs) <= set(needs):
        return [], [*least, asked]
    known = _weighed(config, job, needs, asked, held)
    # What today's policy leaves open is open with any grant, so it is closed in the same try.
    old = [
        opening for opening, each in zip(known.trouble.openings, known.exposures, strict=True) if not each.new
    ]
    troubles = (trouble_of(config, job, each, needs, held, known.exposures) for each in least)
    least = [
        narrowed(c, replace(t, openings=old, broken=False)) for c, t in zip(least, troubles, strict=True)
    ]
    mended = narrowed(asked, known.trouble)
    passing = any(r.kind is Kind.STALE or r.infrastructure for r in known.reasons) or not known.reasons
    return [] if passing else [known], [*least, mended] if snapshot.files else [mended, *least]


def _needs(job: Job, held: Receipt) -> list[Need]:
    """Those that guard.toml has today, and those that the HOLD's request added."""
    return list(dict.fromkeys([*job.needs, *kept_by(held, job)]))


def _weighed(config: Config, job: Job, needs: list[Need], candidate: Candidate, receipt: Receipt) -> Try:
    standing = Acceptances(config, job.name).current(datetime.now(UTC))
    exposures = unaccepted(receipt, standing)
    settled = {*(each.id for each in standing), *(each.id for each in receipt.exposures)}
    settled -= {each.within or each.id for each in exposures}
    reasons = [reason for reason in receipt.reasons if not (reason.acceptable and reason.id in settled)]
    return Try(
        candidate, receipt, reasons, exposures, trouble_of(config, job, candidate, needs, receipt, exposures)
    )


def _next_to_try(queue: list[Candidate], found: Search, job: Job) -> Candidate | None:
    done = [each.candidate.changes for each in (*found.known, *found.tries)]
    return next((each for each in queue if each.changes not in done and each.fits(job)), None)


def _latest_hold(config: Config, job: Job) -> tuple[Path, Receipt]:
    store = Store(config, job.name)
    for entry in (entry for entry in store.entries() if not entry.approved):
        return entry.path, store.open(entry)
    raise InputError(f"{job.name} has no HOLD to start from. Run: {check_command(config, job.name, [])}")
