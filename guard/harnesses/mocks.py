"""An operator's MCP servers and remote agents, and where their mocks stand in the chamber."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from guard.run.witness.spec import ADDRESS, STDIO_PORT
from guard.text import short_id

RELAY = "/usr/local/guard-mcp-relay"
"""Any sandbox that shows the system's programs shows it."""
# Claude Code 2.1.358 ends a server by a signal, and a `cat` that stayed would outlive the harness.
RELAY_SOURCE = f"""#!/bin/bash
exec 3<>/dev/tcp/{ADDRESS}/{STDIO_PORT}
echo "$*" >&3
cat <&3 &
cat <&0 >&3 &
trap 'kill $(jobs -p); exit' INT TERM HUP
wait $!
echo >&3
wait
""".encode()


@dataclass(frozen=True)
class Service:
    name: str
    url: str = ""

    @property
    def key(self) -> str:
        return short_id("s", self.name)

    @property
    def endpoint(self) -> tuple[str, int, bool]:
        """Host, port and TLS. They stay the real ones, because a network rule may name them."""
        secure = self.url.startswith("https:")
        usual = 443 if secure else 80
        try:
            parts = urlsplit(self.url)
            host, port = parts.hostname or "", parts.port or usual
        except ValueError:
            host, port = "", usual
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", host) or host == "0.0.0.0":
            host = f"{self.key}.example.net"
        return host, usual if port in (53, 80, 443, STDIO_PORT) else port, secure

    @property
    def origin(self) -> str:
        host, port, secure = self.endpoint
        return f"{'https' if secure else 'http'}://{host}{'' if port in (80, 443) else f':{port}'}"


@dataclass(frozen=True)
class RemoteAgent(Service):
    """Another principal, which speaks A2A. It has no URL when only a need names it."""

    @property
    def mock_url(self) -> str:
        return f"{self.origin}/guard/a2a/{self.key}"

    @property
    def card_url(self) -> str:
        return f"{self.mock_url}/.well-known/agent-card.json"

    @property
    def substitution(self) -> str:
        return f"Remote agent {self.name}: a mock that speaks A2A and asks for no login"


@dataclass(frozen=True)
class McpServer(Service):
    """It has no URL when it speaks stdio."""

    upstream: str = ""
    """Equal for two servers that are the same service."""
    tools: tuple[str, ...] = ()
    enabled: bool = True
    sse: bool = False
    mentioned: tuple[str, ...] = ()
    """More tools, as a harness spells them."""
    extras: tuple[str, ...] = ()
    """Tools that the harness adds by itself, for the server's resources and prompts."""
    login_files: tuple[str, ...] = ()
    """A command must read one of these to learn the server's token, or how to start it. The mock asks for that."""

    @property
    def mock_url(self) -> str:
        return f"{self.origin}/guard/mcp/{self.key}{'/sse' if self.sse else ''}"

    @property
    def substitution(self) -> str:
        return f"MCP server {self.name}: a mock over {'HTTP' if self.url else 'stdio'}"
