#!/usr/bin/python3 -I
"""Written by `guard suggest`. `relay COMMAND...` runs COMMAND, and meanwhile uses your login for it.

The job's git talks to a private copy of each remote in relay.json, as it would to any server. The copy is fetched
before each request, and takes a push only once the real remote has. No address, setting or hook comes from the job.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import select
import shlex
import subprocess
import sys
import time
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
PIPES = f"{HERE}/bin/pipes"
SERVICES = ("upload-pack", "receive-pack")
PULL_REQUEST = ("title", "body", "base", "head", "draft", "label", "assignee", "reviewer", "milestone")
MOST_SECONDS = 900
PASS_ON = """#!/bin/sh
case $1 in refs/heads/* | refs/tags/*) ;; *) echo "Only branches and tags are passed on."; exit 1 ;; esac
case $3 in *[!0]*) ;; *) echo "A deletion is not passed on."; exit 1 ;; esac
exec {push} "{force}$3:$1"
"""


class Relay:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.env = {
            name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")
        }
        # Ssh starts a proxy command with $SHELL, which may be the job's confined one.
        self.env.update(GIT_TERMINAL_PROMPT="0", SHELL="/bin/sh")

    def serve(self, parent: int) -> None:
        """Until the command has ended. Where several run at once, one relay serves them all."""
        with open(f"{HERE}/lock", "a") as lock:
            while os.getppid() == parent:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    time.sleep(0.05)
                else:
                    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
                        self.take_request(parent)

    def take_request(self, parent: int) -> None:
        with open(os.open(f"{PIPES}/ask", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as ask:
            while not select.select([ask], [], [], 0.05)[0]:
                if os.getppid() != parent:
                    return
            os.set_blocking(ask.fileno(), True)
            request = json.loads(ask.readline(1024 * 1024))
            with open(os.open(f"{PIPES}/answer", os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as answer:
                os.set_blocking(answer.fileno(), True)
                answer.write(b"\n")
                status, said, service = self.prepare(request)
                answer.write(json.dumps([status, said]).encode() + b"\n")
                if service and not status:
                    subprocess.run(
                        service, stdin=ask, stdout=answer, env=self.env, timeout=MOST_SECONDS, check=False
                    )
                # The next request may come as soon as the answer has ended.
                ask.close()

    def prepare(self, request: Any) -> tuple[int, str, list[str]]:
        """The status and the words for the job, and the service that it is then joined to."""
        remotes = self.settings["remotes"]
        try:
            name, action, options = request
            remote = remotes[name]
            if action == "pull-request" and remote["gh"]:
                return (*self.run([remote["gh"], "pr", "create", *self.pull_request(remote, options)]), [])
            service = SERVICES[SERVICES[: 1 + remote["push"]].index(action)]
        except (LookupError, TypeError, ValueError):
            return 1, "The relay does not pass that on.\n", []
        copy, git = f"{HERE}/copies/{name}", [self.settings["git"], *remote["settings"]]
        git += ["-c", f"core.hooksPath={copy}/hooks", "-c", "gc.autoDetach=false"]
        self.run([*git, "init", "--quiet", "--bare", "--template=", copy])
        os.makedirs(f"{copy}/hooks", exist_ok=True)
        push = shlex.join([*git, "push", "--quiet", "--no-follow-tags", "--", remote["address"]])
        with open(os.open(f"{copy}/hooks/update", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o700), "w") as hook:
            hook.write(PASS_ON.format(push=push, force="+" * remote["force"]))
        wanted = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        fetch = [*git, f"--git-dir={copy}", "fetch", "--quiet", "--prune", "--", remote["address"], *wanted]
        status, said = self.run(fetch)
        if not status and self.run([*git, f"--git-dir={copy}", "rev-parse", "--verify", "HEAD"])[0]:
            listed = self.run([*git, "ls-remote", "--symref", "--", remote["address"], "HEAD"])[1]
            for default in re.findall(r"ref: (refs/heads/\S+)", listed):
                self.run([*git, f"--git-dir={copy}", "symbolic-ref", "HEAD", default])
        return status, said, [*git, service, copy]

    def pull_request(self, source: dict[str, Any], options: list[tuple[str, str]]) -> list[str]:
        """The flags for gh. The option `repo` must name one of the remotes, which need not be the one pushed to."""
        (named,) = (value for key, value in options if key == "repo")
        remotes = self.settings["remotes"]
        matching = [each for each in remotes.values() if repository(each["address"]) == repository(named)]
        target = remotes.get(named) or matching[0]
        owner = "" if target == source else f"{repository(source['address'])[0]}:"
        flags = [f"--repo={target['address']}"]
        for key, value in options:
            if key not in ("repo", *PULL_REQUEST):
                raise ValueError(key)
            start = owner if key == "head" and ":" not in value else ""
            flags += [f"--{key}={start}{value}"] * (key != "repo")
        return flags

    def run(self, argv: list[str]) -> tuple[int, str]:
        pipes: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        done = subprocess.run(argv, env=self.env, timeout=MOST_SECONDS, check=False, **pipes)
        return done.returncode, done.stdout.decode(errors="replace")


def repository(address: str) -> list[str]:
    """Its owner and its name."""
    return re.split("[:/]", re.sub(r"(\.git)?/?$", "", address.lower()))[-2:]


def main(command: list[str]) -> None:
    with open(f"{HERE}/relay.json", encoding="utf-8") as file:
        settings = json.load(file)
    os.makedirs(PIPES, exist_ok=True)
    for name in ("ask", "answer"):
        with contextlib.suppress(FileExistsError):
            os.mkfifo(f"{PIPES}/{name}", 0o600)
    parent = os.getpid()
    if not os.fork():
        os.chdir(HERE)
        os.umask(0o077)
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        os.closerange(3, 256)
        Relay(settings).serve(parent)
        os._exit(0)
    # The job's `git` and `gh` go right before its own PATH.
    path = os.environ.get("PATH", os.defpath).split(":")
    path.insert(path.index(settings["before"]) if settings["before"] in path else 0, f"{HERE}/bin")
    os.execvpe(command[0], command, {**os.environ, "PATH": ":".join(path)})


if __name__ == "__main__":
    main(sys.argv[1:])
