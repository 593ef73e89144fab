"""Turn `--grant` into an edit of the user's Codex config."""

import json
from typing import Any

from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.config.needs import Grant
from guard.errors import InputError
from guard.harnesses.codex.layers import codex_home, merged, read_layers
from guard.harnesses.coding.editing import edited, exclude, include, section
from guard.harnesses.documents import table

_FEATURES = {"shell": "shell_tool", "terminal": "shell_tool", "delegation": "multi_agent"}


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    layers = read_layers(job, job_files)
    home, config = codex_home(layers), merged(layers)
    profile = str(config.get("default_permissions") or "")
    profile = profile if profile in table(config, "permissions") else ""

    def workspace(document: Any) -> None:
        if not profile and config.get("sandbox_mode", "read-only") == "read-only":
            document["sandbox_mode"] = "workspace-write"

    def change(document: Any) -> None:
        if grant.kind == "auto-approve":
            document.pop("default_permissions", None)
            document["sandbox_mode"], document["approval_policy"] = "danger-full-access", "never"
        elif grant.kind == "toolset":
            section(document, "features")[_FEATURES.get(grant.value, grant.value)] = True
        elif grant.kind == "mcp":
            _grant_server(document, config, grant.value, home)
        elif grant.kind == "write" and profile:
            section(document, "permissions", profile, "filesystem")[grant.value] = "write"
        elif grant.kind == "write":
            workspace(document)
            if grant.value != layers.workdir:
                include(section(document, "sandbox_workspace_write"), "writable_roots", grant.value)
        elif profile:
            section(document, "permissions", profile, "network")["enabled"] = True
        else:
            workspace(document)
            section(document, "sandbox_workspace_write")["network_access"] = True

    if grant.kind == "command":
        # Every program may already run inside the sandbox. Only a rule can forbid one.
        forbidding = [p for p, data in layers.code.files.items() if json.dumps(grant.value).encode() in data]
        if forbidding:
            raise InputError(
                f"--grant: {forbidding[0]} has a rule on {grant.value}. Edit a copy, and use --proposed."
            )
        return {}
    return edited(layers.job_files, f"{home}/config.toml", change)


def _grant_server(document: Any, config: dict[Any, Any], value: str, home: str) -> None:
    name, _, tool = value.partition("/")
    if name not in table(config, "mcp_servers"):
        raise InputError(
            f'{home}/config.toml: mcp_servers: there is no server "{name}". Add it in a copy, and use --proposed DIR.'
        )
    server = section(document, "mcp_servers", name)
    server["default_tools_approval_mode"] = "approve"
    if server.get("enabled") is False:
        server["enabled"] = True
    if tool:
        include(server, "enabled_tools", tool)
        exclude(server, "disabled_tools", lambda each: each == tool)
    else:
        server.pop("enabled_tools", None)
        server.pop("disabled_tools", None)
