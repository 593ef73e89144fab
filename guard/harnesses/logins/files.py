"""The relay's folder: what `suggest` writes there, and how a check knows it again."""

import json
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from guard.policy.job_files import JobFiles

FOLDER = ".guard-logins"
"""In the job's home, with a folder for each job. A sandbox shows only its `bin`, and that read-only."""
THROUGH_RELAY = '[ "$GUARD_RELAYED" ] || GUARD_RELAYED=1 exec @@ "$0" "$@"'
"""A line for a confined shell."""
_SCRIPTS = {"relay": "relay.py", "bin/git-remote-login": "client.py"}
_NAMES = (*_SCRIPTS, "relay.json", "bin/git", "bin/gh")
_GIT = """#!/bin/sh
# Written by `guard suggest`: this git reaches the job's remotes through the relay.
exec {} "$@"
"""
_GH = """#!/bin/sh
# Written by `guard suggest`: this gh opens a pull request through the relay.
[ "$1 $2" != "pr create" ] || exec "${{0%/*}}/git-remote-login" "$@"
exec {} "$@"
"""


@dataclass(frozen=True)
class Remote:
    address: str
    settings: list[str]
    """Words for git, with what the repository's own settings say of reaching it."""
    push: bool
    force: bool
    gh: str
    """The program that may open a pull request there, or nothing."""


def relay_files(folder: str, git: str, before: str, remotes: list[Remote]) -> dict[str, bytes]:
    """`before` is the first folder of the job's PATH."""
    named = {f"remote-{number}.git": each for number, each in enumerate(remotes)}
    settings = {"git": git, "before": before, "remotes": {name: vars(each) for name, each in named.items()}}
    rewritten = [
        word for name, each in named.items() for word in ("-c", f"url.login::{name}.insteadOf={each.address}")
    ]
    texts = {
        "relay.json": json.dumps(settings, indent=2) + "\n",
        "bin/git": _GIT.format(shlex.join([git, *rewritten])),
    }
    if gh := next((each.gh for each in remotes if each.gh), ""):
        texts["bin/gh"] = _GH.format(shlex.quote(gh))
    files = {name: text.encode() for name, text in texts.items()} | {n: _source(n) for n in _SCRIPTS}
    return {f"{folder}/{name}": data for name, data in files.items()}


def is_relay(program: str) -> bool:
    return bool(re.search(rf"/{re.escape(FOLDER)}/[^/]+/relay$", program))


def relays_in(script: bytes) -> list[str]:
    """Those through which a confined shell starts itself again."""
    lines = re.findall("(.+)".join(map(re.escape, THROUGH_RELAY.split("@@"))), os.fsdecode(script))
    return [word for line in lines for word in shlex.split(line)]


def read_relay(job_files: JobFiles, program: str) -> dict[str, bytes]:
    paths = (f"{os.path.dirname(program)}/{name}" for name in _NAMES)
    return {path: data for path in paths if (data := job_files.read(path)) is not None}


def is_unchanged(files: dict[str, bytes], program: str) -> bool:
    return all(files.get(f"{os.path.dirname(program)}/{name}") == _source(name) for name in _SCRIPTS)


def _source(name: str) -> bytes:
    return Path(__file__).with_name(_SCRIPTS[name]).read_bytes()
