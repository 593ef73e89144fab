"""Read Qwen Code's layers: system defaults, user, project, system and flags."""

import os
import re
from dataclasses import dataclass
from typing import Any

from guard.harnesses.coding.agents import add_with_permissions
from guard.harnesses.coding.arguments import list_values, values
from guard.harnesses.coding.layers import Layers
from guard.harnesses.coding.servers import described, server_credentials
from guard.harnesses.documents import dig, names, table
from guard.harnesses.mocks import McpServer
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

OWN_PERMISSIONS = "allowedTools|allowed-tools|approvalMode|permissionMode|mcpServers|hooks|executor"
"""Keys by which a skill or a sub-agent gets more than the job has."""
_CREDENTIALS = server_credentials("mcpServers", "security.auth.apiKey", "*.apiKey", tables=("env",))
_KINDS = {
    "Bash": ("Bash", "Shell", "ShellTool", "run_shell_command"),
    "WebFetch": ("WebFetch", "web_fetch"),
}


@dataclass(frozen=True)
class Rule:
    allows: bool
    tool: str
    value: str

    def is_for(self, kind: str) -> bool:
        return self.tool in _KINDS[kind]


def user_folder(layers: Layers) -> str:
    return layers.path(layers.env.get("QWEN_HOME") or "~/.qwen", layers.job.home)


def read_layers(job: Job, job_files: JobFiles) -> Layers:
    layers = Layers.of(job, job_files, _CREDENTIALS, _policy_variable)
    user, project, named = user_folder(layers), f"{layers.workdir}/.qwen", layers.env.get
    system = named("QWEN_CODE_SYSTEM_SETTINGS_PATH") or "/etc/qwen-code/settings.json"
    files = [
        named("QWEN_CODE_SYSTEM_DEFAULTS_PATH") or f"{os.path.dirname(system)}/system-defaults.json",
        f"{user}/settings.json",
        f"{project}/settings.json",
        system,
        ".mcp.json",
        named("QWEN_CODE_TRUSTED_FOLDERS_PATH") or f"{user}/trustedFolders.json",
        f"{user}/mcpApprovals.json",
    ]
    for text in values(layers.args, "--mcp-config"):
        if text.lstrip().startswith("{"):
            layers.add_inline(text, "--mcp-config")
        else:
            files.append(text)
    for document in filter(None, (layers.add(layers.path(path), comments=True) for path in files)):
        layers.add_hooks(document.data.get("hooks"), QWEN_PROJECT_DIR=layers.workdir)
    shared = (f"{top}/.agents/skills" for top in (job.home, layers.workdir))
    for folder in (*(f"{top}/{name}" for top in (user, project) for name in ("agents", "skills")), *shared):
        add_with_permissions(layers, folder, OWN_PERMISSIONS)
    layers.add_env_files(project, user, _policy_variable)
    # An extension, and a downloaded build that would take the installed one's place.
    found = [path for name in ("extensions", "updates") for path in job_files.files(f"{user}/{name}")]
    mac = (f"/Library/Application Support/QwenCode/{name}.json" for name in ("settings", "system-defaults"))
    layers.add_unstaged(
        *(p for p in found if p.endswith(("-extension.json", "plugin.json", "/active.json"))), *mac
    )
    layers.places += [f"{user}/extensions", f"{user}/updates"]
    layers.args = layers.scrubber.data(layers.args)
    return layers


def rules(layers: Layers) -> list[Rule]:
    def texts(flags: tuple[str, ...], *keys: str) -> list[str]:
        lists = (dig(document.data, *key.split(".")) for document in layers.documents for key in keys)
        return [*(text for each in lists for text in names(each)), *list_values(layers.args, *flags)]

    allowing = texts(("--allowed-tools",), "permissions.allow", "tools.allowed")
    limiting = texts(("--exclude-tools",), "permissions.deny", "permissions.ask", "tools.exclude")
    return [
        Rule(allows, found[1], found[2] or "")
        for allows, listed in ((True, allowing), (False, limiting))
        for text in listed
        if (found := re.fullmatch(r"([^(]+)(?:\((.*)\))?", text.strip(), re.S))
    ]


def server_entries(layers: Layers) -> dict[Any, Any]:
    return table(layers.merged(), "mcpServers")


def servers(layers: Layers) -> list[McpServer]:
    return [server for name, entry in server_entries(layers).items() for server in described(name, entry, [])]


def _policy_variable(name: str) -> bool:
    return name.startswith("QWEN_") or name in ("PATH", "OPENAI_BASE_URL", "OPENAI_MODEL")
