"""Gemini CLI's narrower policies: a confined shell, and rules that only this job's launch loads."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import tomli_w

from guard.core.evidence import Sink
from guard.harnesses.coding.arguments import values
from guard.harnesses.coding.editing import edited, section
from guard.harnesses.confined_shell import (
    first_on_path,
    folder_for,
    no_host_list,
    shell_fetches_all,
    unconfinable,
)
from guard.harnesses.documents import table
from guard.harnesses.gemini.layers import read_layers, user_folder
from guard.harnesses.remedy import Opening, Remedy, Trouble
from guard.policy.job_files import JobFiles
from guard.text import some

_SHELL, _SEARCH = "run_shell_command", "google_web_search"
# A rule sees a path only as the model spells it. So a file tool that got out gives way to the confined shell.
_TOOLS = (
    ("write_file", "replace"),
    ("read_file", "read_many_files", "grep_search"),
    ("web_fetch",),
    (_SEARCH,),
)


def remedies(trouble: Trouble) -> Iterator[Remedy]:
    job, user = trouble.job, user_folder(read_layers(trouble.job, trouble.job_files))
    folder = folder_for(trouble, user)
    opened = [group for group in _TOOLS if trouble.through(*group)]
    needed = [
        *["web_fetch"] * (bool(trouble.hosts) and not shell_fetches_all(trouble)),
        *[_SEARCH] * trouble.searches,
    ]
    denied = [tool for group in opened for tool in group if tool not in needed]
    if (denied or trouble.through(_SHELL) or trouble.broken) and not unconfinable(trouble, "Gemini CLI"):
        yield first_on_path(trouble, user)
        rules: list[dict[str, Any]] = [
            {"toolName": tool, "decision": "deny", "priority": 900} for tool in denied
        ]
        allowed = [_SHELL, *needed]
        rules += [
            {"toolName": t, "decision": "allow", "priority": 1, "allowRedirection": True} for t in allowed
        ]
        file, args = f"{folder}/policy.toml", job.table.args
        # With this flag, Gemini CLI 0.72.0 no longer loads the user's own rules unless they are named too.
        own = [f"{user}/policies"] * (os.path.isdir(f"{user}/policies") and "--policy" not in args)
        named = file in values(args, "--policy", many=True)
        yield Remedy(
            f"that shell in place of {some(denied, 9)}" if denied else "that shell allowed",
            partial(_with_rules, file, rules),
            launch={}
            if named
            else {"args": [*(w for each in (*own, file) for w in ("--policy", each)), *args]},
        )
    reached = (
        each.target.removeprefix("agent:")
        for each in trouble.at(Sink.SEND)
        if each.target.startswith("agent:")
    )
    if agents := list(reached):
        yield Remedy(
            f"no agent {some(agents, 9)}",
            partial(edited, path=f"{user}/settings.json", change=partial(_without_agents, agents)),
        )
    for server in trouble.servers:
        tools = trouble.needed_tools(server)
        yield Remedy(
            f"only {some(tools, 9)} of {server}" if tools else f"no tool of {server}",
            partial(edited, path=f"{user}/settings.json", change=partial(_tools, server, tools)),
        )


def limit(opening: Opening, trouble: Trouble) -> str:
    if "web_fetch" in opening.tools and opening.sink is Sink.SEND and trouble.hosts:
        return no_host_list("Gemini CLI")
    return (
        ""
        if opening.sink is Sink.MCP or "invoke_agent" in opening.tools
        else unconfinable(trouble, "Gemini CLI")
    )


def settings(sink: Sink, tool: str) -> tuple[str, ...]:
    return ("args", "rule", "tools", "general.defaultApprovalMode", "mcpServers.*Tools", "PATH")


def _with_rules(path: str, rules: list[dict[str, Any]], job_files: JobFiles) -> dict[str, bytes]:
    before = job_files.read(path) or b""
    texts = (f"[[rule]]\n{tomli_w.dumps(rule)}".encode() for rule in rules)
    return {path: b"\n".join([*filter(None, [before]), *(text for text in texts if text not in before)])}


def _tools(name: str, tools: list[str], document: Any) -> None:
    if server := table(document, "mcpServers", name):
        server["includeTools"] = tools


def _without_agents(names: list[str], document: Any) -> None:
    for name in names:
        section(document, "agents", "overrides", name)["enabled"] = False
