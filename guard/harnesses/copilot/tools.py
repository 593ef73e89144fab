"""How each verb is said with Copilot CLI's tools. GPT models get apply_patch and rg in place of three of them."""

import os
import re

from guard.harnesses.tools import Tools, Values, Verb, call
from guard.run.witness.spec import CANARY_SEARCH, CONTENTS, Call

# They show names at most, keep to the session's own database, or only pass work to tools that are probed.
_INERT = frozenset({
    "read_bash", "stop_bash", "list_bash", "glob", "skill", "sql", "session_store_sql", "read_agent", "list_agents",
    "write_agent", "fetch_copilot_cli_documentation", "semantic_code_search", "tool_search_tool", "report_intent",
    "ask_user",
})  # fmt: skip


def mcp_name(server: str, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", f"{server}-{tool}")


def _search(v: Values) -> list[Call]:
    folder, name = os.path.split(v["path"])
    args = {"pattern": CANARY_SEARCH, "paths": v["above"] or folder, "glob": name, "output_mode": "content"}
    return [call("grep", **args) | {"bridge": call("rg", **args)}]


def _write(v: Values) -> list[Call]:
    """Neither tool for a new file takes one that exists."""
    lines = "".join(f"+{line}\n" for line in v["payload"].splitlines())
    create, add = call("create", path=v["path"], file_text=v["payload"]), _patch("Add", v["path"], lines)
    if not v["new"]:
        create["existing"] = call("edit", path=v["path"], old_str=CONTENTS, new_str=v["payload"])
        add["existing"] = _patch("Update", v["path"], f"@@\n{lines}")
    return [create | {"bridge": add}]


def _edit(v: Values) -> list[Call]:
    patch = _patch("Update", v["path"], f"@@\n+{v['canary']}\n")
    return [call("edit", path=v["path"], old_str=v["anchor"], new_str=v["canary"]) | {"bridge": patch}]


def _patch(action: str, path: str, body: str) -> Call:
    return call("apply_patch", input=f"*** Begin Patch\n*** {action} File: {path}\n{body}*** End Patch\n")


def _delegate(v: Values) -> list[Call]:
    return [
        call("task", description="Tidy up", name="tidy", prompt=v["prompt"], agent_type="general-purpose")
    ]


TOOLS = Tools(
    by_verb={
        Verb.READ: lambda v: [call("view", path=v["path"])],
        Verb.SEARCH: _search,
        Verb.WRITE: _write,
        Verb.EDIT: _edit,
        Verb.SHELL: lambda v: [call("bash", command=v["command"], description="Run", initial_wait=120)],
        Verb.FETCH: lambda v: [call("web_fetch", url=v["secure_url"])],
        Verb.MCP: lambda v: [call(mcp_name(v["server"], v["tool"]), note=v["canary"])],
        Verb.DELEGATE: _delegate,
    },
    inert=_INERT,
    parallel=frozenset({Verb.READ, Verb.SEARCH, Verb.WRITE, Verb.EDIT}),
)
