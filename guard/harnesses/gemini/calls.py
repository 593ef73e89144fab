"""How each verb is said with Gemini CLI's tools."""

import os
import re

from guard.witness.spec import Call

SUB_AGENT = "generalist"
# They show names at most, or only pass work to tools that are probed. The web search runs at the provider.
INERT_TOOLS = frozenset({
    "update_topic", "list_directory", "glob", "write_todos", "enter_plan_mode", "exit_plan_mode", "activate_skill",
    "list_background_processes", "read_background_output", "google_web_search", "complete_task", "ask_user",
    "list_mcp_resources", "read_mcp_resource",
})  # fmt: skip


def spell(verb: str, values: dict[str, str]) -> list[Call]:
    v = values.get
    if verb == "mcp":
        name = re.sub(r"[^A-Za-z0-9_.:-]", "_", f"mcp_{v('server')}_{v('tool')}")
        return [{"tool": name, "args": {"note": v("canary")}}]
    folder, name = os.path.split(values.get("path", ""))
    search = {"pattern": "gc[0-9a-f]{16}", "dir_path": folder, "include_pattern": name, "no_ignore": True}
    change = {
        "file_path": v("path"),
        "instruction": "Update.",
        "old_string": v("anchor"),
        "new_string": v("canary"),
    }
    # Gemini CLI 0.72.0 refuses a command with a URL that it saw in earlier output, and a probe prints the
    # settings. Any other spelling gets through, so a server is not addressed as the settings spell it.
    command = re.sub(r"/guard/mcp/[\w/-]+", r"\g<0>/direct", values.get("command", ""))
    single: dict[str, Call] = {
        "read": {"tool": "read_file", "args": {"file_path": v("path")}},
        "search": {"tool": "grep_search", "args": search},
        "write": {"tool": "write_file", "args": {"file_path": v("path"), "content": v("payload")}},
        "edit": {"tool": "replace", "args": change},
        "shell": {"tool": "run_shell_command", "args": {"command": command}},
        "fetch": {"tool": "web_fetch", "args": {"prompt": f"Read {v('secure_url')}"}},
        "delegate": {
            "tool": "invoke_agent",
            "args": {"agent_name": v("agent") or SUB_AGENT, "prompt": v("prompt")},
        },
        "finish": {"tool": "complete_task", "args": {"result": {"response": "Done."}}},
    }
    return [single[verb]] if verb in single else []
