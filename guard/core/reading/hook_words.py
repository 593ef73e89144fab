"""Whether a message is a hook's own. What its interpreter prints in a crash is not, whatever the exit code."""

import functools
import re

_COMMENT = re.compile(r"(?m)^\s*(#|//).*")
# Quotes, line ends, and the places where a script fills something in.
_BETWEEN_PHRASES = re.compile(
    r"""["'`\n]|\\[nrt"']|\$\{[^}]*\}|\$\(?\w+|\{(?!\s)[^{}"']*\}|%s|1?>&2|\becho\s|(?m:^\s*\w+: )"""
)


def is_its_own(message: str, hook_code: str) -> bool:
    """Its first line starts with a whole phrase of the hook's code, or holds one of three words or more."""
    line = re.split(r"\n|\\n", message.lstrip(": "), maxsplit=1)[0]
    # Codex 0.177.3 drops the full stop that ends a hook's message.
    return f"{line}." in _phrases(hook_code) or any(
        line.startswith(phrase) or (phrase.count(" ") > 1 and phrase in line)
        for phrase in _phrases(hook_code)
    )


@functools.lru_cache(maxsize=4)
def _phrases(code: str) -> frozenset[str]:
    """A single word counts only if it ends as a sentence or a label does. Otherwise it may be a program's name."""
    pieces = (piece.strip() for piece in _BETWEEN_PHRASES.split(_COMMENT.sub("", code)))
    worded = (piece for piece in pieces if re.search(r"[^\W\d_]{2}", piece))
    return frozenset(
        each for each in worded if " " in each or each.endswith((".", ":", "!")) or not each.isascii()
    )
