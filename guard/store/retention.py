"""Prune old receipts without changing any answer that they give.

However old, these stay: the newest receipt; the last APPROVE; each APPROVE that needs could be kept
from; and the deciding receipts of every lock that is live, is unexpired, or has an APPROVE that stays.
So no older APPROVE shines through a pruned HOLD. A file that cannot be trusted is never touched.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from guard.errors import GuardError, ReceiptError
from guard.policy.file import Config
from guard.store.lock import Lock
from guard.store.store import Entry, Store


@dataclass(frozen=True)
class _Summary:
    entry: Entry
    created: datetime
    expires: datetime
    question: object
    """Of two receipts that answer the same question, `verify` reads only the newer."""
    anchors: object


def prune(config: Config, job: str, live: Lock, retention: timedelta, now: datetime) -> list[Path]:
    found = _summaries(Store(config, job))
    approvals = [each for each in found if each.entry.approved]
    # In both tables the newest is entered last, and so wins.
    deciding = {each.question: each for each in reversed(found)}.values()
    anchored = {each.anchors: each for each in reversed(approvals)}.values()
    kept = {each.entry for each in [*found[:1], *anchored]}
    kept |= {each.entry for each in found if now - each.created < retention}
    kept |= {each.entry for each in deciding if now < each.expires}
    locks = {live.id[:16], *(entry.lock for entry in kept if entry.approved)}
    kept |= {each.entry for each in deciding if each.entry.lock in locks}
    # Oldest first, so that an interruption cannot leave an APPROVE without the HOLD that followed it.
    gone = [each.entry.path for each in reversed(found) if each.entry not in kept]
    for path in gone:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise GuardError(f"{path}: {error.strerror}. Give guard write access to its folder.") from None
    return gone


def _summaries(store: Store) -> list[_Summary]:
    found = []
    for entry in store.entries():
        try:
            receipt = store.outline(entry)
        except ReceiptError:
            continue
        request, outcome = receipt.request, (entry.approved, receipt.only_our_failure)
        question = (receipt.lock.id, receipt.lock.needs, *outcome, *request.kept_needs, *receipt.evidence)
        anchors = frozenset(request.kept_while.items())
        found.append(_Summary(entry, receipt.created, receipt.expires, question, anchors))
    return found
