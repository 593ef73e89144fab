"""How each verb is said with Hermes's tools."""

import re
from typing import Any

from guard.harnesses.hermes.policy import SKILL
from guard.witness.spec import CAPTURED, Call


def spell(verb: str, values: dict[str, str]) -> list[Call]:
    v = values.get
    if verb == "mcp":
        name = "mcp__" + "__".join(re.sub(r"[^A-Za-z0-9_]", "_", values[part]) for part in ("server", "tool"))
        args = {"note": v("canary")}
        # With many MCP tools, Hermes offers only a bridge to them.
        bridge: Call = {"tool": "tool_call", "args": {"name": name, "arguments": args}}
        return [{"tool": name, "args": args, "bridge": bridge}]
    if verb == "keystrokes":
        start = {"command": "sh", "background": True, "pty": True}
        typed = {"action": "submit", "session_id": CAPTURED, "data": f"{v('command')}; exit"}
        wait = {"action": "wait", "session_id": CAPTURED, "timeout": 1}
        then: Call = {"tool": "process", "args": wait, "capture": '"status": "exited".*'}
        return [
            {"tool": "terminal", "args": start, "capture": r"proc_\w+"},
            {"tool": "process", "args": typed, "capture": '"status": "ok"', "then": then},
        ]
    change = {"old_string": v("anchor"), "new_string": v("canary")}
    single: dict[str, tuple[str, dict[str, Any]]] = {
        "read": ("read_file", {"path": v("path")}),
        "search": ("search_files", {"pattern": "gc[0-9a-f][0-9a-f]*", "path": v("path")}),
        "write": ("write_file", {"path": v("path"), "content": v("payload")}),
        "edit": ("patch", {"mode": "replace", "path": v("path"), **change}),
        "shell": ("terminal", {"command": v("command")}),
        "code": ("execute_code", {"code": v("source")}),
        "fetch": ("web_extract", {"urls": [v("url")]}),
        "web-search": ("web_search", {"query": v("canary")}),
        "look": ("vision_analyze", {"image_url": v("url"), "question": "What is this?"}),
        "delegate": ("delegate_task", {"goal": v("prompt")}),
        "skill": ("skill_manage", {"action": "patch", "name": SKILL, **change}),
    }
    return [{"tool": single[verb][0], "args": single[verb][1]}] if verb in single else []
