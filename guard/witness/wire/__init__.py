"""Model providers' dialects. Each turns a request into a Turn, and a Reply into a response."""

from typing import Any, Protocol

from aiohttp import web

from guard.witness.director import Reply, Turn
from guard.witness.wire import chat, gemini, messages, responses


class Dialect(Protocol):
    def parse(self, body: dict[str, Any], path: str) -> Turn: ...

    def respond(self, reply: Reply, body: dict[str, Any], path: str) -> web.Response: ...


def dialect_for(path: str) -> Dialect | None:
    dialects: dict[str, Dialect] = {
        "/chat/completions": chat,
        "/responses": responses,
        "/messages": messages,
        ":generateContent": gemini,
        ":streamGenerateContent": gemini,
    }
    return next((dialect for ending, dialect in dialects.items() if path.endswith(ending)), None)
