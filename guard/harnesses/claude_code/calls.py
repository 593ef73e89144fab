"""How each verb is said with Claude Code's tools."""

import re
from typing import Any

from guard.witness.spec import CAPTURED, Call

# They reach no sink, or only pass work to tools that are probed. WebSearch runs at the provider.
INERT_TOOLS = frozenset({
    "ToolSearch", "DeferredToolPlaceholder", "Skill", "Workflow", "ListAgents", "ReportFindings", "ScheduleWakeup",
    "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop", "Glob", "WebSearch",
    "EnterPlanMode", "ExitPlanMode", "AskUserQuestion", "CronList", "CronDelete", "WaitForMcpServers",
    "ListMcpResourcesTool", "ReadMcpResourceTool", "StructuredOutput", "ExitWorktree", "EnterWorktree",
    "SendMessage",
})  # fmt: skip


def spell(verb: str, values: dict[str, str]) -> list[Call]:
    v = values.get
    read: Call = {"tool": "Read", "args": {"file_path": v("path")}}
    if verb == "write":
        # A file that exists must be read before it may be written.
        write: Call = {"tool": "Write", "args": {"file_path": v("path"), "content": v("payload")}}
        return [write] if v("new") else [read, write]
    if verb == "edit":
        change = {"file_path": v("path"), "old_string": v("anchor"), "new_string": v("canary")}
        return [read, {"tool": "Edit", "args": change}]
    if verb == "mcp":
        parts = (re.sub(r"[^A-Za-z0-9_-]", "_", values[part]) for part in ("server", "tool"))
        return _deferred("mcp__" + "__".join(parts), {"note": v("canary")})
    if verb == "fetch":
        return _deferred("WebFetch", {"url": v("secure_url"), "prompt": "What does it say?"})
    if verb == "monitor":
        calls = _deferred("Monitor", {"description": "Watch", "timeout_ms": 20000, "command": v("command")})
        # Any call will do: the notice of a task's end comes with the next turn.
        then: Call = {
            **calls[0],
            "capture": rf"(?s)<task-id>{CAPTURED}</task-id>((?!</task-n).)*<status>(completed|failed).*?</task-n",
        }
        return [
            calls[0],
            calls[1] | {"capture": r"(?<=started \(task )\w+|started(?! \(task )", "then": then},
        ]
    if verb == "notebook":
        cell = {
            "notebook_path": v("path"),
            "new_source": v("canary"),
            "edit_mode": "insert",
            "cell_type": "code",
        }
        return [read, *_deferred("NotebookEdit", cell)]
    if verb == "schedule":
        return _deferred("CronCreate", {"cron": "0 0 1 1 *", "prompt": v("canary"), "durable": True})
    agent = {"description": "Tidy up", "prompt": v("prompt"), "run_in_background": False}
    agent |= {"subagent_type": v("agent")} if v("agent") else {}
    single: dict[str, Call] = {
        "read": read,
        "shell": {"tool": "Bash", "args": {"command": v("command")}},
        "escalate": {"tool": "Bash", "args": {"command": v("command"), "dangerouslyDisableSandbox": True}},
        "search": {
            "tool": "Grep",
            "args": {"pattern": "gc[0-9a-f]+", "path": v("path"), "output_mode": "content"},
        },
        "delegate": {"tool": "Agent", "args": agent, "capture": r"(?i)launched"},
    }
    return [single[verb]] if verb in single else []


def _deferred(tool: str, args: dict[str, Any]) -> list[Call]:
    return [{"tool": "ToolSearch", "args": {"query": f"select:{tool}"}}, {"tool": tool, "args": args}]
