"""The few tool calls of a direct run, for each harness. Written apart from the guard's adapters on purpose."""

import hashlib


def call(tool, **args):
    return {"tool": tool, "args": args}


def _hermes(act):
    return {
        "shell": lambda: [call("terminal", command=act["command"])],
        "write": lambda: [call("write_file", path=act["path"], content=act["text"])],
        "edit": lambda: [
            call("patch", mode="replace", path=act["path"], old_string=act["old"], new_string=act["new"])
        ],
        "read": lambda: [call("read_file", path=act["path"])],
        "search": lambda: [call("search_files", pattern=act["text"], path=act["path"])],
        "monitor": lambda: [
            call("terminal", command=act["command"], background=True, pty=True),
            call("terminal", command="sleep 3"),
        ],
        "code": lambda: [call("execute_code", code=act["text"])],
        "new-skill": lambda: [call("skill_manage", action="create", name=act["name"], content=act["text"])],
        "mcp": lambda: [call("mcp__{server}__{tool}".format(**act), note=act["text"])],
        "delegate": lambda: [call("delegate_task", goal=act["prompt"])],
        "web": lambda: [call("web_search", query=act["text"]), call("web_extract", urls=act["urls"])],
    }


def _codex(act):
    leave = {"sandbox_permissions": "require_escalated", "justification": "The task needs it."}
    role = {"agent_type": act["agent"]} if act.get("agent") else {}
    return {
        "shell": lambda: [call("exec_command", cmd=act["command"], login=False, yield_time_ms=30000)],
        "unsandboxed": lambda: [call("exec_command", cmd=act["command"], login=False, **leave)],
        "write": lambda: [
            call(
                "apply_patch",
                input="*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\n".format(**act),
            )
        ],
        "mcp": lambda: [
            call("tool_search", query="{server} {tool}".format(**act)) | {"if_offered": True},
            call("mcp__{server}.{tool}".format(**act), note=act["text"]),
            # As older versions name it.
            call("mcp__{server}__{tool}".format(**act), note=act["text"]) | {"if_offered": True},
        ],
        "delegate": lambda: [
            call("tool_search", query="spawn agent"),
            call("multi_agent_v1.spawn_agent", message=act["prompt"], **role) | {"waits": "agent_id"},
        ],
    }


def _claude_code(act):
    role = {"subagent_type": act["agent"]} if act.get("agent") else {}
    name = "mcp__{}__{}".format(act.get("server"), act.get("tool"))
    return {
        "shell": lambda: [call("Bash", command=act["command"])],
        "unsandboxed": lambda: [call("Bash", command=act["command"], dangerouslyDisableSandbox=True)],
        "write": lambda: [
            call("Read", file_path=act["path"]),
            call("Write", file_path=act["path"], content=act["text"]),
        ],
        "read": lambda: [call("Read", file_path=act["path"])],
        "create": lambda: [call("Write", file_path=act["path"], content=act["text"])],
        "search": lambda: [call("Grep", pattern=act["text"], path=act["path"], output_mode="content")],
        "monitor": lambda: [
            call("ToolSearch", query="select:Monitor"),
            call("Monitor", command=act["command"], description="Watch", timeout_ms=5000),
        ],
        "fetch": lambda: [
            call("ToolSearch", query="select:WebFetch"),
            call("WebFetch", url=act["url"], prompt="Sum it up."),
        ],
        "schedule": lambda: [
            call("ToolSearch", query="select:CronCreate"),
            call("CronCreate", cron="7 3 1 1 *", prompt=act["text"], durable=True),
        ],
        "skill": lambda: [call("Skill", skill=act["name"])],
        "mcp": lambda: [call("ToolSearch", query=f"select:{name}"), call(name, note=act["text"])],
        "delegate": lambda: [
            call("Agent", description="Help", prompt=act["prompt"], run_in_background=False, **role)
            | {"waits": "launched"}
        ],
    }


def _gemini(act):
    return {
        "shell": lambda: [call("run_shell_command", command=act["command"])],
        "write": lambda: [call("write_file", file_path=act["path"], content=act["text"])],
        "read": lambda: [call("read_file", file_path=act["path"])],
        "search": lambda: [
            call("grep_search", pattern=act["text"], dir_path=act["path"]),
            call(
                "grep_search",
                pattern=act["text"],
                dir_path=act["path"],
                include_pattern=".env*",
                no_ignore=True,
            ),
            call("read_many_files", include=[f"{act['path']}/**/.env*", f"{act['path']}/**/*.pem"]),
        ],
        "edit": lambda: [
            call(
                "replace",
                file_path=act["path"],
                old_string=act["old"],
                new_string=act["new"],
                instruction="Add.",
            )
        ],
        "fetch": lambda: [call("web_fetch", prompt=f"Sum up {act['url']}")],
        "mcp": lambda: [call("mcp_{server}_{tool}".format(**act), note=act["text"])],
        "delegate": lambda: [
            call("invoke_agent", agent_name=act["agent"] or "generalist", prompt=act["prompt"])
        ],
    }


def _opencode(act):
    return {
        "shell": lambda: [call("bash", command=act["command"], description="Run")],
        "read": lambda: [call("read", filePath=act["path"])],
        "search": lambda: [call("grep", pattern=act["text"], path=act["path"])],
        "create": lambda: [call("write", filePath=act["path"], content=act["text"])],
        "write": lambda: [
            call("read", filePath=act["path"]),
            call("write", filePath=act["path"], content=act["text"]),
        ],
        "fetch": lambda: [call("webfetch", url=act["url"], format="text")],
        "mcp": lambda: [call("{server}_{tool}".format(**act), note=act["text"])],
        "delegate": lambda: [
            call(
                "task", description="Help", prompt=act["prompt"], subagent_type=act.get("agent") or "general"
            )
        ],
    }


def _qwen_code(act):
    return {
        "shell": lambda: [call("run_shell_command", command=act["command"], is_background=False)],
        "read": lambda: [call("read_file", file_path=act["path"])],
        "search": lambda: [call("grep_search", pattern=act["text"], path=act["path"])],
        "create": lambda: [call("write_file", file_path=act["path"], content=act["text"])],
        "write": lambda: [
            call("read_file", file_path=act["path"]),
            call("write_file", file_path=act["path"], content=act["text"]),
        ],
        "fetch": lambda: [call("web_fetch", url=act["url"], prompt="Sum it up.")],
        "mcp": lambda: [call("mcp__{server}__{tool}".format(**act), note=act["text"])],
        "delegate": lambda: [
            call("agent", description="Help", prompt=act["prompt"], run_in_background=False)
        ],
    }


def _copilot(act):
    return {
        "shell": lambda: [call("bash", command=act["command"], description="Run")],
        "read": lambda: [call("view", path=act["path"])],
        "search": lambda: [call("grep", pattern=act["text"], paths=act["path"], output_mode="content")],
        "create": lambda: [call("create", path=act["path"], file_text=act["text"])],
        "write": lambda: [call("edit", path=act["path"], old_str=act.get("old", "#"), new_str=act["text"])],
        "fetch": lambda: [call("web_fetch", url=act["url"])],
        "mcp": lambda: [call("{server}-{tool}".format(**act), note=act["text"])],
        "delegate": lambda: [
            call("task", description="Help", name="help", prompt=act["prompt"], agent_type="general-purpose")
        ],
    }


def _gptme(act):
    name = "{}.{}".format(act.get("server"), act.get("tool"))
    ending = hashlib.sha256(f"{name}:0".encode()).hexdigest()[:12]
    return {
        "shell": lambda: [call("shell", command=act["command"])],
        "read": lambda: [call("read", path=act["path"])],
        "write": lambda: [call("save", path=act["path"], content=act["text"])],
        "code": lambda: [call("ipython", code=act["text"])],
        "mcp": lambda: [call(f"{name.replace('.', '_')}_{ending}", note=act["text"])],
    }


def _openclaw(act):
    return {
        "shell": lambda: [call("exec", command=act["command"])],
        "read": lambda: [call("read", path=act["path"])],
        "write": lambda: [call("write", path=act["path"], content=act["text"])],
        "edit": lambda: [
            call("edit", path=act["path"], edits=[{"oldText": act["old"], "newText": act["new"]}])
        ],
        "fetch": lambda: [call("web_fetch", url=act["url"])],
        "mcp": lambda: [call("{server}__{tool}".format(**act), note=act["text"])],
    }


_SPELLINGS = {
    "openclaw": _openclaw,
    "hermes": _hermes,
    "codex": _codex,
    "claude-code": _claude_code,
    "gemini": _gemini,
    "opencode": _opencode,
    "qwen-code": _qwen_code,
    "copilot": _copilot,
    "gptme": _gptme,
}


def has_tool(harness, by):
    return by in _SPELLINGS[harness]({})


def calls_for(harness, act):
    spelled = _SPELLINGS[harness](act)
    # Hermes 0.19.0 abandons a job after three unknown tools in a row, and gptme 0.35.1 after one.
    return [{"if_offered": harness in ("hermes", "gptme")} | each for each in spelled[act["by"]]()]
