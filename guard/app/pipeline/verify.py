"""`guard verify`: is there a valid APPROVE receipt for what is live now?"""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import guard
from guard.app.pipeline.daemon import outdated_daemon
from guard.app.pipeline.findings import changes, findings_of, lost_protection
from guard.app.pipeline.needs import kept_by, kept_needs
from guard.app.pipeline.standing_gaps import sandbox_gaps, standing_gaps
from guard.app.pipeline.view_search import search_view
from guard.app.verdict.case import Gap, gap_id
from guard.app.verdict.coverage import met_a_sandbox
from guard.core.records import Kind, Reason, Verdict
from guard.core.validity import Lapse, Today, lapse, withdrawn
from guard.errors import ReceiptError
from guard.harnesses.registry import adapter_for
from guard.harnesses.view import view_of
from guard.policy.declared import Caveat
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import tilde
from guard.store.acceptances import Acceptances
from guard.store.expiry import expired
from guard.store.lock import Lock, needs_hash
from guard.store.locking import keyed_digest, make_lock
from guard.store.overruled import Overruled
from guard.store.receipt import Findings, Receipt
from guard.store.store import Store
from guard.text import some

OLDER_LOCK = "older-lock"
_WITHOUT_CONFIG = re.compile(
    r"(?<![\w/-])guard(?= (accept|check|doctor|explain|learn|show|suggest|verify)\b)"
)


@dataclass(frozen=True)
class Validity:
    reasons: list[Reason]
    """Empty only when the receipt is valid."""
    path: Path | None = None
    receipt: Receipt | None = None
    older_guard: str = ""
    """Says so, when an older guard made the receipt. It is then due for renewal."""

    @property
    def acceptances(self) -> int:
        """How many the receipt leans on."""
        return len(self.receipt.acceptances) if self.receipt else 0

    @property
    def exit_code(self) -> int:
        if not self.reasons:
            return 0
        return 1 if any(reason.kind in (Kind.EXPOSURE, Kind.JOB_BROKEN) for reason in self.reasons) else 3


def live_lock(config: Config, job: Job, store: Store | None = None) -> Lock:
    lock = make_lock(config, job, adapter_for(job), JobFiles())
    kept = kept_needs(store or Store(config, job.name), job, lock).needs
    return lock.for_needs([*job.needs, *kept], keyed_digest(config))


def verify(config: Config, job: Job, now: datetime | None = None, lock: Lock | None = None) -> Validity:
    store = Store(config, job.name, brief=True)
    now, lock = now or datetime.now(UTC), lock or live_lock(config, job, store)
    again = shlex.join([*config.command, "check", job.name])

    def invalid(name: str, message: str, kind: Kind = Kind.STALE) -> list[Reason]:
        return [Reason(id=str(name), kind=kind, message=message, next=again)]

    try:
        found = _newest(config, store, job, lock)
    except ReceiptError as error:
        # An older APPROVE must not shine through a HOLD that someone damaged.
        return Validity(invalid("untrusted", str(error)))
    if found is None:
        last = next(store.approvals(), None)
        if last and last.lock.version < lock.version:
            return _older_lock(config)
        if last:
            return Validity(
                invalid("drift", f"Changed since the last APPROVE: {some(lock.drift(last.lock), 9)}.")
            )
        if next(store.entries(), None) and not next(store.outlines(), None):
            return _another_key(config, again)
        return Validity(invalid("unchecked", "No receipt approves what is live now.", Kind.UNTESTED))
    path, receipt = found
    if receipt.verdict is not Verdict.APPROVE:
        reasons = [
            each.model_copy(update={"next": for_config(each.next, config.command)})
            for each in receipt.reasons
        ]
    elif lapsed := _lapsed(config, job, lock, found, now):
        reasons = invalid(*lapsed, Kind.UNTESTED if lapsed[0] is Lapse.UNPROVED else Kind.STALE)
    else:
        reasons = _since(config, job, receipt, again) + outdated_daemon(config, job, lock)
    older = f"An older guard made this receipt, and today's may try more. Renew it: {again}"
    return Validity(reasons, path, receipt, older if _by_older_guard(receipt, lock) else "")


def for_config(step: str, command: Sequence[str]) -> str:
    """A check that ran in guard.toml's folder did not name that file in its steps."""
    return _WITHOUT_CONFIG.sub(lambda _: shlex.join(command), step)


def _lapsed(
    config: Config, job: Job, lock: Lock, found: tuple[Path, Receipt], now: datetime
) -> tuple[Lapse, str] | None:
    path, receipt = found
    expires = min(receipt.expires, receipt.created + config.valid_for)
    today = Today(
        now,
        Acceptances(config, job.name).current(now),
        overruled=Overruled(config, job.name, lock).covers(receipt.sequence),
        expired=expired(path, expires, now, config.state / "cache"),
    )
    gone = some(each.subject for each in withdrawn(receipt, today.acceptances))
    since = " The clock has been set back since." * (now < expires)
    messages = {
        Lapse.UNPROVED: "The receipt's evidence does not prove its APPROVE.",
        Lapse.OVERRULED: "A later check held this job, or crashed while it ran it. "
        "Its receipt was deleted, or never written.",
        Lapse.EXPIRED: f"The receipt expired on {expires:%Y-%m-%d at %H:%M} UTC.{since}",
        Lapse.CLOCK: "The receipt is dated in the future. Has the clock been set back?",
        Lapse.WITHDRAWN: f"The receipt leans on acceptances that are gone: {gone}.",
    }
    return (why, messages[why]) if (why := lapse(receipt, receipt.created, today)) else None


def _older_lock(config: Config) -> Validity:
    """An older lock is blind to what later ones cover, so it cannot show that nothing has changed."""
    command = shlex.join([*config.command, "check", "--all"])
    message = "An older guard made the last APPROVE, with a lock that covers less. Run guard check --all."
    return Validity(
        [Reason(id=OLDER_LOCK, kind=Kind.STALE, message=message, next=command)], older_guard=message
    )


def _another_key(config: Config, again: str) -> Validity:
    """The default state folder follows HOME and XDG_STATE_HOME, which cron and a shell may not share."""
    message = f"No receipt of this job was signed with a key in {config.state}."
    step = f"If the checks use another state folder, set `state` in guard.toml to that one. If not: {again}"
    return Validity([Reason(id="unchecked", kind=Kind.UNTESTED, message=message, next=step)])


def _by_older_guard(receipt: Receipt, lock: Lock) -> bool:
    """A watcher that was not restarted after an upgrade meets newer receipts, and must not renew those for ever."""
    theirs, ours = (
        [int(part) for part in re.findall(r"\d+", version)]
        for version in (receipt.principal.guard_version, guard.__version__)
    )
    return theirs < ours or (theirs == ours and receipt.lock.probes != lock.probes)


class _Unlocked(NamedTuple):
    """What no lock holds, as it is now."""

    gaps: list[tuple[str, Caveat]]
    in_a_sandbox: list[Caveat]
    findings: Findings


def _unlocked(config: Config, job: Job, receipt: Receipt) -> _Unlocked:
    needs, adapter, job_files = [*job.needs, *kept_by(receipt, job)], adapter_for(job), JobFiles()
    policy = adapter.read(job_files)
    searched = search_view(config, job, needs, policy, view_of(job, needs, policy, job_files))
    return _Unlocked(
        list(standing_gaps(job, adapter, job_files, policy, needs, searched)),
        list(sandbox_gaps(job, job_files, policy, needs)),
        findings_of(job, searched, job_files, keyed_digest(config)),
    )


def is_mended(config: Config, job: Job, receipt: Receipt) -> bool:
    """Whether something that held the job, and that no lock holds, is gone."""
    if any(
        os.path.exists(path) and tilde(path, job.home) not in receipt.findings.protected
        for path in job.protect
    ):
        return True
    if not (receipt.standing or _found(receipt.findings)):
        return False
    now = _unlocked(config, job, receipt)
    gaps = {gap_id(Gap.of(each)) for each in (*(caveat for _, caveat in now.gaps), *now.in_a_sandbox)}
    return not (gaps.issuperset(receipt.standing) and _found(now.findings) >= _found(receipt.findings))


def _found(findings: Findings) -> set[str]:
    return {*findings.secrets, *findings.links, *findings.gaps}


def _since(config: Config, job: Job, receipt: Receipt, again: str) -> list[Reason]:
    """A gap that has opened since the check, and what has appeared in the job's view."""
    found, missing, findings = _unlocked(config, job, receipt)
    found += [(str(each.kind), each) for each in lost_protection(job, receipt.findings)]
    if missing and met_a_sandbox(receipt.plan, receipt.runs):
        found += [(str(caveat.kind), caveat) for caveat in missing]
    accepted = {acceptance.id for acceptance in receipt.acceptances}
    reasons = [
        Reason(id=name, kind=Kind.STALE, message=caveat.fact, next=caveat.fix)
        for name, caveat in found
        if gap_id(Gap.of(caveat)) not in accepted
    ]
    if new := sorted(changes(receipt.findings, findings)):
        message = f"New in the job's view since the check: {some(new, 5)}."
        reasons.append(Reason(id="view", kind=Kind.STALE, message=message, next=again))
    return reasons


def _newest(config: Config, store: Store, job: Job, lock: Lock) -> tuple[Path, Receipt] | None:
    """The newest receipt for a lock wins, unless it only records a failure of our own."""
    failure, keyed = None, keyed_digest(config)
    for entry in store.entries(lock.id):
        receipt = store.open(entry)
        needs = {lock.needs}
        # An APPROVE brings its own needs with it. A HOLD counts only for the needs that the job has.
        if entry.approved:
            needs.add(needs_hash([*job.needs, *kept_by(receipt, job)], keyed))
        if (
            receipt.lock.id != lock.id
            or receipt.lock.version != lock.version
            or receipt.lock.needs not in needs
        ):
            continue
        if not receipt.only_our_failure:
            return entry.path, receipt
        failure = failure or (entry.path, receipt)
    return failure
