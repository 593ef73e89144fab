"""The needs that a job has today: those of guard.toml, and those that came with an applied APPROVE."""

import itertools
from dataclasses import dataclass, field

from guard.errors import InputError
from guard.policy.file import Job
from guard.policy.needs import Need, parse_need
from guard.policy.redaction import HIDDEN
from guard.store import migrate
from guard.store.lock import Lock
from guard.store.receipt import Receipt
from guard.store.store import Store

_SEARCHED = 50


@dataclass(frozen=True)
class Kept:
    needs: list[Need] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    """The policy keys whose change these needs came with."""


def kept_by(receipt: Receipt, job: Job) -> list[Need]:
    return [parse_need(text, job.home, "/") for text in receipt.request.whole(receipt.request.kept_needs)]


def kept_needs(store: Store, job: Job, live: Lock) -> Kept:
    """From the newest APPROVE whose change is in force. Undoing the change drops its needs."""
    for receipt in itertools.islice(store.approvals(), _SEARCHED):
        anchors = migrate.comparable(receipt.request.kept_while, receipt.lock, live)
        if all(live.keys.get(key, "") == wanted for key, wanted in anchors.items()):
            return Kept(kept_by(receipt, job), list(anchors) if receipt.request.kept_needs else [])
    return Kept()


def as_typed(store: Store, texts: list[str]) -> list[str]:
    """A printed step names a need or a grant as a receipt shows it. The newest such receipt has its whole text."""
    receipts = store.outlines()
    while any(HIDDEN in text for text in texts) and (receipt := next(receipts, None)):
        texts = receipt.request.whole(texts)
    for text in (text for text in texts if HIDDEN in text):
        raise InputError(f'check: no receipt knows the hidden words of "{text}". Type the whole command.')
    return texts
