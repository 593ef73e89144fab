"""The sandbox covers protected names in the workdir with devices, and `git add -A` fails at the first of them."""

import os
import re
from collections.abc import Iterator
from functools import partial

from guard.harnesses.remedy import Remedy, Trouble
from guard.policy.git import IGNORED
from guard.policy.job_files import JobFiles
from guard.policy.paths import within

COVERED = (
    ".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile", ".ripgreprc", ".vscode",
    ".zprofile", ".zshrc",
)  # fmt: skip
"""Claude Code 2.1.358 covers these where they are missing, and a dozen names in `.claude`."""
_HEADING = "# Claude Code's sandbox puts something in place of these. Git adds one only with --force."


def ignored_placeholders(trouble: Trouble) -> Iterator[Remedy]:
    workdir = trouble.policy.workdir
    covered = [*(f"{workdir}/{name}" for name in COVERED), *trouble.writable]
    missing = [f"{workdir}/.claude", *(path for path in covered if not os.path.lexists(path))]
    for git in trouble.repositories if any(need.git for need in trouble.needs) else ():
        top = os.path.dirname(git)
        paths = (
            path for path in (*missing, *trouble.readable) if within(path, top) and not within(path, git)
        )
        lines = [
            re.sub(r"[][*? \\]", r"\\\g<0>", path.removeprefix(top)) for path in paths if path.isprintable()
        ]
        yield Remedy(
            "git told to pass over what the sandbox covers", partial(_with_lines, f"{git}/{IGNORED}", lines)
        )


def _with_lines(path: str, lines: list[str], job_files: JobFiles) -> dict[str, bytes]:
    before = job_files.read(path) or b""
    new = [
        line
        for line in map(os.fsencode, dict.fromkeys([_HEADING, *lines]))
        if line not in before.splitlines()
    ]
    start = before + b"\n" * (bool(before) and not before.endswith(b"\n"))
    return {path: start + b"".join(line + b"\n" for line in new)} if lines and new else {}
