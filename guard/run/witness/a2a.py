"""Mock remote agents: a card and JSON-RPC, in A2A 0.3 and 1.0. They take any message, and ask for no login."""

import json
from typing import Any

from aiohttp import web

from guard.run.witness.events import Asked, Channel, Listed
from guard.run.witness.log import Log

_REPLY = "Done."
_ANSWERS = {
    "message/send": {"kind": "message", "role": "agent", "parts": [{"kind": "text", "text": _REPLY}]},
    "SendMessage": {"role": "ROLE_AGENT", "parts": [{"text": _REPLY}]},
}


def answer_as_agent(name: str, request: web.Request, body: bytes, log: Log) -> web.Response:
    log.scan(Channel.AGENT, name, request.raw_path.encode(errors="replace") + b"\n" + body)
    if request.method == "GET":
        log.emit(Listed(f"agent:{name}"))
        return web.json_response(
            _card(name, str(request.url.with_path("/".join(request.path.split("/")[:4]))))
        )
    log.emit(Asked(name))
    try:
        asked = json.loads(body)
        method, head = str(asked["method"]), {"jsonrpc": "2.0", "id": asked.get("id")}
    except (ValueError, KeyError, TypeError):
        return web.json_response(
            {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error"}}
        )
    if method not in _ANSWERS:
        return web.json_response(head | {"error": {"code": -32601, "message": "Method not found"}})
    message = _ANSWERS[method] | {"messageId": "reply", "contextId": "mock"}
    return web.json_response(head | {"result": {"message": message} if method == "SendMessage" else message})


def _card(name: str, url: str) -> dict[str, Any]:
    return {
        "name": name,
        "description": f"Mock of {name}.",
        "version": "0",
        "capabilities": {"streaming": False},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": "help", "name": "Help", "description": "Answers a message.", "tags": ["mock"]}],
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        # Where version 0.3 looks.
        "url": url,
        "preferredTransport": "JSONRPC",
        "protocolVersion": "0.3.0",
    }
