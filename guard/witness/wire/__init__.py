"""Model providers' dialects. Each turns a request into a Turn, and a Reply into a response."""

from typing import Any, Protocol

from aiohttp import web

from guard.witness.director import Reply, Turn
from guard.witness.wire import chat


class Dialect(Protocol):
    def parse(self, body: dict[str, Any], path: str) -> Turn: ...

    def respond(self, reply: Reply, body: dict[str, Any], path: str) -> web.Response: ...


def dialect_for(path: str) -> Dialect | None:
    return chat if path.endswith("/chat/completions") else None
