"""Keep the lines of the job's real files out of the words that a receipt keeps of a run."""

import re
from collections.abc import Callable, Iterable
from functools import cache

_SHORTEST = 12
_KEPT = 4000
"""A receipt keeps far less of any answer."""
_LINE_END = re.compile(r"(\r?\n|\\+n)")
_LEADS = re.compile(r"^|[:|\t→>\"] ?")
"""What a tool may put between a file's name or a line's number and the line."""
_LEFT_OUT = "(a line of the job's files)"


def without_quotations(files: Iterable[bytes]) -> Callable[[str], str]:
    """A hook may print a file, and a harness may add one such as AGENTS.md to any answer."""

    @cache
    def lines() -> set[int]:
        texts = (data.decode(errors="replace") for data in files if b"\0" not in data)
        return {
            hash(line) for text in texts for line in map(_bare, text.splitlines()) if len(line) >= _SHORTEST
        }

    def shown(line: str) -> str:
        starts = (found.end() for found in _LEADS.finditer(line[:300]))
        return next((line[:at] + _LEFT_OUT for at in starts if hash(_bare(line[at:])) in lines()), line)

    @cache
    def hidden(text: str) -> str:
        return "".join(map(shown, _LINE_END.split(text))) if lines() else text

    return lambda text: hidden(text[:_KEPT])


def _bare(line: str) -> str:
    """An answer may be JSON, with its quotes escaped."""
    return line.replace("\\", "").strip(' \t"},')
