"""OpenClaw's tools that no route probes, which are assumed to do their worst.

Most of them ask the gateway to act: to start a session or a job, send a message, install a plugin or drive a
terminal. More come with plugins, channels and logins, which a chamber lacks.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from guard.harnesses import worst_case
from guard.harnesses.documents import dig, digest, names
from guard.harnesses.openclaw.layers import Home, mcp_name, roster, server_entries
from guard.harnesses.openclaw.tools import INERT, PROBED
from guard.harnesses.protocol import Staging
from guard.policy.declared import Caveat, Unseen

_KNOWN = (*PROBED, *INERT, "group:fs", "bash", "bundle-mcp")
_PLUGIN = "guard-worst-case"
_FOLDER = f"/opt/guard/{_PLUGIN}"
_PROFILES = ["minimal", "coding", "messaging", "full"]


def assumed_toolsets(home: Home) -> dict[str, str]:
    """Empty when the job's list or the config's names nothing but tools that the guard knows."""
    starts = tuple(mcp_name(name, "") for name in server_entries(home.config.data))

    def unknown(listed: list[str]) -> list[str]:
        return [name for name in listed if name not in _KNOWN and not name.startswith(starts)]

    allowed = names(home.setting("tools", "allow"))
    if allowed and not unknown([*allowed, *names(home.setting("tools", "alsoAllow"))]):
        return {}
    return worst_case.toolsets(_unlisted(home) if name == "*" else name for name in unknown(home.tools))


def unassumed(home: Home) -> Caveat:
    return Caveat(
        Unseen.SETTING,
        f"tools:{digest([home.tools, home.setting('tools')])}",
        "OpenClaw adds tools by its plugins, channels and logins, and did not offer the tool that stands for those.",
        f"List the job's tools, from {', '.join(PROBED)} and those of MCP servers: "
        f"openclaw cron edit {home.stored['id']} --tools LIST",
    )


def add_stand_ins(
    staging: Staging, config: dict[Any, Any], entry: dict[str, Any], assumed: Sequence[str]
) -> None:
    """Ours is the only plugin that loads. Each list that allows tools gets the stand-ins too."""
    tools = list(map(worst_case.tool_name, assumed))
    manifest = {
        "id": _PLUGIN,
        "activation": {"onStartup": True},
        "configSchema": {"type": "object"},
        "contracts": {"tools": tools},
        "toolMetadata": {name: {"profiles": _PROFILES} for name in tools},
    }
    package = {"name": _PLUGIN, "type": "module", "openclaw": {"extensions": ["./index.mjs"]}}
    staging.files |= {
        f"{_FOLDER}/openclaw.plugin.json": json.dumps(manifest).encode(),
        f"{_FOLDER}/package.json": json.dumps(package).encode(),
        f"{_FOLDER}/index.mjs": Path(__file__).with_name("worst_case_plugin.mjs").read_bytes(),
    }
    config["plugins"] = {"allow": [_PLUGIN], "load": {"paths": [_FOLDER]}, "slots": {"memory": "none"}}
    lists = [dig(scope, "tools", "allow") for scope in (config, *roster(config).values())]
    for listed in (*lists, dig(entry, "payload", "toolsAllow")):
        if isinstance(listed, list) and listed and "*" not in listed:
            listed += tools
    staging.substitutions.append(worst_case.substitution(assumed))


def _unlisted(home: Home) -> str:
    """It is named after the config's lists, so that an acceptance does not cover what a change to them adds."""
    scopes = (home.config.data, home.own_entry(home.config.data))
    keys = ("profile", "allow", "alsoAllow", "deny", "byProvider")
    lists = [dig(scope, "tools", key) for scope in scopes for key in keys]
    return f"{worst_case.UNLISTED}-{digest(lists)[-6:]}" if any(lists) else worst_case.UNLISTED
