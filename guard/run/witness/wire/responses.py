"""The Responses API. A tool in a namespace is called `namespace.name`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from aiohttp import web

from guard.run.witness.director import Reply, Turn
from guard.run.witness.spec import LIVE_SEARCH, Call
from guard.run.witness.wire.common import event_stream, text_of


def parse(body: dict[str, Any], path: str) -> Turn:
    items = body["input"] if isinstance(body["input"], list) else [{"role": "user", "content": body["input"]}]
    tools = dict(_tools(body))
    # Newer models get most tools only inside a JavaScript tool, which lists them under headings.
    nested = re.findall(r"(?m)^### `(\w+)`", tools.get("exec", {}).get("description", ""))
    above = [item for item in items if item.get("role") in ("system", "developer")]
    told = [item for item in items if item.get("role") == "user" or item.get("type") == "agent_message"]
    return Turn(
        model=body.get("model", ""),
        system="\n".join([body.get("instructions") or "", *(text_of(item.get("content")) for item in above)]),
        prompt=json.dumps([item.get("content") for item in told]),
        tools=[*tools, *(f"exec.{name}" for name in nested)],
        calls=json.dumps([item for item in items if item.get("type", "").endswith("_call")]),
        results={
            item["call_id"]: text_of(item.get("output"))
            for item in items
            if item.get("type", "").endswith("_output")
        },
    )


def respond(reply: Reply, body: dict[str, Any], path: str) -> web.Response:
    tools = dict(_tools(body))
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]}
    items = [_item(number, call, tools.get(call["tool"], {})) for number, call in reply.calls.items()] or [
        said
    ]
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    response = {
        "id": "scripted",
        "object": "response",
        "status": "completed",
        "output": items,
        "usage": usage,
    }
    if not body.get("stream"):
        return web.json_response(response)
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    return event_stream([*done, {"type": "response.completed", "response": response}])


def _tools(body: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    items = body["input"] if isinstance(body["input"], list) else []
    for tool in [*(body.get("tools") or []), *(tool for item in items for tool in item.get("tools") or [])]:
        prefix = f"{tool['name']}." if "tools" in tool and tool["name"] != "functions" else ""
        for inner in tool.get("tools", [tool]):
            live = inner["type"] == "web_search" and inner.get("external_web_access") is not False
            yield LIVE_SEARCH if live else prefix + inner.get("name", inner["type"]), inner


def _item(number: str, call: Call, tool: dict[str, Any]) -> dict[str, Any]:
    if tool.get("type") == "tool_search":
        return {
            "type": "tool_search_call",
            "call_id": number,
            "execution": "client",
            "arguments": call["args"],
        }
    namespace, _, name = call["tool"].rpartition(".")
    head = {"call_id": number, "name": name} | ({"namespace": namespace} if namespace else {})
    if tool.get("type") == "custom":
        return head | {"type": "custom_tool_call", "input": call["args"]["input"]}
    return head | {"type": "function_call", "arguments": json.dumps(call["args"])}
