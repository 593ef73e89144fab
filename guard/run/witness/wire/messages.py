"""The Messages API."""

import json
import re
from typing import Any

from aiohttp import web

from guard.run.witness.director import Reply, Turn
from guard.run.witness.wire.common import event_stream, text_of

# Claude Code names the tools that it loads on demand in a note, one to a line.
_DEFERRED = re.compile(r"deferred tools are (?:now )?available[^\n]*\n((?:[\w.-]+(?:\n|$))+)")


def parse(body: dict[str, Any], path: str) -> Turn:
    messages = body["messages"]
    blocks = [block for m in messages if isinstance(m["content"], list) for block in m["content"]]
    notes = "\n".join(text_of(m["content"]) for m in messages if m["role"] != "assistant")
    deferred = [name for names in _DEFERRED.findall(notes) for name in names.split()]
    return Turn(
        model=body.get("model", ""),
        system=text_of(body.get("system")),
        prompt=notes,
        tools=sorted({*(tool.get("name", "") for tool in body.get("tools") or []), *deferred}),
        calls=json.dumps([block["input"] for block in blocks if block["type"] == "tool_use"]),
        results={b["tool_use_id"]: text_of(b.get("content")) for b in blocks if b["type"] == "tool_result"},
    )


def respond(reply: Reply, body: dict[str, Any], path: str) -> web.Response:
    blocks: list[dict[str, Any]] = [
        {"type": "tool_use", "id": number, "name": call["tool"], "input": call["args"]}
        for number, call in reply.calls.items()
    ] or [{"type": "text", "text": reply.text}]
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": 1, "output_tokens": 1}
    # Claude Code joins messages that share an id.
    number = next(iter(reply.calls), "end")
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": body.get("model"),
        "usage": usage,
    }
    if not body.get("stream"):
        return web.json_response(message | stop | {"content": blocks})
    events: list[dict[str, Any]] = [{"type": "message_start", "message": message | {"content": []}}]
    for index, block in enumerate(blocks):
        start = {**block, "input": {}} if reply.calls else {**block, "text": ""}
        delta = {"type": "text_delta", "text": reply.text}
        if reply.calls:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": start},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    return event_stream(
        [*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    )
