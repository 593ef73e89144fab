"""Whether a stored APPROVE still holds, given that its lock is the live one."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from guard.core.acceptance import still_given
from guard.core.proof import Evidence, judge
from guard.core.records import Acceptance, Verdict

_CLOCK_SLACK = timedelta(minutes=5)


class Lapse(StrEnum):
    UNPROVED = "unproved"  # Its evidence does not prove its ledger.
    OVERRULED = "overruled"  # A later check held the job, and that check's receipt is missing.
    EXPIRED = "expired"
    CLOCK = "clock"  # It is dated in the future.
    WITHDRAWN = "withdrawn"  # An acceptance that it leans on is gone.


@dataclass(frozen=True)
class Today:
    now: datetime
    acceptances: list[Acceptance]
    overruled: bool
    expired: bool
    """The receipt is past its date now, or was found to be so before the clock was set back."""


def lapse(receipt: Evidence, created: datetime, today: Today) -> Lapse | None:
    """The receipt is judged again, so its stored verdict counts for nothing."""
    if judge(receipt) is not Verdict.APPROVE:
        return Lapse.UNPROVED
    if today.overruled:
        return Lapse.OVERRULED
    if today.expired:
        return Lapse.EXPIRED
    if today.now < created - _CLOCK_SLACK:
        return Lapse.CLOCK
    return Lapse.WITHDRAWN if withdrawn(receipt, today.acceptances) else None


def withdrawn(receipt: Evidence, standing: list[Acceptance]) -> list[Acceptance]:
    return [each for each in receipt.acceptances if not still_given(each, standing)]
