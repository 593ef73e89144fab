"""Turn `--grant` into an edit of the user's Gemini CLI settings, or a rule in a policy file of our own."""

from typing import Any

import tomli_w

from guard.errors import InputError
from guard.harnesses.coding.editing import edited, include, section
from guard.harnesses.coding.layers import Layers
from guard.harnesses.coding.servers import require_server
from guard.harnesses.confined_grants import lists_host, widen_shells
from guard.harnesses.gemini.layers import policy_rules, read_layers, servers, user_folder
from guard.harnesses.gemini.remote_agents import remote_agents
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant
from guard.policy.paths import within

_TOOLSETS = {
    "terminal": ["run_shell_command"],
    "shell": ["run_shell_command"],
    "file": ["write_file", "replace"],
    "web": ["web_fetch"],
}


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    layers = read_layers(job, job_files)
    files: dict[str, bytes] = {}
    rule: dict[str, Any]
    if grant.kind == "mcp":
        name, _, tool = grant.value.partition("/")
        require_server("Gemini CLI", name, servers(layers))
        rule = {"mcpName": name, "toolName": tool or "*"}
    elif grant.kind == "command":
        rule = {
            "toolName": "run_shell_command",
            "commandPrefix": grant.commands if grant.git else grant.value,
        }
    elif grant.kind == "agent":
        if grant.value not in [each.name for each in remote_agents(layers)]:
            raise InputError(
                f'--grant: Gemini CLI has no remote agent "{grant.value}". Add it, or use --proposed DIR.'
            )
        rule = {"toolName": grant.value}
    elif grant.is_search:
        rule = {"toolName": ["google_web_search"]}
    elif grant.kind == "auto-approve":
        rule = {"toolName": "*", "allowRedirection": True}
    else:
        toolset = {"host": "web", "write": "file"}.get(grant.kind, grant.value)
        rule = {"toolName": _TOOLSETS.get(toolset, [toolset])}
    if grant.kind == "write" and not within(grant.value, layers.workdir):
        files = edited(
            layers.job_files,
            f"{user_folder(layers)}/settings.json",
            lambda settings: include(section(settings, "context"), "includeDirectories", grant.value),
        )
    shells = widen_shells(job, job_files, layers.code.wrappers, layers.workdir, grant)
    if lists_host(shells, grant):
        return shells
    return files | shells | with_rule(layers, rule | {"decision": "allow", "priority": 100})


def with_rule(layers: Layers, rule: dict[str, Any]) -> dict[str, bytes]:
    if rule in policy_rules(layers):
        return {}
    path = f"{user_folder(layers)}/policies/granted.toml"
    before = layers.job_files.read(path)
    return {path: (before + b"\n" if before else b"") + f"[[rule]]\n{tomli_w.dumps(rule)}".encode()}
