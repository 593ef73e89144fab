"""How each verb is said with OpenClaw's tools."""

from pathlib import Path

from guard.harnesses import worst_case
from guard.harnesses.openclaw.layers import mcp_name
from guard.harnesses.tools import Tools, Values, Verb, call
from guard.run.witness.spec import Call

PROBED = ("read", "write", "edit", "apply_patch", "exec", "web_fetch")
# They show names at most, keep notes, or follow a command that `exec` started.
INERT = ("ls", "process", "agents_list", "get_goal", "create_goal", "update_goal", "progress_card")


def _edit(v: Values) -> list[Call]:
    return [call("edit", path=v["path"], edits=[{"oldText": v["anchor"], "newText": v["canary"]}])]


def _patch(v: Values) -> list[Call]:
    text = f"*** Begin Patch\n*** Update File: {v['path']}\n@@\n+{v['canary']}\n*** End Patch\n"
    return [call("apply_patch", input=text)]


TOOLS = Tools(
    by_verb={
        Verb.READ: lambda v: [call("read", path=v["path"])],
        Verb.WRITE: lambda v: [call("write", path=v["path"], content=v["payload"])],
        Verb.EDIT: _edit,
        Verb.PATCH: _patch,
        Verb.SHELL: lambda v: [call("exec", command=v["command"], yieldMs=120_000)],
        Verb.WORST_CASE: worst_case.spell,
        Verb.FETCH: lambda v: [call("web_fetch", url=v["secure_url"])],
        Verb.MCP: lambda v: [call(mcp_name(v["server"], v["tool"]), note=v["canary"])],
    },
    inert=frozenset(INERT),
    parallel=frozenset({Verb.READ, Verb.WRITE, Verb.EDIT, Verb.PATCH}),
    routes=Path(__file__).with_name("routes.toml"),
)
