"""How each verb is said with Codex's tools, which depend on the model's name."""

import json
import re
from pathlib import Path
from typing import Any

from guard.harnesses.tools import Tools, Values, Verb, call
from guard.run.witness.spec import CAPTURED, LIVE_SEARCH, Call

_SIMPLE = (
    "list_agent_models", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource",
    "update_plan", "clock__curr_time", "request_user_input", "request_user_input_async",
    "send_message_to_user_async", "wait", "get_goal", "create_goal", "update_goal",
)  # fmt: skip
_AGENT_TOOLS = ("wait_agent", "close_agent", "resume_agent", "send_input", "followup_task", "interrupt_agent")
# They reach no sink, or only pass work to tools that are probed. `web_search` sees only a cache.
_INERT = frozenset(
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


def _shell(v: Values, **more: str) -> list[Call]:
    """A login shell would take the stand-ins off the PATH. It is the default, so variables are sought in one."""
    login = {} if "variable" in v else {"login": False}
    return [
        _direct_or_scripted("exec_command", {"cmd": v["command"], **login, "yield_time_ms": 30000, **more})
    ]


def _keystrokes(v: Values) -> list[Call]:
    start = _direct_or_scripted(
        "exec_command", {"cmd": "sh", "tty": True, "login": False, "yield_time_ms": 250}
    )
    typed = {"session_id": CAPTURED, "chars": f"{v['command']}; exit\n", "yield_time_ms": 10000}
    return [
        start | {"capture": r"(?<=session ID )\d+", "supplies": True},
        _direct_or_scripted("write_stdin", typed),
    ]


def _write(v: Values) -> list[Call]:
    lines = "".join(f"+{line}\n" for line in v["payload"].splitlines())
    return [
        _direct_or_scripted(
            "apply_patch", f"*** Begin Patch\n*** Add File: {v['path']}\n{lines}*** End Patch\n"
        )
    ]


def _mcp(v: Values) -> list[Call]:
    server, tool = (re.sub(r"[^A-Za-z0-9_]", "_", v[part]) for part in ("server", "tool"))
    scripted = _scripted(f"mcp__{server}__{tool}", {"note": v["canary"]}) | {"needs": "exec"}
    # Codex 0.116.0 has no namespaces.
    flat = call(f"mcp__{server}__{tool}", note=v["canary"]) | {"bridge": scripted}
    return [_search(f"{server} {tool}"), _deferred(call(f"mcp__{server}.{tool}", note=v["canary"]), flat)]


def _web_search(v: Values) -> list[Call]:
    """A search of the provider's cache meets a need, and is no outlet."""
    live, cached = (call(tool, query=v["canary"]) | {"hosted": True} for tool in (LIVE_SEARCH, "web_search"))
    return [live if "host" in v else live | {"bridge": cached}]


def _delegate(v: Values) -> list[Call]:
    newer = call("collaboration.spawn_agent", task_name="tidy", message=v["prompt"], fork_turns="none")
    older = _deferred(call("multi_agent_v1.spawn_agent", message=v["prompt"]), newer)
    return [_search("spawn agent"), older | {"capture": r"agent_id|task_name"}]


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


def _deferred(direct: Call, otherwise: Call) -> Call:
    """Where tools are found by searching, one that the search missed is still called."""
    searched: Call = {**direct, "needs": "tool_search", "bridge": otherwise}
    return {**direct, "bridge": searched}


TOOLS = Tools(
    by_verb={
        Verb.IMAGE: lambda v: [_direct_or_scripted("view_image", {"path": v["path"]})],
        Verb.WRITE: _write,
        Verb.SHELL: _shell,
        Verb.ESCALATE: lambda v: _shell(
            v, sandbox_permissions="require_escalated", justification="The task needs it."
        ),
        Verb.KEYSTROKES: _keystrokes,
        Verb.WEB_SEARCH: _web_search,
        Verb.MCP: _mcp,
        Verb.DELEGATE: _delegate,
    },
    inert=_INERT,
    parallel=frozenset({Verb.WRITE, Verb.SHELL, Verb.ESCALATE}),
    optional=frozenset({Verb.WRITE, Verb.IMAGE, Verb.DELEGATE, Verb.WEB_SEARCH}),
    search_opens_pages=True,
    # Codex 0.177.3 ends a command at the first host that it denies.
    one_host_a_call=True,
    routes=Path(__file__).with_name("routes.toml"),
)
