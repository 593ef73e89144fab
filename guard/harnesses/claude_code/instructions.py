"""The user's own instructions, and the files that they import with `@PATH`.

Claude Code 2.1.358 applies its `Read` rules to what a project's instructions import, and not to these. So whoever can
write one of them can have the next run read any file.
"""

import contextlib
import os
import re

from guard.errors import InputError
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand, links_under

_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s#])+)")
_CODE = re.compile(r"(?s)```.*?```|`[^`\n]*`")
_DEEPEST = 5
"""Claude Code follows no longer chain of imports."""


def user_instructions(job_files: JobFiles, folder: str, home: str) -> list[str]:
    """Each file, there or not, and each link that leads to more of them."""
    rules = f"{folder}/rules"
    found = [f"{folder}/CLAUDE.md", *(path for path in job_files.files(rules) if path.endswith(".md"))]
    newest = found
    for _ in range(_DEEPEST):
        imported = dict.fromkeys(each for path in newest for each in _imports(job_files, path, home))
        newest = [path for path in imported if path not in found]
        found = [*found, *newest]
    return list(dict.fromkeys([*found, rules, *sorted(links_under(rules))]))


def _imports(job_files: JobFiles, path: str, home: str) -> list[str]:
    text = ""
    with contextlib.suppress(InputError):  # It is a folder, or too large for Claude Code as well.
        text = _CODE.sub("", os.fsdecode(job_files.read(path) or b""))
    names = [name.replace("\\ ", " ") for name in _IMPORT.findall(text) if name.isprintable()]
    folders = dict.fromkeys(map(os.path.dirname, (path, os.path.realpath(path))))
    paths = ((name, expand(name, home, folder)) for name in names for folder in folders)
    # Prose has other words that start with @, such as a package's name.
    return [path for name, path in paths if os.path.isfile(path) or name.endswith(".md")]
