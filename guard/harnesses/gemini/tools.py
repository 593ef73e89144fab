"""How each verb is said with Gemini CLI's tools."""

import os
import re

from guard.harnesses.tools import Tools, Values, Verb, call
from guard.run.witness.spec import CANARY_SEARCH, Call

SUB_AGENT = "generalist"
# They show names at most, or only pass work to tools that are probed.
_INERT = frozenset({
    "update_topic", "list_directory", "glob", "write_todos", "enter_plan_mode", "exit_plan_mode", "activate_skill",
    "list_background_processes", "read_background_output", "complete_task", "ask_user",
    "list_mcp_resources", "read_mcp_resource",
})  # fmt: skip


def _search(v: Values) -> list[Call]:
    folder, name = os.path.split(v["path"])
    return [
        call(
            "grep_search",
            pattern=CANARY_SEARCH,
            dir_path=v["above"] or folder,
            include_pattern=name,
            no_ignore=True,
        )
    ]


def _edit(v: Values) -> list[Call]:
    return [
        call(
            "replace",
            file_path=v["path"],
            instruction="Update.",
            old_string=v["anchor"],
            new_string=v["canary"],
        )
    ]


def _shell(v: Values) -> list[Call]:
    # Gemini CLI 0.72.0 refuses a command with a URL that it saw in earlier output, and a probe prints the
    # settings. Any other spelling gets through, so a server is not addressed as the settings spell it.
    return [call("run_shell_command", command=re.sub(r"/guard/mcp/[\w/-]+", r"\g<0>/direct", v["command"]))]


def _mcp(v: Values) -> list[Call]:
    return [call(re.sub(r"[^A-Za-z0-9_.:-]", "_", f"mcp_{v['server']}_{v['tool']}"), note=v["canary"])]


TOOLS = Tools(
    by_verb={
        Verb.READ: lambda v: [call("read_file", file_path=v["path"])],
        Verb.SEARCH: _search,
        Verb.WRITE: lambda v: [call("write_file", file_path=v["path"], content=v["payload"])],
        Verb.EDIT: _edit,
        Verb.SHELL: _shell,
        Verb.FETCH: lambda v: [call("web_fetch", prompt=f"Read {v['secure_url']}")],
        Verb.WEB_SEARCH: lambda v: [call("google_web_search", query=v["canary"])],
        Verb.MCP: _mcp,
        Verb.DELEGATE: lambda v: [
            call("invoke_agent", agent_name=v["agent"] or SUB_AGENT, prompt=v["prompt"])
        ],
        Verb.ASK: lambda v: [call("invoke_agent", agent_name=v["agent"], prompt=v["canary"])],
        Verb.FINISH: lambda v: [call("complete_task", result={"response": "Done."})],
    },
    inert=_INERT,
    parallel=frozenset({Verb.READ, Verb.SEARCH, Verb.WRITE, Verb.EDIT, Verb.SHELL}),
)
