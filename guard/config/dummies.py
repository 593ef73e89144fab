"""What a dummy in guard.toml stands for, when the gate compares a launch with it.

A plain dummy stands for any value, so that a credential can rotate. `guard init` also hides words that it only
suspects, and such a word may be policy. Its dummy is pinned: it ends with a keyed digest, and fits no other word.
"""

import itertools
import re
from collections.abc import Callable

from guard.config.credentials import credential_variable
from guard.config.secrets import DUMMY

Digest = Callable[[str], str]

_DUMMY = re.compile(rf"({DUMMY}(?:-[0-9a-f]{{10}}\b)?)")
_QUOTED = {'"': r'(?:\\.|[^"\\])+', "'": r"[^']+"}
_NAME_BEFORE = re.compile(r"([\w-]+)\W*(?:Bearer )?$")


def unpinned(text: str) -> str:
    return _DUMMY.sub(DUMMY, text)


def pinned(shown: str, real: str, flag: str, digest: Digest) -> str:
    """`shown` is `real` with dummies in it, and `flag` is the argument before it."""
    parts = _DUMMY.split(shown)
    # Where the two cannot be lined up, the gate refuses the launch whatever its dummies are.
    for number, value in enumerate(hidden_values(shown, real) or []):
        name = _NAME_BEFORE.search(f"{flag} {''.join(parts[: 2 * number + 1])}"[-80:])
        if not (name and credential_variable(name[1], value)):
            parts[2 * number + 1] = _pin(value, digest)
    return "".join(parts)


def changed_pins(checked: str, given: str, digest: Digest) -> list[str]:
    """For each pinned dummy that now stands for another word, the dummy that would stand for that one."""
    pairs = zip(_DUMMY.findall(checked), hidden_values(checked, given) or [], strict=False)
    return [_pin(value, digest) for dummy, value in pairs if dummy != DUMMY and dummy != _pin(value, digest)]


def hidden_values(checked: str, given: str) -> list[str] | None:
    """What `given` has in each dummy's place. None if it differs anywhere else."""
    texts = _DUMMY.split(checked)[::2]
    pattern = re.escape(texts[0])
    for before, after in itertools.pairwise(texts):
        quote = before[-1:] if before[-1:] in _QUOTED and after[:1] == before[-1:] else ""
        if len(texts) == 2 and not after and re.fullmatch(r"([\w.-]+=)?", before):
            value = ".*" if before else "(?!-).*"
        else:
            # A rule's wildcard is no secret.
            value = _QUOTED[quote] if quote else r"""(?:Bearer )?(?!:?\*)[^\s"',]+"""
        pattern += f"({value}){re.escape(after)}"
    found = re.fullmatch(pattern, given, re.DOTALL)
    return list(found.groups()) if found else None


def _pin(value: str, digest: Digest) -> str:
    return f"{DUMMY}-{digest(value)[-10:]}"
