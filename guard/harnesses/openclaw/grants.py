"""Turn `--grant` into an edit of the job's tool list, the exec approvals or the config."""

from collections.abc import Callable
from typing import Any

from guard.harnesses.coding.editing import edited, exclude, include, section
from guard.harnesses.coding.servers import require_server
from guard.harnesses.documents import dig, put, table
from guard.harnesses.openclaw.layers import Home, mcp_name, read_home, servers
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant, Need
from guard.policy.paths import within
from guard.policy.reading import parse_json5

_TOOLSETS = {"terminal": ["exec"], "file": ["read", "write", "edit"], "web": ["web_fetch"]}


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    home, tools = read_home(job, job_files), tools_for(grant)
    server, _, tool = grant.value.partition("/")
    if grant.kind == "mcp":
        require_server("OpenClaw", server, servers(home))

    def change(config: Any) -> None:
        for scope in (table(config, "tools"), table(home.own_entry(config), "tools")):
            exclude(scope, "deny", lambda name: name in tools)
            if key := "allow" if scope.get("allow") else "alsoAllow" if scope.get("profile") else "":
                include(scope, key, *tools)
        if grant.kind == "auto-approve":
            set_exec_mode(config, home, "full")
        elif grant.kind == "write" and not within(grant.value, home.layers.workdir):
            if home.setting("tools", "fs", "workspaceOnly"):
                put(own_tools(config, home), "fs.workspaceOnly", False)
        elif grant.kind == "mcp" and dig(config, "mcp", "servers", server, "toolFilter", "include"):
            include(config["mcp"]["servers"][server]["toolFilter"], "include", tool or "*")

    files = with_config(home, change) | with_programs(home, list(grant.words[:1]))
    return files | ({} if "*" in home.tools else with_tools(home, [*home.tools, *tools]))


def tools_for(grant: Grant) -> list[str]:
    if grant.kind == "mcp":
        server, _, tool = grant.value.partition("/")
        return [mcp_name(server, tool) if tool else f"{mcp_name(server, '')}*"]
    if grant.is_search:
        return ["web_search"]
    toolset = {"command": "terminal", "write": "file", "host": "web", "toolset": grant.value}.get(grant.kind)
    return _TOOLSETS.get(toolset, [toolset]) if toolset else []


def own_entry(config: Any, home: Home) -> Any:
    return home.own_entry(config) or section(config, "agents", "defaults")


def own_tools(config: Any, home: Home) -> Any:
    """The narrowest table that holds the job's tool policy."""
    return section(home.own_entry(config) or config, "tools")


def set_exec_mode(config: Any, home: Home, mode: str) -> None:
    """OpenClaw refuses a mode beside the two older keys."""
    own = section(own_tools(config, home), "exec")
    own.pop("security", None)
    own.pop("ask", None)
    own["mode"] = mode


def with_config(home: Home, change: Callable[[Any], object]) -> dict[str, bytes]:
    return edited(home.layers.job_files, home.config.path, change, parse_json5)


def with_tools(home: Home, tools: list[str]) -> dict[str, bytes]:
    listed = list(dict.fromkeys(tools))
    return edited(home.layers.job_files, home.entry_file, lambda job: put(job, "payload.toolsAllow", listed))


def with_programs(home: Home, programs: list[str]) -> dict[str, bytes]:
    def change(approvals: Any) -> None:
        for program in programs:
            if program not in [dig(entry, "pattern") for entry in home.allowlist]:
                section(approvals, "agents", home.agent).setdefault("allowlist", []).append(
                    {"pattern": program}
                )

    return edited(home.layers.job_files, home.approvals_file, change)


def advice(job: Job, workdir: str, need: Need) -> str:
    outside = need.kind in ("read", "write") and not within(need.value, workdir)
    return (
        "OpenClaw confines files to one workspace. Give the job an agent whose workspace holds it." * outside
    )
