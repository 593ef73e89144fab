"""Read Gemini CLI's layers: system defaults, user, project, system, policy files and flags."""

import os
import re
from typing import Any

from guard.harnesses.coding.arguments import values
from guard.harnesses.coding.layers import Layers
from guard.harnesses.coding.plugins import plugin_servers
from guard.harnesses.coding.servers import described, server_credentials
from guard.harnesses.documents import dig, merge, names, table
from guard.harnesses.gemini.extensions import add_extensions
from guard.harnesses.mocks import McpServer
from guard.harnesses.patterns import command_permission
from guard.harnesses.policy import Commands, Permission
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

SYSTEM = "/etc/gemini-cli"
MAC_SYSTEM = "/Library/Application Support/GeminiCli"
ENABLEMENT = "mcp-server-enablement.json"
_CREDENTIALS = server_credentials("mcpServers")


def user_folder(layers: Layers) -> str:
    return layers.path(layers.env.get("GEMINI_CLI_HOME") or "~", layers.job.home) + "/.gemini"


def read_layers(job: Job, job_files: JobFiles) -> Layers:
    layers = Layers.of(job, job_files, _CREDENTIALS, _policy_variable)
    user, project = user_folder(layers), f"{layers.workdir}/.gemini"
    defaults, system, *elsewhere = system_files(layers)
    for path in (defaults, f"{user}/settings.json", f"{project}/settings.json", system, *elsewhere):
        if document := layers.add(layers.path(path), comments=True):
            layers.add_hooks(document.data.get("hooks"), GEMINI_PROJECT_DIR=layers.workdir)
    moved = layers.env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
    layers.add(layers.path(moved or f"{user}/trustedFolders.json"), comments=True)
    named = [
        p for text in values(layers.args, "--policy", "--admin-policy", many=True) for p in text.split(",")
    ]
    named += [
        path for key in ("policyPaths", "adminPolicyPaths") for path in names(settings(layers).get(key))
    ]
    for path in [f"{folder}/policies" for folder in (user, project, SYSTEM)] + [
        layers.path(path) for path in named
    ]:
        layers.places.append(path)
        for file in [path] if path.endswith(".toml") else job_files.files(path):
            layers.add(file) if file.endswith(".toml") else None
    for folder in (user, project):
        layers.add_folder(f"{folder}/agents")
        layers.places += [f"{folder}/skills"]
    layers.places += [f"{top}/.agents/skills" for top in (job.home, layers.workdir)]
    layers.places.append(f"{user}/extensions")
    layers.add_env_files(project, user, _policy_variable)
    for path in layers.present(f"{user}/{ENABLEMENT}"):
        layers.places.append(path)
        layers.code.files[path] = job_files.read(path) or b""
    add_extensions(layers, user)
    layers.args = layers.scrubber.data(layers.args)
    return layers


def system_files(layers: Layers) -> list[str]:
    """The defaults, the settings, and then any files of a Mac."""
    system = layers.path(layers.env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or f"{SYSTEM}/settings.json")
    defaults = (
        layers.env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or f"{os.path.dirname(system)}/system-defaults.json"
    )
    named = (f"{MAC_SYSTEM}/{name}.json" for name in ("system-defaults", "settings"))
    return [
        layers.path(defaults),
        system,
        *layers.present(*named, *layers.job_files.files(f"{MAC_SYSTEM}/policies")),
    ]


def ignored_rules(layers: Layers) -> dict[str, str]:
    why = "With tools.core set, Gemini CLI denies every tool that it does not list, MCP tools too. Remove it."
    empty = (each for each in layers.documents if dig(each.data, "tools", "core") == [])
    return {f"{document.name}:tools.core": why for document in empty if servers(layers)}


def settings(layers: Layers) -> dict[Any, Any]:
    """Only for choosing targets and mocks. Gemini CLI itself decides what the layers mean."""
    found: dict[Any, Any] = {}
    for document in layers.documents:
        found = merge(found, document.data) if document.path.endswith(".json") else found
    return found


def policy_rules(layers: Layers) -> list[Any]:
    listed = (document.data.get("rule") for document in layers.documents)
    return [rule for rules in listed if isinstance(rules, list) for rule in rules]


def allowed_commands(layers: Layers) -> Commands:
    commands = Commands()

    def prefixes(listed: list[str]) -> list[str]:
        return re.findall(r"(?:run_shell_command|ShellTool)\(([^)]+)\)", " ".join(listed))

    def of_tools(key: str) -> list[str]:
        return names(dig(settings(layers), "tools", key))

    allowed = prefixes([*of_tools("allowed"), *values(layers.args, "--allowed-tools", many=True)])
    limits = prefixes(of_tools("exclude"))
    for rule in policy_rules(layers):
        named, by_pattern = (
            names(dig(rule, "commandPrefix")),
            dig(rule, "commandRegex") or dig(rule, "argsPattern"),
        )
        if dig(rule, "decision") == "allow":
            allowed += named
            commands.unreadable += ["(pattern)"] * bool(by_pattern)
        elif not by_pattern:
            limits += named or [""] * bool({"*", "run_shell_command"} & set(names(dig(rule, "toolName"))))
    limits = [f"{prefix} *".lstrip() for prefix in limits]
    commands.allowed += [command_permission(f"{prefix} *", limits) for prefix in allowed if prefix.strip()]
    commands.allowed += [Permission(f"{prefix} *", may_fail=True) for prefix in prefixes(of_tools("core"))]
    return commands


def server_entries(layers: Layers) -> dict[Any, Any]:
    return merge(plugin_servers(layers), table(settings(layers), "mcpServers"))


def servers(layers: Layers) -> list[McpServer]:
    rules = policy_rules(layers)
    return [
        server
        for name, entry in server_entries(layers).items()
        for server in described(
            name,
            entry,
            [tool for r in rules if dig(r, "mcpName") == name for tool in names(dig(r, "toolName"))],
        )
    ]


def _policy_variable(name: str) -> bool:
    return name.startswith("GEMINI_") or name in ("PATH", "GOOGLE_GEMINI_BASE_URL")
