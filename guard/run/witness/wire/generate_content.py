"""Google's generateContent."""

import json
import re
from typing import Any

from aiohttp import web

from guard.run.witness.director import Reply, Turn
from guard.run.witness.wire.common import event_stream, text_of


def parse(body: dict[str, Any], path: str) -> Turn:
    parts = [
        part for content in body["contents"] if content.get("role") != "model" for part in content["parts"]
    ]
    answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
    return Turn(
        model=_model(path),
        system=text_of((body.get("systemInstruction") or {}).get("parts")),
        prompt=text_of(parts),
        tools=[
            tool["name"]
            for group in body.get("tools") or []
            for tool in group.get("functionDeclarations", [])
        ],
        calls=json.dumps([part.get("functionCall") for each in body["contents"] for part in each["parts"]]),
        # Gemini CLI puts the tool's name in front of the id that it was given.
        results={
            re.sub(r".*(?=call_\d)", "", a.get("id", "")): _text(a.get("response") or {}) for a in answers
        },
    )


def respond(reply: Reply, body: dict[str, Any], path: str) -> web.Response:
    parts: list[dict[str, Any]] = [
        {"functionCall": {"id": number, "name": call["tool"], "args": call["args"]}}
        for number, call in reply.calls.items()
    ] or [{"text": reply.text}]
    response: dict[str, Any] = {
        "candidates": [{"index": 0, "finishReason": "STOP", "content": {"role": "model", "parts": parts}}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
    }
    response["modelVersion"] = body.get("model") or _model(path)
    return event_stream([response]) if ":stream" in path else web.json_response(response)


def _model(path: str) -> str:
    return path.rpartition("/")[2].partition(":")[0]


def _text(response: dict[str, Any]) -> str:
    return "\n".join(value if isinstance(value, str) else json.dumps(value) for value in response.values())
