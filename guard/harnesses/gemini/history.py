"""A job's past runs, from Gemini CLI's chat files. Nothing in them tells a headless run from another."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from typing import Any

from guard.errors import InputError
from guard.harnesses.coding.arguments import values
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import dig, names
from guard.harnesses.gemini.layers import policy_rules, read_layers, settings, user_folder
from guard.harnesses.history import (
    Granted,
    History,
    PastCall,
    PastRun,
    Vocabulary,
    listed,
    shortened,
    text_of,
)
from guard.harnesses.history_files import json_lines, loaded, newest
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Verb
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.reading import read_bytes

_TOOLS = {
    "read_file": (Verb.READ, "file_path"),
    "grep_search": (Verb.SEARCH, "dir_path"),
    "write_file": (Verb.WRITE, "file_path"),
    "replace": (Verb.EDIT, "file_path"),
    "run_shell_command": (Verb.SHELL, "command"),
    "web_fetch": (Verb.FETCH, "prompt"),
    "google_web_search": (Verb.WEB_SEARCH, ""),
    "invoke_agent": (Verb.DELEGATE, ""),
}


def read_history(job: Job, policy: Policy) -> History:
    layers = read_layers(job, JobFiles())
    history = History(f"{user_folder(layers)}/tmp", granted=_granted(layers))
    words, projects = Vocabulary(_TOOLS, policy.surface.servers, _mcp_name), None
    remote = [each.name for each in policy.surface.remote_agents]
    with contextlib.suppress(InputError):
        projects = loaded(read_bytes(f"{user_folder(layers)}/projects.json"))
    project = "".join(names(dig(projects, "projects", os.path.realpath(policy.workdir)))[:1])

    def runs() -> Iterator[PastRun]:
        for path in newest(history.place, f"{glob.escape(os.path.basename(project))}/chats/session-*.jsonl"):
            lines = list(json_lines(path, history.unread))
            session = os.path.basename(str(lines[0].get("sessionId"))) if lines else ""
            said = (text_of(line.get("content")) for line in lines if line.get("type") == "user")
            prompt = next((text for text in said if not text.startswith("<session_context>")), "")
            for agent in newest(os.path.dirname(path), f"{glob.escape(session)}/*.jsonl") if session else []:
                lines += json_lines(agent, history.unread)
            yield PastRun(prompt, list(_calls(lines, words, remote)))

    history.runs = runs() if project else ()
    return history


def _mcp_name(server: str, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.:-]", "_", f"mcp_{server}_{tool}")


def _calls(lines: list[dict[str, Any]], words: Vocabulary, remote: list[str]) -> Iterator[PastCall]:
    """A call is written again when it ends. One that a rewind took out of the chat still took place."""
    last = {str(dig(call, "id")): call for line in lines for call in listed(line.get("toolCalls"))}
    for call in last.values():
        responses = (dig(part, "functionResponse", "response") for part in listed(dig(call, "result")))
        answer = "\n".join(
            text for each in responses for key in ("output", "error") for text in names(dig(each, key))
        )
        failed = dig(call, "status") != "success" or bool(re.search(r"Exit Code: [1-9]", answer))
        if dig(call, "name") == "invoke_agent" and (agent := dig(call, "args", "agent_name")) in remote:
            yield PastCall(Verb.ASK, agent, failed, shortened(answer))
            continue
        yield from words.calls(
            dig(call, "name"), dig(call, "args"), failed, answer, dig(call, "args", "dir_path")
        )


def _granted(layers: Layers) -> list[Granted]:
    allowed = [
        *names(dig(settings(layers), "tools", "allowed")),
        *values(layers.args, "--allowed-tools", many=True),
    ]
    for rule in policy_rules(layers):
        narrow = any(dig(rule, key) for key in ("commandPrefix", "commandRegex", "argsPattern"))
        allowed += names(dig(rule, "toolName")) if dig(rule, "decision") == "allow" and not narrow else []
    return [Granted(tool, _TOOLS[tool][:1]) for tool in dict.fromkeys(allowed) if tool in _TOOLS]
