#!/usr/bin/python3 -I
"""Written by `guard suggest`. It runs inside the job's sandbox, and hands a request to the relay outside.

As `git-remote-login` it joins git to a remote. As `gh` it asks for a pull request. It never sees a login.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import json
import os
import subprocess
import sys
import threading
import time

HERE = os.path.dirname(os.path.abspath(__file__))
TICKS, TICK = 500, 0.02
OPTIONS = {
    "title": "t",
    "body": "b",
    "base": "B",
    "head": "H",
    "label": "l",
    "assignee": "a",
    "reviewer": "r",
    "milestone": "m",
}


def request(remote: str, action: str, options: list[tuple[str, str]]) -> tuple[int, str, int, int]:
    """The relay's status and words, and the two pipes that then lead to it."""
    fcntl.flock(os.open(os.path.join(HERE, "git-remote-login"), os.O_RDONLY), fcntl.LOCK_EX)
    ask, answer = -1, os.open(f"{HERE}/pipes/answer", os.O_RDONLY | os.O_NONBLOCK)
    unsent = json.dumps([remote, action, options]).encode() + b"\n"
    for _ in range(TICKS):
        with contextlib.suppress(OSError):
            if ask < 0:
                ask = os.open(f"{HERE}/pipes/ask", os.O_WRONLY | os.O_NONBLOCK)
                os.set_blocking(ask, True)
            # The relay of an earlier command may end between the opening and the writing.
            unsent = unsent[os.write(ask, unsent) :]
            if os.read(answer, 1):
                os.set_blocking(answer, True)
                status, said = json.loads(line_from(answer) or '[1, "The relay gave no answer."]')
                return status, said, ask, answer
        time.sleep(TICK)
    sys.exit(f"The relay is not running. Start the job through {os.path.dirname(HERE)}/relay.")


def line_from(pipe: int) -> bytes:
    with open(pipe, "rb", buffering=0, closefd=False) as file:
        return file.readline()


def carry(source: int, target: int) -> None:
    with contextlib.suppress(OSError), open(target, "wb") as file:
        while data := os.read(source, 65536):
            file.write(data)
            file.flush()


def as_remote_helper(remote: str) -> None:
    line_from(0)
    os.write(1, b"connect\n\n")
    service = line_from(0).decode().strip().partition(" git-")[2]
    status, said, ask, answer = request(remote, service, [])
    if status:
        sys.exit(said)
    os.write(1, b"\n")
    threading.Thread(target=carry, args=(0, ask), daemon=True).start()
    carry(answer, 1)


def git(*words: str) -> str:
    argv = [f"{HERE}/git", *words]
    return subprocess.run(argv, capture_output=True, encoding="utf-8", check=False).stdout.strip()


def default_target() -> str:
    """As gh chooses it: the remote that `gh repo set-default` marked, or else the one named upstream."""
    key, _, marked = (
        git("config", "--get-regexp", r"^remote\..*\.gh-resolved$").partition("\n")[0].partition(" ")
    )
    if marked not in ("", "base"):
        return marked
    return git("remote", "get-url", key[len("remote.") : -len(".gh-resolved")] or "upstream").removeprefix(
        "login::"
    )


def as_pull_request(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="gh pr create")
    for name, letter in OPTIONS.items():
        parser.add_argument(f"--{name}", f"-{letter}", action="append", default=[])
    parser.add_argument("--body-file", "-F")
    parser.add_argument("--repo", "-R")
    parser.add_argument("--draft", "-d", action="store_true")
    parser.add_argument("--fill", "--fill-first", "--fill-verbose", "-f", action="store_true")
    given = parser.parse_args(words)
    if given.body_file:
        with open(0 if given.body_file == "-" else given.body_file, encoding="utf-8") as file:
            given.body = [file.read()]
    if given.fill:
        given.title = given.title or [git("log", "-1", "--format=%s")]
        given.body = given.body or [git("log", "-1", "--format=%b")]
    given.head = given.head or [git("branch", "--show-current")]
    options = [(name, value) for name in OPTIONS for value in getattr(given, name)]
    remote = git("ls-remote", "--get-url").removeprefix("login::")
    options.append(("repo", given.repo or default_target() or remote))
    status, said, _, _ = request(remote, "pull-request", [*options, *[("draft", "true")] * given.draft])
    print(said, end="")
    sys.exit(status)


if __name__ == "__main__":
    if sys.argv[1:3] == ["pr", "create"]:
        as_pull_request(sys.argv[3:])
    else:
        as_remote_helper(sys.argv[2])
