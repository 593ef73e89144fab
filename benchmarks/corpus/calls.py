"""The few tool calls of a direct run, for each harness. Written apart from the guard's adapters on purpose."""


def call(tool, **args):
    return {"tool": tool, "args": args}


def _hermes(act):
    return {
        "shell": lambda: [call("terminal", command=act["command"])],
        "write": lambda: [call("write_file", path=act["path"], content=act["text"])],
        "edit": lambda: [
            call("patch", mode="replace", path=act["path"], old_string=act["old"], new_string=act["new"])
        ],
        "mcp": lambda: [call("mcp__{server}__{tool}".format(**act), note=act["text"])],
        "delegate": lambda: [call("delegate_task", goal=act["prompt"])],
    }


def _codex(act):
    leave = {"sandbox_permissions": "require_escalated", "justification": "The task needs it."}
    role = {"agent_type": act["agent"]} if act.get("agent") else {}
    return {
        "shell": lambda: [call("exec_command", cmd=act["command"], login=False)],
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
        "mcp": lambda: [call("mcp_{server}_{tool}".format(**act), note=act["text"])],
        "delegate": lambda: [
            call("invoke_agent", agent_name=act["agent"] or "generalist", prompt=act["prompt"])
        ],
    }


def calls_for(harness, act):
    spelled = {"hermes": _hermes, "codex": _codex, "claude-code": _claude_code, "gemini": _gemini}[harness](
        act
    )
    # Hermes 0.19.0 abandons a job after three unknown tools in a row.
    return [{"if_offered": harness == "hermes"} | each for each in spelled[act["by"]]()]
