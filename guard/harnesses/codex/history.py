"""A job's past runs, from Codex's rollout files."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from guard.harnesses.codex.layers import codex_home, merged, read_layers
from guard.harnesses.coding.arguments import values
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import dig, names, table
from guard.harnesses.history import Granted, History, PastCall, PastRun, Vocabulary, shortened, text_of
from guard.harnesses.history_files import json_lines, loaded, newest
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Verb
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

_TOOLS = {
    "exec_command": (Verb.SHELL, "cmd"),
    "shell_command": (Verb.SHELL, "command"),
    "apply_patch": (Verb.EDIT, "input"),
    "view_image": (Verb.READ, "path"),
    "spawn_agent": (Verb.DELEGATE, ""),
}
_SCRIPTED = re.compile(r'\bcmd"?\s*:\s*("(?:[^"\\]|\\.)*")')
_FILES = ("sessions/*/*/*/rollout-*.jsonl*", "archived_sessions/rollout-*.jsonl*")
_SUCCEEDED = re.compile(
    r"exited with code 0\b|Exit code: 0\b|\"exit_code\": ?0\b|^Success|running with session", re.M
)


def read_history(job: Job, policy: Policy) -> History:
    layers, workdir = read_layers(job, JobFiles()), os.path.realpath(policy.workdir)
    history = History(f"{codex_home(layers)}/sessions", granted=list(_granted(layers)))
    words = Vocabulary(_TOOLS, policy.surface.servers, _mcp_name)

    def runs() -> Iterator[PastRun]:
        heads = {
            path: table(next(json_lines(path, history.unread), {}), "payload")
            for path in newest(codex_home(layers), *_FILES)
        }
        for path, head in heads.items():
            if head.get("source") == "exec" and str(head.get("cwd")) in (workdir, policy.workdir):
                own, *agents = (
                    _run(json_lines(each, history.unread), words) for each in _family(path, heads)
                )
                yield PastRun(own.prompt, [call for run in (own, *agents) for call in run.calls])

    history.runs = runs()
    return history


def _mcp_name(server: str, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", f"mcp__{server}__{tool}")


def _family(path: str, heads: dict[str, dict[Any, Any]]) -> list[str]:
    """A run's file, and those of its sub-agents."""
    found = [path]
    for parent in found:
        found += [
            other
            for other, head in heads.items()
            if dig(head, "source", "subagent", "thread_spawn", "parent_thread_id")
            == heads[parent].get("id", "")
            and other not in found
        ]
    return found


def _run(lines: Iterator[dict[str, Any]], words: Vocabulary) -> PastRun:
    """An item says what really ran, even inside the `exec` tool. A call with none was refused, or is of 0.116.0."""
    prompt, asked, done = "", {}, dict[str, list[PastCall]]()
    for payload in (table(line, "payload") for line in lines):
        kind, number, item = payload.get("type"), str(payload.get("call_id")), table(payload, "item")
        if kind == "user_message" or item.get("type") == "UserMessage":
            prompt = prompt or text_of(payload.get("message") or item.get("content"))
        elif kind == "item_completed" and (calls := _of_item(item)):
            done[str(item.get("id"))] = calls
        elif kind == "web_search_call":
            done[f"search {len(done)}"] = [PastCall(Verb.WEB_SEARCH, "")]
        elif kind in ("function_call", "custom_tool_call"):
            asked[number] = payload, len(done)
        elif number in asked and number not in done and str(kind).endswith("_output"):
            (call, before), answer = asked.pop(number), text_of(payload.get("output"))
            if call.get("name") == "exec" and len(done) == before:
                # 0.177.3 writes no item for a command that its sandbox stopped.
                commands = map(loaded, _SCRIPTED.findall(str(call.get("input"))))
                done[number] = [
                    PastCall(Verb.SHELL, each, True, shortened(answer)) for each in names(list(commands))
                ]
                continue
            space, tool = str(call.get("namespace")), str(call.get("name"))
            tool = f"{space.rstrip('_')}__{tool}" if space.startswith("mcp__") else tool
            arguments = loaded(call.get("arguments")) or call
            failed = tool in ("exec_command", "shell_command", "apply_patch") and not _SUCCEEDED.search(
                answer
            )
            done[number] = list(words.calls(tool, arguments, failed, answer, dig(arguments, "workdir")))
    return PastRun(prompt, [call for calls in done.values() for call in calls])


def _of_item(item: dict[Any, Any]) -> list[PastCall]:
    kind, failed = item.get("type"), item.get("status") != "completed"
    if kind == "CommandExecution":
        argv, cwd = names(item.get("command")), unquote(str(item.get("cwd") or "").removeprefix("file://"))
        text = argv[2] if len(argv) == 3 and argv[1] in ("-c", "-lc") else shlex.join(argv)
        answer = (
            "approval request failed" if item.get("status") == "declined" else item.get("aggregated_output")
        )
        return [PastCall(Verb.SHELL, text, failed, shortened(answer), cwd)]
    if kind == "FileChange":
        return [PastCall(Verb.EDIT, path, failed) for path in table(item, "changes")]
    if kind == "McpToolCall":
        return [PastCall(Verb.MCP, f"{item.get('server')}/{item.get('tool')}", failed)]
    return []


def _granted(layers: Layers) -> Iterator[Granted]:
    config = merged(layers)
    profile = table(config, "permissions", str(config.get("default_permissions")))
    legacy = {} if profile else table(config, "sandbox_workspace_write")
    roots = [*names(legacy.get("writable_roots")), *values(layers.args, "--add-dir")]
    roots += [path for path, access in table(profile, "filesystem").items() if access == "write"]
    for root in (root for root in roots if not root.startswith(":") and not root.endswith("/.git")):
        yield Granted(f"writing in {root}", (Verb.WRITE, Verb.EDIT), layers.path(root))
    if legacy.get("network_access") or dig(profile, "network", "enabled"):
        yield Granted("the sandbox's network access", (Verb.FETCH,))
    if config.get("web_search") == "live" or "--search" in layers.args:
        yield Granted("live web search", (Verb.WEB_SEARCH,))
