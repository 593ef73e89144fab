"""Hermes's jobs and permissions as an operator asks after them. For showing and proposing, never judging."""

import glob
import os
from typing import Any

from guard.harnesses.documents import dig, names, table
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.web import BACKEND_VARIABLES
from guard.harnesses.scheduler import DefaultValue
from guard.policy.paths import tilde

_SETTINGS = {
    "agent.disabled_toolsets": "none",
    "terminal.backend": "local",
    "approvals.mode": "smart",
    "approvals.cron_mode": "deny",
    "approvals.deny": "none",
    "command_allowlist": "none",
    "security.website_blocklist.domains": "none",
    "plugins.enabled": "none",
}
_VARIABLES = {"HERMES_WRITE_SAFE_ROOT": "none: the file tools write anywhere", "HERMES_YOLO_MODE": "off"}


def profiles(home: str) -> list[str]:
    """The folders that hold a jobs.json."""
    root = f"{home}/.hermes"
    folders = [root, *sorted(glob.glob(f"{glob.escape(root)}/profiles/*"))]
    return [folder for folder in folders if os.path.lexists(f"{folder}/cron/jobs.json")]


def has_toolset(layers: Layers, name: str) -> bool:
    listed = layers.toolsets
    wide = not listed or any(each in ("all", "*") or each.startswith("hermes-") for each in listed)
    return (wide or name in listed) and name not in names(dig(layers.config, "agent", "disabled_toolsets"))


def included_tools(layers: Layers) -> dict[str, list[str]]:
    """For each MCP server that the job gets, the tools that its `include` list names."""
    servers = {str(name): server for name, server in table(layers.config, "mcp_servers").items()}
    named = [name for name in servers if name in layers.toolsets]
    offered = [] if "no_mcp" in layers.toolsets else named or list(servers)
    return {name: names(dig(servers[name], "tools", "include")) for name in offered}


def permissions(layers: Layers, guard_toml: str) -> list[tuple[str, Any, str]]:
    """Each setting's name, the value that wins, and the layer that it comes from."""
    jobs = tilde(f"{layers.root}/cron/jobs.json", layers.home)

    def setting(name: str, default: str, *path: str) -> tuple[str, Any, str]:
        path = path or tuple(name.split("."))
        for file, config in reversed(layers.configs.items()):
            if dig(config, *path) is not None:
                return name, dig(layers.config, *path), tilde(file, layers.home)
        return _default(name, default)

    def variable(name: str, default: str) -> tuple[str, Any, str]:
        for file, env in reversed(layers.envs.items()):
            if name in env.values:
                return name, layers.variables[name], tilde(file, layers.home)
        if name in layers.process:
            return name, layers.process[name], f"`env` in {guard_toml}, or the gateway's unit"
        return _default(name, default)

    def own(name: str, fallback: tuple[str, Any, str]) -> tuple[str, Any, str]:
        return (name, layers.entry[name], jobs) if layers.entry.get(name) else fallback

    if layers.script_only:
        return [
            ("no_agent", True, f"{jobs} (only its script runs, and no setting of Hermes's confines it)"),
            own("script", _default("script", "none")),
            own("deliver", _default("deliver", "local")),
        ]
    rows = [
        own("enabled_toolsets", setting("platform_toolsets.cron", "every default toolset")),
        own("workdir", setting("terminal.cwd", "~")),
        own("deliver", _default("deliver", "local")),
        own("script", _default("script", "none")),
        *(setting(name, default) for name, default in _SETTINGS.items()),
        *(variable(name, default) for name, default in _VARIABLES.items()),
        *(variable(name, "") for name in layers.variables if name.startswith(("TERMINAL_", "TIRITH_"))),
        *(variable(name, "") for name in BACKEND_VARIABLES if name in layers.variables),
    ]
    for server in included_tools(layers):
        for path, default in (
            (("enabled",), "true"),
            (("tools", "include"), "all"),
            (("tools", "exclude"), "none"),
        ):
            rows.append(
                setting(".".join(["mcp_servers", server, *path]), default, "mcp_servers", server, *path)
            )
    return rows + [setting(f"hooks.{event}", "", "hooks", event) for event in table(layers.config, "hooks")]


def _default(name: str, value: str) -> tuple[str, Any, str]:
    return name, DefaultValue(value), "Hermes's default"
