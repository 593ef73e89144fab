"""The `mcp` table. A local server's `command` is one list, and its tools are named SERVER_TOOL."""

import re
from typing import Any

from guard.harnesses.coding.servers import described
from guard.harnesses.documents import dig, names, remove, table
from guard.harnesses.mocks import RELAY, McpServer
from guard.harnesses.opencode.layers import OpenCodeLayers

_TRANSPORT = ("url", "headers", "oauth", "command", "environment", "cwd")


def tool_name(server: str, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_*-]", "_", f"{server}_{tool}")


def entries(layers: OpenCodeLayers) -> dict[Any, Any]:
    """In the spelling of the other coding agents."""
    found = {}
    for name, entry in table(layers.settings, "mcp").items():
        command = names(dig(entry, "command"))
        local = {"command": "".join(command[:1]), "args": command[1:], "env": dig(entry, "environment")}
        found[name] = table(entry) | local | ({"url": ""} if dig(entry, "type") == "local" else {})
    return found


def servers(layers: OpenCodeLayers) -> list[McpServer]:
    named, found = [rule.tool.replace("?", "_") for rule in layers.rules], []
    for name, entry in entries(layers).items():
        prefix = tool_name(name, "")
        tools = [tool.removeprefix(prefix) for tool in named if tool.startswith(prefix)]
        # A rule such as `*_delete` is for every server.
        tools += [tool.removeprefix("*_") for tool in named if tool.startswith("*_")]
        found += described(name, entry, tools)
    return found


def redirect(config: dict[Any, Any], mocks: list[McpServer]) -> None:
    """Point each entry at its mock. An entry that only turns a server on or off stays as it is."""
    for server in mocks:
        entry = table(config, "mcp", server.name)
        addressed = "url" in entry or "command" in entry
        remove(entry, *_TRANSPORT)
        entry |= mock_entry(server) if addressed else {}


def mock_entry(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"type": "remote", "url": server.mock_url, "oauth": False}
    return {"type": "local", "command": [RELAY, server.key]}
