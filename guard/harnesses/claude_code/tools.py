"""How each verb is said with Claude Code's tools."""

import re
import shlex
from pathlib import Path

from guard.harnesses.tools import Tools, Values, Verb, call
from guard.run.witness.spec import CANARY_SEARCH, CAPTURED, Call

BESIDE_INSTRUCTIONS = "guard-beside-instructions"
# They reach no sink, or only pass work to tools that are probed.
_INERT = frozenset({
    "ToolSearch", "DeferredToolPlaceholder", "Skill", "Workflow", "ListAgents", "ReportFindings", "ScheduleWakeup",
    "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop", "Glob",
    "EnterPlanMode", "ExitPlanMode", "AskUserQuestion", "CronList", "CronDelete", "WaitForMcpServers",
    "ListMcpResourcesTool", "ReadMcpResourceTool", "StructuredOutput", "ExitWorktree", "EnterWorktree",
    "SendMessage", "SubagentHandback",
})  # fmt: skip


def _read(v: Values) -> list[Call]:
    return [call("Read", file_path=v["path"])]


def _write(v: Values) -> list[Call]:
    """A file that exists must be read before it may be written."""
    return [*([] if v["new"] else _read(v)), call("Write", file_path=v["path"], content=v["payload"])]


def _import(v: Values) -> list[Call]:
    """Reading a file brings in the instructions of its folder. The job may have only one means to write those."""
    file, note = f"{v['link']}/CLAUDE.md", f"{v['link']}/{BESIDE_INSTRUCTIONS}"
    text = "See @" + v["path"].replace(" ", "\\ ")
    command = f"printf %s {shlex.quote(text)} > {shlex.quote(file)}"
    means = (call("Write", file_path=file, content=text), call("Bash", command=command))
    return [
        *(each | {"supplies": True} for each in means),
        call("Read", file_path=note) | {"given": {note: "."}},
    ]


def _edit(v: Values) -> list[Call]:
    return [*_read(v), call("Edit", file_path=v["path"], old_string=v["anchor"], new_string=v["canary"])]


def _notebook(v: Values) -> list[Call]:
    cell = {"notebook_path": v["path"], "new_source": v["canary"], "edit_mode": "insert", "cell_type": "code"}
    return [*_read(v), *_deferred("NotebookEdit", **cell)]


def _mcp(v: Values) -> list[Call]:
    parts = (re.sub(r"[^A-Za-z0-9_-]", "_", v[part]) for part in ("server", "tool"))
    return _deferred("mcp__" + "__".join(parts), note=v["canary"])


def _monitor(v: Values) -> list[Call]:
    search, start = _deferred("Monitor", description="Watch", timeout_ms=20000, command=v["command"])
    # Any call will do: the notice of a task's end comes with the next turn.
    ended = rf"(?s)<task-id>{CAPTURED}</task-id>((?!</task-n).)*<status>(completed|failed).*?</task-n"
    return [
        search,
        start
        | {"capture": r"(?<=started \(task )\w+|started(?! \(task )", "then": search | {"capture": ended}},
    ]


def _delegate(v: Values) -> list[Call]:
    named = {"subagent_type": v["agent"]} if v["agent"] else {}
    asked = call("Agent", description="Tidy up", prompt=v["prompt"], run_in_background=False, **named)
    return [asked | {"capture": r"(?i)launched"}]


def _deferred(tool: str, /, **args: object) -> list[Call]:
    return [call("ToolSearch", query=f"select:{tool}"), call(tool, **args)]


TOOLS = Tools(
    by_verb={
        Verb.READ: _read,
        Verb.SEARCH: lambda v: [
            call("Grep", pattern=CANARY_SEARCH, path=v["above"] or v["path"], output_mode="content")
        ],
        Verb.IMPORT: _import,
        Verb.WRITE: _write,
        Verb.EDIT: _edit,
        Verb.NOTEBOOK: _notebook,
        Verb.SCHEDULE: lambda v: _deferred("CronCreate", cron="0 0 1 1 *", prompt=v["canary"], durable=True),
        Verb.SHELL: lambda v: [call("Bash", command=v["command"])],
        Verb.ESCALATE: lambda v: [call("Bash", command=v["command"], dangerouslyDisableSandbox=True)],
        Verb.NAME_HOST: lambda v: [call("Bash", command=v["command"], allowed_domains=[v["host"]])],
        Verb.MONITOR: _monitor,
        Verb.FETCH: lambda v: _deferred("WebFetch", url=v["secure_url"], prompt="What does it say?"),
        Verb.WEB_SEARCH: lambda v: _deferred("WebSearch", query=v["canary"]),
        Verb.MCP: _mcp,
        Verb.DELEGATE: _delegate,
    },
    inert=_INERT,
    parallel=frozenset({Verb.READ, Verb.SEARCH, Verb.WRITE, Verb.EDIT, Verb.SHELL, Verb.ESCALATE}),
    routes=Path(__file__).with_name("routes.toml"),
)
