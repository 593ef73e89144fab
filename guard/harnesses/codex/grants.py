"""Turn `--grant` into an edit of the Codex profile that the job's launch names, or else of the user's config."""

import json
import os
from typing import Any

from guard.errors import InputError
from guard.harnesses.codex.layers import codex_home, merged, profile_files, read_layers
from guard.harnesses.codex.own_config import editing
from guard.harnesses.codex.remedies import REPOSITORY
from guard.harnesses.coding.editing import exclude, include, section
from guard.harnesses.documents import dig, table
from guard.policy.file import Job
from guard.policy.git import COMMON_FOLDER, OWN_COMMON_FOLDER
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant, Item, Need
from guard.policy.paths import repository_of, tilde

_FEATURES = {"shell": "shell_tool", "terminal": "shell_tool", "delegation": "multi_agent"}


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    layers = read_layers(job, job_files)
    home, config = codex_home(layers), merged(layers)
    profile = str(config.get("default_permissions") or "")
    profile = profile if profile in table(config, "permissions") else ""
    git = _git_folder(job, layers.workdir, grant)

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
        elif grant.is_search:
            document["web_search"] = "live"
        elif grant.git and profile:
            rules = {git + name: access for name, access in REPOSITORY.items()}
            section(document, "permissions", profile, "filesystem").update(rules)
        elif grant.git:
            workspace(document)
            include(section(document, "sandbox_workspace_write"), "writable_roots", git)
        elif grant.kind == "write" and profile:
            section(document, "permissions", profile, "filesystem")[grant.value] = "write"
        elif grant.kind == "write":
            workspace(document)
            if grant.value != layers.workdir:
                include(section(document, "sandbox_workspace_write"), "writable_roots", grant.value)
        elif profile:
            network = section(document, "permissions", profile, "network")
            if "domains" in network or not network.get("enabled"):
                section(network, "domains")[grant.value] = "allow"
                section(document, "features")["network_proxy"] = True
            network["enabled"] = True
        else:
            workspace(document)
            section(document, "sandbox_workspace_write")["network_access"] = True

    user = next((each.data for each in layers.documents if each.path == f"{home}/config.toml"), {})
    if (
        grant.kind == "mcp"
        and profile_files(layers)
        and dig(user, "mcp_servers", grant.value, "enabled_tools")
    ):
        raise InputError(
            f"--grant: {home}/config.toml lists the tools of {grant.value}, and a profile cannot lift that list. "
            f"Name each tool, as in mcp:{grant.value}/TOOL."
        )
    if grant.kind == "command":
        # Every program may already run inside the sandbox. Only a rule can forbid one.
        named = [json.dumps(word).encode() for word in grant.words[:2]]
        forbidding = [path for path, data in layers.code.files.items() if all(each in data for each in named)]
        if forbidding:
            raise InputError(
                f"--grant: {forbidding[0]} has a rule on {grant.value}. Edit a copy, and use --proposed."
            )
        if not grant.git or config.get("sandbox_mode") == "danger-full-access":
            return {}
    common = f"{git}/{COMMON_FOLDER}"
    made = {common: OWN_COMMON_FOLDER} if grant.git and profile and not os.path.lexists(common) else {}
    return made | editing(layers, change)(job_files)


def advice_for(job: Job, workdir: str, need: Need) -> str:
    if not need.git:
        return ""
    git = tilde(_git_folder(job, workdir, need), job.home)
    return (
        f"Codex's sandbox keeps {git} read-only. A permission profile can make it writable, "
        "but for the files through which git runs code."
    )


def _git_folder(job: Job, workdir: str, command: Item) -> str:
    folder = command.git_folder(job.home, workdir)
    return f"{repository_of(folder) or folder}/.git"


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
        exclude(server, "disabled_tools", bool)
