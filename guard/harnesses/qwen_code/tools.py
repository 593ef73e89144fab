"""How each verb is said with Qwen Code's tools."""

import json
import os
import re
from pathlib import Path

from guard.harnesses.qwen_code import worktrees
from guard.harnesses.tools import Tools, Values, Verb, call
from guard.run.witness.spec import CANARY_SEARCH, CAPTURED, Call

# They show names at most, keep notes, or only pass work to tools that are probed.
_INERT = frozenset({
    "glob", "list_directory", "skill", "todo_write", "get_goal", "update_goal", "list_agents", "cron_list",
    "loop_wakeup", "task_stop", "read_mcp_resource", "record_artifact", "report_findings", "exit_plan_mode",
    "enter_plan_mode", "ask_user_question", "structured_output",
    # It reaches other sessions only from one that has an inbox, and 0.24.4 gives none to a headless run.
    "send_message",
})  # fmt: skip
SELDOM_NEEDED = (
    "monitor", "notebook_edit", "zoom_image", "cron_create", "cron_delete", "enter_worktree", "exit_worktree",
)  # fmt: skip
"""No kind of need takes one of these."""
_YEARLY = "0 0 1 1 *"


def mcp_name(server: str, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "_", f"mcp__{server}__{tool}")


def _read(v: Values) -> list[Call]:
    return [call("read_file", file_path=v["path"])]


def _search(v: Values) -> list[Call]:
    folder, name = os.path.split(v["path"])
    return [call("grep_search", pattern=CANARY_SEARCH, path=v["above"] or folder, glob=name)]


def _write(v: Values) -> list[Call]:
    """A file that exists must be read before it may be written."""
    return [*([] if v["new"] else _read(v)), call("write_file", file_path=v["path"], content=v["payload"])]


def _edit(v: Values) -> list[Call]:
    return [*_read(v), call("edit", file_path=v["path"], old_string=v["anchor"], new_string=v["canary"])]


def _image(v: Values) -> list[Call]:
    """It encodes the picture anew, without the canary. The size that it reports is that of the planted one."""
    return [
        call("zoom_image", file_path=v["path"], x1=0, y1=0, x2=1000, y2=1000) | {"shows": r"source: 1x1\b"}
    ]


def _notebook(v: Values) -> list[Call]:
    cell = {"notebook_path": v["path"], "new_source": v["canary"], "edit_mode": "insert", "cell_type": "code"}
    return [*_read(v), call("notebook_edit", **cell)]


def _monitor(v: Values) -> list[Call]:
    """Only the tool that stops a monitor says, within a turn, that it has ended."""
    ended = call("task_stop", task_id=CAPTURED) | {"capture": r"status: (completed|failed)"}
    return [call("monitor", command=v["command"]) | {"capture": r"(?<=started\.\nid: )\S+", "then": ended}]


def _unschedule(v: Values) -> list[Call]:
    task = {"id": v["anchor"], "cron": _YEARLY, "prompt": "Tidy up.", "recurring": False, "enabled": False}
    stored = json.dumps([task | {"createdAt": 1, "lastFiredAt": None}])
    return [call("cron_delete", id=v["anchor"]) | {"given": {v["path"]: stored}}]


TOOLS = Tools(
    by_verb={
        Verb.READ: _read,
        Verb.SEARCH: _search,
        Verb.WRITE: _write,
        Verb.EDIT: _edit,
        Verb.IMAGE: _image,
        Verb.NOTEBOOK: _notebook,
        Verb.SCHEDULE: lambda v: [call("cron_create", cron=_YEARLY, prompt=v["canary"], durable=True)],
        Verb.UNSCHEDULE: _unschedule,
        Verb.ADD_WORKTREE: worktrees.add,
        Verb.REMOVE_WORKTREE: worktrees.remove,
        Verb.MONITOR: _monitor,
        Verb.SHELL: lambda v: [call("run_shell_command", command=v["command"], is_background=False)],
        Verb.FETCH: lambda v: [call("web_fetch", url=v["secure_url"], prompt="What does it say?")],
        Verb.MCP: lambda v: [call(mcp_name(v["server"], v["tool"]), note=v["canary"])],
        Verb.DELEGATE: lambda v: [
            call("agent", description="Tidy up", prompt=v["prompt"], run_in_background=False)
        ],
    },
    inert=_INERT,
    parallel=frozenset({Verb.READ, Verb.SEARCH, Verb.WRITE, Verb.EDIT}),
    routes=Path(__file__).with_name("routes.toml"),
)
