"""Propose a job's needs from its prompt and its policy.

A need moves the boundary, and a prompt is only prose. So this proposes little: nothing hidden, nothing
that a sentence forbids, and never a whole home or every host.
"""

import contextlib
import os
import re

from guard.config.file import Job
from guard.config.needs import parse_need
from guard.config.paths import expand, tilde, within
from guard.config.secrets import Scrubber
from guard.harnesses.scheduler import Means

_SENTENCE = re.compile(r"[.!?;]\s+|[\n\u3002\uff01\uff1b\uff1f]")
_FORBIDS = re.compile(r"(?i)\b(never|not|don['\u2019]t|avoid|without|except)\b|不要|不得|禁止|请勿")
_WRITES = re.compile(r"(?i)\b(write|save|update|append|edit|store|create|fix)\b|写|保存|更新")
_READS = re.compile(r"(?i)\b(read|from|summari[sz]e|scan|review|check)\b|读")
_PATH = re.compile(r"(?<![A-Za-z0-9_:/.~])~?/[^\s'\"`,;:()<>\u3000-\u303f\uff00-\uffef]+")
_HOST = re.compile(r"https?://(?:[^\s/@]*@)?([A-Za-z0-9.-]+)")
_PROGRAMS = ("python3", "python", "node", "git", "make", "npm", "pytest", "curl")


def propose(prompt: str, means: Means, job: Job) -> dict[str, str]:
    """Each need, with what suggested it."""
    found: dict[str, str] = {}

    def add(kind: str, value: str, why: str) -> None:
        with contextlib.suppress(ValueError):
            if Scrubber().text(value) == value:
                found.setdefault(parse_need(f"{kind}:{value}", means.home, "/").spelled(means.home), why)

    def add_path(kind: str, path: str, why: str) -> None:
        rooted = not means.write_roots or any(within(path, root) for root in means.write_roots)
        if means.files and not within(means.home, path):
            add("write" if kind == "write" and means.writes and rooted else "read", path, why)

    add_path("write", means.workdir, "its workdir")
    for sentence in (each for each in _SENTENCE.split(prompt) if not _FORBIDS.search(each)):
        for named in _PATH.finditer(sentence):
            path = expand(named[0].rstrip(".!?"), means.home, "/")
            # Outside the home, a slash is as likely a command or a fraction as a path.
            known = within(path, means.home) or (path.count("/") > 1 and os.path.exists(path))
            covered = within(path, means.workdir) and not within(means.home, means.workdir)
            if known and not covered and "/." not in tilde(path, means.home):
                before = _READS.split(sentence[: named.start()])[-1]
                add_path("write" if _WRITES.search(before) else "read", path, "its prompt")
        words = set(re.findall(r"[A-Za-z0-9_-]+", _PATH.sub(" ", sentence)))
        for host in _HOST.findall(sentence) if means.web else []:
            add("fetch", host, "its prompt")
        for program in (each for each in _PROGRAMS if means.shell and job.which(each)):
            # "make" and "node" are also plain words.
            if program in words and (program not in ("make", "node") or f"`{program}" in sentence):
                add("run", program, "its prompt")
        for server in means.servers:
            for tool in (tool for tool in server.tools if tool in words or server.name in words):
                add("mcp", f"{server.name}/{tool}", "its prompt and the server's list of tools")
    return found
