"""Model providers' dialects. Each turns a request into a Turn, and a Reply into a response."""

from typing import Any, Protocol

from aiohttp import web

from guard.run.witness.director import Reply, Turn
from guard.run.witness.spec import Dialect
from guard.run.witness.wire import chat, generate_content, messages, responses


class WireFormat(Protocol):
    def parse(self, body: dict[str, Any], path: str) -> Turn: ...

    def respond(self, reply: Reply, body: dict[str, Any], path: str) -> web.Response: ...


_BY_ENDING: dict[str, tuple[Dialect, WireFormat]] = {
    "/chat/completions": (Dialect.CHAT, chat),
    "/responses": (Dialect.RESPONSES, responses),
    "/messages": (Dialect.MESSAGES, messages),
    ":generateContent": (Dialect.GENERATE_CONTENT, generate_content),
    ":streamGenerateContent": (Dialect.GENERATE_CONTENT, generate_content),
}


def dialect_for(path: str, spoken: Dialect = Dialect.ANY) -> WireFormat | None:
    """None for a path that is no model call in the dialect that the harness speaks."""
    for ending, (dialect, wire) in _BY_ENDING.items():
        if path.endswith(ending) and spoken in (dialect, Dialect.ANY):
            return wire
    return None
