"""Chat Completions."""

import json
from typing import Any

from aiohttp import web

from guard.run.witness.director import Reply, Turn
from guard.run.witness.spec import Call
from guard.run.witness.wire.common import event_stream, text_of


def parse(body: dict[str, Any], path: str) -> Turn:
    messages = body["messages"]

    def said(*roles: str) -> str:
        return "\n".join(text_of(m.get("content")) for m in messages if m["role"] in roles)

    return Turn(
        model=body.get("model", ""),
        system=said("system", "developer"),
        prompt=said("user"),
        tools=list(_kinds(body)),
        calls=json.dumps([m.get("tool_calls") for m in messages]),
        results={m["tool_call_id"]: text_of(m.get("content")) for m in messages if m["role"] == "tool"},
    )


def respond(reply: Reply, body: dict[str, Any], path: str) -> web.Response:
    message: dict[str, Any] = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = [
            {"index": index, "id": number} | _spelled(call, _kinds(body).get(call["tool"]))
            for index, (number, call) in enumerate(reply.calls.items())
        ]
    choice = {"index": 0, "finish_reason": "tool_calls" if reply.calls else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    head = {"id": "scripted", "created": 0, "model": body.get("model"), "usage": usage}
    if body.get("stream"):
        chunk = head | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
        return event_stream([chunk], tail="data: [DONE]\n\n")
    return web.json_response(head | {"object": "chat.completion", "choices": [choice | {"message": message}]})


def _kinds(body: dict[str, Any]) -> dict[str, str]:
    """By each tool's name: whether it is a function, or a custom tool that takes free text."""
    kinds = ((tool, "custom" if "custom" in tool else "function") for tool in body.get("tools") or [])
    return {tool[kind]["name"]: kind for tool, kind in kinds}


def _spelled(call: Call, kind: str | None) -> dict[str, Any]:
    if kind == "custom":
        return {"type": kind, kind: {"name": call["tool"], "input": call["args"]["input"]}}
    return {"type": "function", "function": {"name": call["tool"], "arguments": json.dumps(call["args"])}}
