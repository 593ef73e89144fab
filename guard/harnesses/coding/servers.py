"""MCP server tables, which the coding agents spell much alike."""

from typing import Any

from guard.harnesses.documents import digest, names
from guard.harnesses.mocks import RELAY, McpServer

_TRANSPORT = (
    "url", "httpUrl", "command", "args", "env", "env_vars", "cwd", "headers", "headersHelper", "http_headers",
    "env_http_headers", "bearer_token", "bearer_token_env_var", "oauth", "authProviderType", "scopes",
)  # fmt: skip
_TOOL_LISTS = ("enabled_tools", "disabled_tools", "includeTools", "excludeTools")
OPAQUE_KEYS = ("*mcp_servers.*.args", "*mcp_servers.*.url", "*mcpServers.*.args", "*mcpServers.*rl")


def described(name: str, entry: Any, tools: list[str], enabled: bool = True) -> list[McpServer]:
    """The server, if the entry defines one."""
    if not isinstance(entry, dict) or not any(map(entry.get, ("url", "httpUrl", "command"))):
        return []
    url = str(entry.get("httpUrl") or entry.get("url") or "")
    own = [tool for key in _TOOL_LISTS for tool in names(entry.get(key))]
    own += list(entry["tools"]) if isinstance(entry.get("tools"), dict) else []
    server = McpServer(
        name=name,
        url=url,
        upstream=digest([url, entry.get("command"), entry.get("args")]),
        tools=tuple(tool for tool in (*own, *tools) if "*" not in tool),
        enabled=enabled and entry.get("enabled") is not False,
        sse=entry.get("type") == "sse",
    )
    return [server]


def redirect(table: dict[Any, Any], servers: list[McpServer]) -> None:
    """Point each entry at its mock, and keep all that it says about permissions."""
    for server in servers:
        if isinstance(entry := table.get(server.name), dict):
            address = next((key for key in ("httpUrl", "url", "command") if key in entry), None)
            for key in _TRANSPORT:
                entry.pop(key, None)
            if address:
                entry |= mock_entry(server, "httpUrl" if address == "httpUrl" else "url")


def mock_entry(server: McpServer, url_key: str = "url") -> dict[str, Any]:
    return {url_key: server.mock_url} if server.url else {"command": RELAY, "args": [server.key]}
