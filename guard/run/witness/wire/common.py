"""What the dialects share."""

import json
from collections.abc import Iterable
from typing import Any

from aiohttp import web


def text_of(content: Any) -> str:
    """The text of a message, whether it is a string or a list of parts."""
    if isinstance(content, list):
        return "\n".join(text_of(part) for part in content)
    if isinstance(content, dict):
        return text_of(content.get("text"))
    return content if isinstance(content, str) else ""


def event_stream(events: Iterable[dict[str, Any]], tail: str = "") -> web.Response:
    lines = (
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )
    return web.Response(text="".join(lines) + tail, content_type="text/event-stream")
