"""A job's past runs, from Qwen Code's chat files. Nothing in them tells a headless run from another."""

import os
import re
from collections.abc import Iterator
from typing import Any

from guard.harnesses.documents import dig, names
from guard.harnesses.history import History, PastCall, PastRun, Vocabulary, listed, text_of
from guard.harnesses.history_files import json_lines, newest
from guard.harnesses.policy import Policy
from guard.harnesses.qwen_code.layers import read_layers, user_folder
from guard.harnesses.qwen_code.tools import mcp_name
from guard.harnesses.tools import Verb
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

_TOOLS = {
    "read_file": (Verb.READ, "file_path"),
    "grep_search": (Verb.SEARCH, "path"),
    "write_file": (Verb.WRITE, "file_path"),
    "edit": (Verb.EDIT, "file_path"),
    "run_shell_command": (Verb.SHELL, "command"),
    "web_fetch": (Verb.FETCH, "url"),
    "web_search": (Verb.WEB_SEARCH, ""),
    "agent": (Verb.DELEGATE, ""),
}


def read_history(job: Job, policy: Policy) -> History:
    history = History(f"{user_folder(read_layers(job, JobFiles()))}/projects")
    words, workdir = Vocabulary(_TOOLS, policy.surface.servers, mcp_name), os.path.realpath(policy.workdir)

    def runs() -> Iterator[PastRun]:
        for path in newest(history.place, f"{re.sub('[^A-Za-z0-9]', '-', workdir)}/chats/*.jsonl"):
            lines = list(json_lines(path, history.unread))
            said = (text_of(dig(line, "message", "parts")) for line in lines if line.get("type") == "user")
            if lines and lines[0].get("cwd") == workdir:
                yield PastRun(next(said, ""), list(_calls(lines, words)))

    history.runs = runs()
    return history


def _calls(lines: list[dict[str, Any]], words: Vocabulary) -> Iterator[PastCall]:
    parts = [part for line in lines for part in listed(dig(line, "message", "parts"))]
    ends = {
        str(dig(part, "functionResponse", "id")): dig(part, "functionResponse", "response") for part in parts
    }
    for call in filter(None, (dig(part, "functionCall") for part in parts)):
        end = ends.get(str(dig(call, "id")))
        answer = "\n".join(names([dig(end, "output"), dig(end, "error")]))
        failed = not end or bool(dig(end, "error") or re.search(r"Exit Code: [1-9]", answer))
        yield from words.calls(
            dig(call, "name"), dig(call, "args"), failed, answer, dig(call, "args", "directory")
        )
