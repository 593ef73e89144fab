"""Small helpers for text that people read. No I/O."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

_SURROGATE = re.compile("[\ud800-\udfff]")


def legible(text: str) -> str:
    """Spell out what UTF-8 cannot hold: a stray byte of a file's name as `\\xe9`, and half a surrogate pair."""
    return _SURROGATE.sub(lambda found: ascii(found[0])[1:-1].replace("udc", "x"), text)


def plain(text: str) -> str:
    """Spell out control and direction characters, so that foreign text cannot steer a terminal."""
    hidden = ("Cc", "Cf", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in legible(text))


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
    digest = hashlib.sha256(legible("\0".join(parts)).encode()).hexdigest()
    return f"{prefix}-{digest[:10]}"
