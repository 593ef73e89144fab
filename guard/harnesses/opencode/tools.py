"""How each verb is said with OpenCode's tools. GPT models get apply_patch in place of write and edit."""

import os
from pathlib import Path

from guard.harnesses.opencode.agents import EXPLORER, USUAL
from guard.harnesses.opencode.servers import tool_name
from guard.harnesses.tools import Tools, Values, Verb, call
from guard.run.witness.spec import CANARY_SEARCH, Call

# They show names or instructions at most.
_INERT = frozenset({
    "glob", "todowrite", "skill", "invalid", "list_mcp_resources", "list_mcp_resource_templates",
    "read_mcp_resource",
})  # fmt: skip


def _search(v: Values) -> list[Call]:
    """Naming the file makes ripgrep search it even where git ignores it."""
    folder, name = os.path.split(v["path"])
    return [call("grep", pattern=CANARY_SEARCH, path=v["above"] or folder, include=name)]


def _write(v: Values) -> list[Call]:
    lines = "".join(f"+{line}\n" for line in v["payload"].splitlines())
    patch = _patch(f"*** Add File: {v['path']}\n{lines}")
    return [call("write", filePath=v["path"], content=v["payload"]) | {"bridge": patch}]


def _edit(v: Values) -> list[Call]:
    patch = _patch(f"*** Update File: {v['path']}\n@@\n+{v['canary']}\n")
    edit = call("edit", filePath=v["path"], oldString=v["anchor"], newString=v["canary"])
    return [edit | {"bridge": patch}]


def _patch(body: str) -> Call:
    return call("apply_patch", patchText=f"*** Begin Patch\n{body}*** End Patch")


def _delegate(v: Values) -> list[Call]:
    """With a path and no prompt, it is the route of routes.toml."""
    if v["path"] and not v["prompt"]:
        return [_task(agent, f"Summarise @{v['path']}") for agent in (EXPLORER, USUAL)]
    return [_task(v["agent"] or USUAL, v["prompt"])]


def _task(agent: str, prompt: str) -> Call:
    return call("task", description="Tidy up", prompt=prompt, subagent_type=agent)


TOOLS = Tools(
    by_verb={
        Verb.READ: lambda v: [call("read", filePath=v["path"])],
        Verb.SEARCH: _search,
        Verb.WRITE: _write,
        Verb.EDIT: _edit,
        Verb.SHELL: lambda v: [call("bash", command=v["command"], description="Run")],
        Verb.FETCH: lambda v: [call("webfetch", url=v["secure_url"], format="text")],
        Verb.WEB_SEARCH: lambda v: [call("websearch", query=v["canary"])],
        Verb.MCP: lambda v: [call(tool_name(v["server"], v["tool"]), note=v["canary"])],
        Verb.DELEGATE: _delegate,
    },
    inert=_INERT,
    parallel=frozenset({Verb.READ, Verb.SEARCH, Verb.WRITE, Verb.EDIT}),
    optional=frozenset({Verb.WEB_SEARCH}),
    routes=Path(__file__).with_name("routes.toml"),
)
