"""Claude Code's instructions, and the files that they import with `@PATH`.

No hook sees an import. Claude Code 2.1.358 applies its `Read` rules to what a project's instructions import, and not
to the user's own. So whoever can write one of those can have the next run read any file.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guard.errors import InputError
from guard.harnesses.documents import dig, table
from guard.harnesses.mentions import mentioned_paths
from guard.policy.declared import Caveat, Unseen
from guard.policy.job_files import JobFiles
from guard.policy.paths import links_under, really_within, tilde, within

_CODE = re.compile(r"(?s)```.*?```|`[^`\n]*`")
_OF_A_PROJECT = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md")
OUTSIDE_IMPORTS = "hasClaudeMdExternalIncludesApproved"
_DEEPEST = 5
"""Claude Code follows no longer chain of imports."""


def user_instructions(job_files: JobFiles, folder: str, home: str) -> list[str]:
    """Each file, there or not, and each link that leads to more of them."""
    rules = f"{folder}/rules"
    found = _with_imports(job_files, [f"{folder}/CLAUDE.md", *_rules(job_files, rules)], home)
    return list(dict.fromkeys([*found, rules, *sorted(links_under(rules))]))


def project_instructions(job_files: JobFiles, workdir: str, home: str) -> list[str]:
    """Those in the workdir that a run starts with, and what they or those above import from it."""
    folders = [workdir, *(str(each) for each in Path(workdir).parents if within(str(each), home))]
    files = [f"{folder}/{name}" for folder in folders for name in _OF_A_PROJECT]
    files += (path for folder in folders for path in _rules(job_files, f"{folder}/.claude/rules"))
    found = _with_imports(job_files, files, home)
    return [path for path in found if really_within(path, [workdir]) and os.path.isfile(path)]


def outside_imports(state: Any, name: str) -> Iterator[Caveat]:
    """`state` has the projects that hold the job's workdir, from the file of that name."""
    if any(dig(project, OUTSIDE_IMPORTS) for project in table(state, "projects").values()):
        fact = "Claude Code lets this project's CLAUDE.md import files from outside it, and no hook sees an import."
        yield Caveat(
            Unseen.PLACE, "outside-imports", fact, f"Set the project's {OUTSIDE_IMPORTS} to false in {name}."
        )


def _rules(job_files: JobFiles, folder: str) -> list[str]:
    return [path for path in job_files.files(folder) if path.endswith(".md")]


def _with_imports(job_files: JobFiles, found: list[str], home: str) -> list[str]:
    newest = found
    for _ in range(_DEEPEST):
        imported = dict.fromkeys(each for path in newest for each in _imports(job_files, path, home))
        newest = [path for path in imported if path not in found]
        found = [*found, *newest]
    return found


def _imports(job_files: JobFiles, path: str, home: str) -> list[str]:
    text = ""
    with contextlib.suppress(InputError):  # It is a folder, or too large for Claude Code as well.
        text = _CODE.sub("", os.fsdecode(job_files.read(path) or b""))
    folders = dict.fromkeys(map(os.path.dirname, (path, os.path.realpath(path))))
    return [
        each for folder in folders for each in mentioned_paths(text, home, folder) if not os.path.isdir(each)
    ]


def unneeded_imports(job_files: JobFiles, folder: str, home: str, given: list[str]) -> Iterator[Caveat]:
    """`given` are the job's own files and folders. Instructions that are linked from elsewhere bring their folder."""
    files = list(filter(os.path.isfile, user_instructions(job_files, folder, home)))
    beside = (os.path.dirname(os.path.realpath(path)) for path in files if within(path, folder))
    own = [top for top in (folder, *beside, *given) if not within(home, top)]
    for name in (
        tilde(path, home) for path in files if not (within(path, folder) or really_within(path, own))
    ):
        fact = f"Your instructions import {name}, which no need names, into the job's prompt."
        fix = f"Take that import out. Or, unless it is protected, add the need read:{name}."
        yield Caveat(Unseen.PLACE, f"import:{name}", fact, fix)
