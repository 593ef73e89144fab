"""A job's past runs, from gptme's conversations. A call is text in them, in one of two formats."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from guard.errors import InputError
from guard.harnesses.documents import dig
from guard.harnesses.gptme.tools import mcp_name
from guard.harnesses.history import History, PastCall, PastRun, Vocabulary, text_of
from guard.harnesses.history_files import json_lines, loaded, newest
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Verb
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand
from guard.policy.reading import decode, parse_toml

_TOOLS = {
    "read": (Verb.READ, "path"),
    "save": (Verb.WRITE, "path"),
    "append": (Verb.WRITE, "path"),
    "patch": (Verb.EDIT, "path"),
    "shell": (Verb.SHELL, "command"),
    "ipython": (Verb.CODE, "code"),
}
_NATIVE = re.compile(r"(?m)^@([\w.-]+)\(([\w-]+)\): (\{.*\})$")
_MARKDOWN = re.compile(r"(?ms)^```([\w.-]+) ?([^\n]*)\n(.*?)^```$")
_FAILED = re.compile(
    r"Return code: [1-9]|Blocked by |Command denied|outside configured read root|not available for"
)


def read_history(job: Job, policy: Policy) -> History:
    data = expand(job.table.env.get("XDG_DATA_HOME") or "~/.local/share", job.home, job.home)
    history = History(job.table.env.get("GPTME_LOGS_HOME") or f"{data}/gptme/logs")
    servers = policy.surface.servers
    words = Vocabulary(_TOOLS, servers, lambda server, tool: f"{server}.{tool}")
    spelled = {mcp_name(each.name, tool): f"{each.name}.{tool}" for each in servers for tool in each.tools}

    def runs() -> Iterator[PastRun]:
        for path in newest(history.place, "*/conversation.jsonl"):
            if _workspace(job, os.path.dirname(path)) == os.path.realpath(policy.workdir):
                lines = list(json_lines(path, history.unread))
                said = (text_of(line.get("content")) for line in lines if line.get("role") == "user")
                yield PastRun(next(said, ""), list(_calls(lines, words, spelled)))

    history.runs = runs()
    return history


def _workspace(job: Job, folder: str) -> str:
    with contextlib.suppress(InputError):
        path = f"{folder}/config.toml"
        named = dig(parse_toml(decode(JobFiles().read(path) or b"", path), path), "chat", "workspace")
        return os.path.realpath(expand(str(named), job.home, folder))
    return ""


def _calls(lines: list[dict[str, Any]], words: Vocabulary, spelled: dict[str, str]) -> Iterator[PastCall]:
    answers = {str(line.get("call_id")): text_of(line.get("content")) for line in lines}
    for line, after in zip(lines, [*lines[1:], {}], strict=False):
        text = text_of(line.get("content")) if line.get("role") == "assistant" else ""
        made = [
            (tool, loaded(given), answers.get(number, "")) for tool, number, given in _NATIVE.findall(text)
        ]
        made += [
            (tool, {"path": path, "command": body, "code": body}, text_of(after.get("content")))
            for tool, path, body in _MARKDOWN.findall(text)
        ]
        for tool, given, answer in made:
            yield from words.calls(spelled.get(tool, tool), given, bool(_FAILED.search(answer)), answer)
