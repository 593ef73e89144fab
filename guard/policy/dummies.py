"""What a dummy in guard.toml stands for, when the gate compares a launch with it.

A word that `guard init` hides may be policy and not a password. So its dummy is pinned: it ends with a keyed digest,
and fits no other word. A plain dummy stands for any one value that `init` would hide, so that a credential can rotate.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable

from guard.policy.secrets import DUMMY

Digest = Callable[[str], str]

_DUMMY = re.compile(rf"({DUMMY}(?:-[0-9a-f]{{10}}\b)?)")
_TOKEN = re.compile(r"\w+|[*./~]")
_QUOTED = {'"': r'(?:\\.|[^"\\])+', "'": r"[^']+"}


def has_pin(text: str) -> bool:
    return unpinned(text) != text


def unpinned(text: str) -> str:
    return _DUMMY.sub(DUMMY, text)


def pinned(shown: str, real: str, digest: Digest) -> str:
    """`shown` is `real` with plain dummies in it."""
    first, *rest = _DUMMY.split(shown)[::2]
    values = hidden_values(f"{DUMMY}-0000000000".join([first, *rest]), real) or [""] * len(rest)
    return first + "".join(_pin(value, digest) + text for value, text in zip(values, rest, strict=True))


def changed_pins(checked: str, given: str, digest: Digest) -> list[tuple[str, str]]:
    """Each pinned dummy that has another word in its place, with the dummy that would fit that word."""
    pairs = zip(_DUMMY.findall(checked), hidden_values(checked, given) or [], strict=False)
    pins = ((dummy, _pin(value, digest)) for dummy, value in pairs if dummy != DUMMY)
    return [(old, new) for old, new in pins if old != new]


def covers_plain_words(checked: str, shown: str) -> bool:
    """Whether a plain dummy took the place of what is no secret. `shown` is the given word with its secrets hidden."""
    ours, theirs = (Counter(_TOKEN.findall(_DUMMY.sub(" ", text))) for text in (checked, shown))
    return DUMMY in _DUMMY.findall(checked) and bool(theirs - ours)


def hidden_values(checked: str, given: str) -> list[str] | None:
    """What `given` has in each dummy's place. None if it differs anywhere else."""
    texts = _DUMMY.split(checked)[::2]
    pattern = re.escape(texts[0])
    for dummy, (before, after) in zip(_DUMMY.findall(checked), itertools.pairwise(texts), strict=True):
        quote = before[-1:] if before[-1:] in _QUOTED and after[:1] == before[-1:] else ""
        if dummy != DUMMY:
            value = ".*?"  # Its digest decides.
        elif checked == DUMMY:
            value = "(?!-).*"
        else:
            # Neither a rule's wildcard nor a command's output is a secret.
            value = _QUOTED[quote] if quote else r"""(?:Bearer )?(?!:?\*|\$\(|`)[^\s"',]+"""
        pattern += f"({value}){re.escape(after)}"
    found = re.fullmatch(pattern, given, re.DOTALL)
    return list(found.groups()) if found else None


def _pin(value: str, digest: Digest) -> str:
    return f"{DUMMY}-{digest(value)[-10:]}"
