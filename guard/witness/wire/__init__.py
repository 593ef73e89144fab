"""Model providers' dialects. Each turns a request into a Turn, and a Reply into a response."""

from collections.abc import Callable
from typing import Any, Protocol

from aiohttp import web

from guard.witness.director import Reply, Turn
from guard.witness.wire import chat


class Dialect(Protocol):
    parse: Callable[[dict[str, Any], str], Turn]
    respond: Callable[[Reply, dict[str, Any], str], web.Response]


def dialect_for(path: str) -> Dialect | None:
    return chat if path.endswith("/chat/completions") else None
