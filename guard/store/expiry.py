"""Remember that a receipt was found expired, so that a clock set back cannot revive it."""

import contextlib
from datetime import datetime
from pathlib import Path

from guard.errors import GuardError
from guard.store.disk import cached, write_whole
from guard.text import short_id


def expired(receipt: Path, expires: datetime, now: datetime, cache: Path) -> bool:
    """The note holds the date, so a longer `valid_for` still revives a receipt. Not every user can write one."""
    note = cache / short_id("expired", str(receipt.parent))
    text = f"1 {receipt.name} {expires.isoformat()}\n".encode()
    if cached(note) == text:
        return True
    if now < expires:
        return False
    with contextlib.suppress(GuardError):
        write_whole(note, text, 0o644)
    return True
