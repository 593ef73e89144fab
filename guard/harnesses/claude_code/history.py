"""A job's past runs, from Claude Code's transcripts."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from guard.harnesses.claude_code.layers import config_folder, read_layers, rule_paths, rules
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import dig
from guard.harnesses.history import Granted, History, PastCall, PastRun, Vocabulary, listed, text_of
from guard.harnesses.history_files import json_lines, newest
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Verb
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

_TOOLS = {
    "Read": (Verb.READ, "file_path"),
    "Grep": (Verb.SEARCH, "path"),
    "Write": (Verb.WRITE, "file_path"),
    "Edit": (Verb.EDIT, "file_path"),
    "NotebookEdit": (Verb.EDIT, "notebook_path"),
    "Bash": (Verb.SHELL, "command"),
    "Monitor": (Verb.SHELL, "command"),
    "WebFetch": (Verb.FETCH, "url"),
    "WebSearch": (Verb.WEB_SEARCH, ""),
    "Agent": (Verb.DELEGATE, ""),
    "CronCreate": (Verb.SCHEDULE, ""),
}
_LONGEST_SLUG = 200
"""A longer folder name is cut there, and ends in a hash."""


def read_history(job: Job, policy: Policy) -> History:
    layers, workdir = read_layers(job, JobFiles()), os.path.realpath(policy.workdir)
    history = History(f"{config_folder(layers)}/projects", granted=list(_granted(layers)))
    words = Vocabulary(_TOOLS, policy.surface.servers, _mcp_name)

    def runs() -> Iterator[PastRun]:
        for path in newest(history.place, f"{_folder_of(workdir)}/*.jsonl"):
            lines = json_lines(path, history.unread)
            first = next((line for line in lines if line.get("type") == "user"), {})
            if first.get("cwd") == workdir and str(first.get("entrypoint")).startswith("sdk-"):
                agents = newest(path.removesuffix(".jsonl"), "subagents/*.jsonl")
                parts = [lines, *(json_lines(each, history.unread) for each in agents)]
                calls = itertools.chain.from_iterable(_calls(part, words) for part in parts)
                yield PastRun(text_of(dig(first, "message", "content")), list(calls))

    history.runs = runs()
    return history


def cut_short(job: Job, since: float) -> str:
    """A skill that runs in a sub-agent, as `/review` does, leaves the exit code 0 when its provider fails."""
    layers = read_layers(job, JobFiles())
    folder = _folder_of(os.path.realpath(layers.workdir))
    paths = newest(f"{config_folder(layers)}/projects", f"{folder}/*.jsonl", f"{folder}/*/subagents/*.jsonl")
    recent = itertools.takewhile(lambda path: os.path.getmtime(path) >= since, paths)
    lines = (line for path in recent for line in json_lines(path, []) if line.get("type") == "assistant")
    headless = (line for line in lines if str(line.get("entrypoint")).startswith("sdk-"))
    # An answer that was cut off, and the error that follows it, may have one time.
    ends = ((str(line.get("timestamp")), bool(line.get("isApiErrorMessage"))) for line in headless)
    return "ended at an error from its model's provider" * max(ends, default=("", False))[1]


def _folder_of(workdir: str) -> str:
    """A pattern."""
    slug = re.sub(r"[^A-Za-z0-9]", "-", workdir)
    return slug if len(slug) <= _LONGEST_SLUG else f"{slug[:_LONGEST_SLUG]}*"


def _mcp_name(server: str, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")


def _calls(lines: Iterable[dict[str, Any]], words: Vocabulary) -> Iterator[PastCall]:
    asked = {}
    for line in lines:
        for block in listed(dig(line, "message", "content")):
            if dig(block, "type") == "tool_use":
                asked[str(block.get("id"))] = (block.get("name"), block.get("input"), line.get("cwd"))
            elif call := asked.pop(str(dig(block, "tool_use_id")), None):
                tool, arguments, cwd = call
                yield from words.calls(
                    tool, arguments, bool(block.get("is_error")), block.get("content"), cwd
                )


def _granted(layers: Layers) -> Iterator[Granted]:
    for rule in (rule for rule in rules(layers) if rule.allows and rule.tool in _TOOLS):
        verb, name = _TOOLS[rule.tool][0], f"{rule.tool}({rule.value})" if rule.value else rule.tool
        pairs = ((Verb.WRITE, Verb.EDIT), (Verb.READ, Verb.SEARCH))
        if verbs := next((pair for pair in pairs if verb in pair), None):
            yield Granted(name, verbs, rule_paths(layers, rule)[0] if rule.value else "")
        elif verb is Verb.FETCH or not rule.value:
            yield Granted(name, (verb,), rule.value.removeprefix("domain:"))
