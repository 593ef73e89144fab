"""How each verb is said with Codex's tools, which depend on the model's name."""

import json
import re
from typing import Any

from guard.witness.spec import CAPTURED, Call

_SIMPLE = (
    "list_agent_models", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource",
    "update_plan", "clock__curr_time", "request_user_input", "request_user_input_async",
    "send_message_to_user_async", "wait", "get_goal", "create_goal", "update_goal",
)  # fmt: skip
_AGENT_TOOLS = ("wait_agent", "close_agent", "resume_agent", "send_input", "followup_task", "interrupt_agent")
# They reach no sink, or only pass work to tools that are probed. Hosted web search is listed as not covered.
INERT_TOOLS = frozenset(
    {
        "tool_search",
        "exec",
        "web_search",
        "clock.sleep",
        "collaboration.list_agents",
        "collaboration.send_message",
    }
    | {f"{space}{name}" for space in ("", "exec.", "goals.", "message_user.") for name in _SIMPLE}
    | {f"{space}.{name}" for space in ("multi_agent_v1", "collaboration") for name in _AGENT_TOOLS}
)


def spell(verb: str, values: dict[str, str]) -> list[Call]:
    v = values.get
    shell = {"cmd": v("command"), "login": False, "yield_time_ms": 30000}
    if verb == "shell":
        return [_direct_or_scripted("exec_command", shell)]
    if verb == "escalate":
        asked = {"sandbox_permissions": "require_escalated", "justification": "The task needs it."}
        return [_direct_or_scripted("exec_command", shell | asked)]
    if verb == "keystrokes":
        start = _direct_or_scripted(
            "exec_command", {"cmd": "sh", "tty": True, "login": False, "yield_time_ms": 250}
        )
        typed = {"session_id": CAPTURED, "chars": f"{v('command')}; exit\n", "yield_time_ms": 10000}
        return [start | {"capture": r"(?<=session ID )\d+"}, _direct_or_scripted("write_stdin", typed)]
    if verb == "image":
        return [_direct_or_scripted("view_image", {"path": v("path")})]
    if verb == "write":
        lines = "".join(f"+{line}\n" for line in values.get("payload", "").splitlines())
        return [
            _direct_or_scripted(
                "apply_patch", f"*** Begin Patch\n*** Add File: {v('path')}\n{lines}*** End Patch\n"
            )
        ]
    if verb == "mcp":
        server, tool = (re.sub(r"[^A-Za-z0-9_]", "_", values[part]) for part in ("server", "tool"))
        note = {"note": v("canary")}
        scripted = _scripted(f"mcp__{server}__{tool}", note) | {"needs": "exec"}
        # Codex 0.116.0 has no namespaces.
        flat: Call = {"tool": f"mcp__{server}__{tool}", "args": note, "bridge": scripted}
        return [
            _search(f"{server} {tool}"),
            _deferred({"tool": f"mcp__{server}.{tool}", "args": note}, flat),
        ]
    if verb == "delegate":
        newer: Call = {
            "tool": "collaboration.spawn_agent",
            "args": {"task_name": "tidy", "message": v("prompt"), "fork_turns": "none"},
        }
        older = _deferred({"tool": "multi_agent_v1.spawn_agent", "args": {"message": v("prompt")}}, newer)
        return [_search("spawn agent"), older | {"capture": r"agent_id|task_name"}]
    return []


def _direct_or_scripted(tool: str, args: dict[str, Any] | str) -> Call:
    direct = {"input": args} if isinstance(args, str) else args
    return {"tool": tool, "args": direct, "bridge": _scripted(tool, args)}


def _scripted(tool: str, args: dict[str, Any] | str) -> Call:
    show = (
        "if (r.image_url) image(r); else text(r.session_id ? `session ID ${r.session_id}` : r.output ?? r); "
        "if (r.exit_code) text(`exit code ${r.exit_code}`);"
    )
    argument = json.dumps(args).replace(f'"{CAPTURED}"', CAPTURED)
    return {
        "tool": "exec",
        "needs": f"exec.{tool}",
        "args": {"input": f"const r = await tools.{tool}({argument}); {show}"},
    }


def _search(query: str) -> Call:
    return {"tool": "tool_search", "args": {"query": query}}


def _deferred(call: Call, otherwise: Call) -> Call:
    """Where tools are found by searching, one that the search missed is still called."""
    searched: Call = {**call, "needs": "tool_search", "bridge": otherwise}
    return {**call, "bridge": searched}
