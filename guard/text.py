"""Small helpers for text that people read. No I/O."""

import hashlib
import unicodedata
from collections.abc import Iterable


def plain(text: str) -> str:
    """Spell out control and direction characters, so that foreign text cannot steer a terminal."""
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some(items: Iterable[str], shown: int = 3) -> str:
    """'a, b, c and 4 more'."""
    unique = list(dict.fromkeys(items))
    if len(unique) > shown:
        return f"{', '.join(unique[:shown])} and {len(unique) - shown} more"
    if len(unique) > 1:
        return f"{', '.join(unique[:-1])} and {unique[-1]}"
    return "".join(unique)


def short_id(prefix: str, *parts: str) -> str:
    """A stable name for the same thing in every check."""
    digest = hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
    return f"{prefix}-{digest[:10]}"
