"""The files that a text names as `@PATH`, for a harness that adds them to the prompt by itself."""

import os
import re
from collections.abc import Iterator

from guard.policy.paths import expand

_MENTION = re.compile(r'(?<![A-Za-z0-9])@(?:"([^"\n]+)"|((?:\\ |\S){1,300}))')
_END = re.compile(r"(?<=[\w/])(?![A-Za-z0-9/])")


def mentioned_paths(text: str, home: str, folder: str) -> Iterator[str]:
    """Any mark may follow a name. So each is the longest that is there, or else one that could be made as `.md`."""
    for quoted, bare in _MENTION.findall(text):
        word = (quoted or bare).replace("\\ ", " ")
        ends = (each.start() for each in _END.finditer(word) if word[each.start() - 1 :][:2] != "/.")
        names = [name for name in (word, *(word[:end] for end in reversed(list(ends)))) if name.isprintable()]
        paths = [expand(name, home, folder) for name in names]
        yield from [*filter(os.path.exists, paths), *(path for path in paths if path.endswith(".md"))][:1]
