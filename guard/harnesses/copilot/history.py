"""A job's past runs, from Copilot CLI's event files. Nothing in them tells a headless run from another."""

import os
import re
from collections.abc import Iterator
from typing import Any

from guard.harnesses.copilot.layers import read_layers, rules, user_folder
from guard.harnesses.copilot.tools import mcp_name
from guard.harnesses.documents import dig, names
from guard.harnesses.history import Granted, History, PastCall, PastRun, Vocabulary, text_of
from guard.harnesses.history_files import json_lines, newest
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Verb
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

_TOOLS = {
    "view": (Verb.READ, "path"),
    "grep": (Verb.SEARCH, "paths"),
    "rg": (Verb.SEARCH, "paths"),
    "create": (Verb.WRITE, "path"),
    "edit": (Verb.EDIT, "path"),
    "apply_patch": (Verb.EDIT, "input"),
    "bash": (Verb.SHELL, "command"),
    "web_fetch": (Verb.FETCH, "url"),
    "web_search": (Verb.WEB_SEARCH, ""),
    "task": (Verb.DELEGATE, ""),
}
_KINDS = {"write": (Verb.WRITE, Verb.EDIT), "shell": (Verb.SHELL,), "url": (Verb.FETCH,)}


def read_history(job: Job, policy: Policy) -> History:
    layers = read_layers(job, JobFiles())
    whole = (kind for kind, value in rules(layers, "--allow-tool") if kind in _KINDS and not value)
    history = History(f"{user_folder(layers)}/session-state", granted=[Granted(k, _KINDS[k]) for k in whole])
    words = Vocabulary(_TOOLS, policy.surface.servers, mcp_name)

    def runs() -> Iterator[PastRun]:
        for path in newest(history.place, "*/events.jsonl"):
            lines = json_lines(path, history.unread)
            if dig(next(lines, None), "data", "context", "cwd") in (
                policy.workdir,
                os.path.realpath(policy.workdir),
            ):
                events = list(lines)
                prompts = (text_of(dig(each, "content")) for each in _of_type(events, "user.message"))
                yield PastRun(next(prompts, ""), list(_calls(events, words)))

    history.runs = runs()
    return history


def _of_type(events: list[dict[str, Any]], kind: str) -> list[Any]:
    return [each.get("data") for each in events if each.get("type") == kind]


def _calls(events: list[dict[str, Any]], words: Vocabulary) -> Iterator[PastCall]:
    ends = {str(dig(each, "toolCallId")): each for each in _of_type(events, "tool.execution_complete")}
    for start in _of_type(events, "tool.execution_start"):
        end, given = ends.get(str(dig(start, "toolCallId"))), dig(start, "arguments")
        answer = "\n".join(names([dig(end, "result", "content"), dig(end, "error", "message")]))
        failed = not dig(end, "success") or bool(re.search(r"with exit code [1-9]", answer))
        yield from words.calls(
            dig(start, "toolName"), {"input": given} if isinstance(given, str) else given, failed, answer
        )
