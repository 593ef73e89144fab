"""When a job is to be checked again. It follows from the receipts, so downtime is caught up once."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from guard.app.pipeline.daemon import RESTART
from guard.app.pipeline.verify import Validity, is_mended, live_lock, verify
from guard.app.watch.missed import Expected
from guard.app.watch.schedule import Schedule
from guard.core.records import Acceptance, Kind
from guard.harnesses.documents import digest
from guard.harnesses.registry import job_named
from guard.policy.file import Config
from guard.store.acceptances import Acceptances
from guard.store.lock import Lock

_FIRST_RETRY, _LAST_RETRY = timedelta(minutes=5), timedelta(hours=6)
_RENEW_AHEAD = timedelta(days=1)


class Failure(BaseModel):
    """Checks in a row that left no usable receipt."""

    count: int
    last: AwareDatetime
    situation: str
    """What the last one was for. When that changes, there is no reason to wait."""


class Progress(BaseModel):
    version: Literal[1] = 1
    failures: dict[str, Failure] = {}
    destinations: list[str] = []
    """The ids of those that the watcher sends to. A gate may know others."""
    checked_in: AwareDatetime | None = None
    expected: dict[str, Expected] = {}


@dataclass(frozen=True)
class Standing:
    lock: Lock
    validity: Validity
    acceptances: list[Acceptance]
    mended: bool
    """Whether a cause of its HOLD is gone, with no drift to show for that."""

    @property
    def situation(self) -> str:
        return digest([self.lock.id, self.lock.needs, [each.created for each in self.acceptances]])

    @property
    def conclusive(self) -> bool:
        """Whether a check of what is live came to a verdict that still stands."""
        receipt, reasons = self.validity.receipt, self.validity.reasons
        return bool(receipt and not (receipt.only_our_failure or self.mended)) and not any(
            r.kind is Kind.STALE and r.id != RESTART for r in reasons
        )


def standing(config: Config, name: str, now: datetime) -> Standing:
    job = job_named(config, name)
    lock = live_lock(config, job)
    validity = verify(config, job, now, lock)
    held = validity.receipt if validity.receipt and validity.receipt.reasons else None
    mended = bool(held and is_mended(config, job, held))
    return Standing(lock, validity, Acceptances(config, name).current(now), mended)


def why_due(config: Config, found: Standing, schedule: Schedule, now: datetime) -> str:
    """Empty when no check is due."""
    receipt, reasons = found.validity.receipt, found.validity.reasons
    if found.mended:
        return "A cause of its HOLD is gone."
    if receipt is None or not found.conclusive:
        return reasons[0].message
    if found.validity.older_guard:
        return "An older guard made its receipt."
    held = {reason.id for reason in reasons}
    if any(each.id in held and receipt.created < each.created <= now for each in found.acceptances):
        return "An acceptance was recorded."
    if receipt.created > now + _FIRST_RETRY:
        return "The clock was set back."
    if schedule.after(receipt.created) <= now:
        return "It is scheduled."
    expires = min(receipt.expires, receipt.created + config.valid_for)
    renew = expires - min(_RENEW_AHEAD, config.valid_for / 4)
    # A receipt that an acceptance cuts short is born past that point, and another would last no longer.
    if receipt.created < renew <= now or now >= expires:
        return "Its receipt is about to expire."
    return ""


def resting(failure: Failure | None, found: Standing, now: datetime) -> bool:
    if failure is None or failure.situation != found.situation:
        return False
    pause = min(_LAST_RETRY, _FIRST_RETRY * (1 << min(failure.count - 1, 10)))
    return failure.last <= now < failure.last + pause
