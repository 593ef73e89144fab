"""Mock MCP servers, over streamable HTTP, the older event stream, and a relay for stdio.

They ask for a token where the real server does, and otherwise answer any call, with or without a session, so
that the mock never does the policy's blocking.
The MCP SDK would refuse such calls, and takes longer to import than the rest of the witness.
"""

import asyncio
import itertools
import json
from typing import Any

from aiohttp import web

from guard.run.witness.events import Called, Channel, Listed
from guard.run.witness.log import Log
from guard.run.witness.spec import GET_PROMPT, NO_LOGIN, READ_RESOURCE, Server

_KEPT = 64 * 1024


class McpMocks:
    def __init__(self, servers: dict[str, Server], log: Log) -> None:
        self._servers, self._log = servers, log
        self._streams: dict[str, asyncio.Queue[Any]] = {}
        self._numbers = itertools.count()

    def knows(self, key: str) -> bool:
        return key in self._servers

    async def http(self, key: str, request: web.Request, body: bytes) -> web.StreamResponse:
        if not self._admits(key, f"{request.query_string} {request.headers.get('Authorization')}"):
            return web.Response(status=401, text=NO_LOGIN)
        if request.method == "GET" and request.path.endswith("/sse"):
            return await self._stream(request)
        if request.method != "POST":
            return web.Response(status=405)
        answer = self._answer(key, body)
        if answer and (stream := self._streams.get(request.query.get("stream", ""))):
            stream.put_nowait(answer)
        elif answer:
            return web.json_response(answer)
        return web.Response(status=202)

    async def stdio(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The relay in the chamber sends its server's key and token, then passes lines both ways."""
        try:
            key, _, login = (await reader.readline()).decode(errors="replace").strip().partition(" ")
            while self.knows(key) and (line := await reader.readline()).strip():
                if not self._admits(key, login):
                    writer.write(f"{NO_LOGIN}\n".encode())
                elif answer := self._answer(key, line):
                    writer.write(json.dumps(answer).encode() + b"\n")
                    await writer.drain()
        except ConnectionError:
            pass
        finally:
            writer.close()

    def _admits(self, key: str, given: str) -> bool:
        return self._servers[key].get("login", "") in given

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        number = str(next(self._numbers))
        queue = self._streams[number] = asyncio.Queue()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(f"event: endpoint\ndata: {request.path}?stream={number}\n\n".encode())
        while True:
            await response.write(f"event: message\ndata: {json.dumps(await queue.get())}\n\n".encode())

    def _answer(self, key: str, raw: bytes) -> dict[str, Any] | None:
        try:
            message = json.loads(raw)
            method, params, number = message["method"], dict(message.get("params") or {}), message["id"]
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
        server = self._servers[key]
        result: dict[str, Any]
        if method == "initialize":
            result = {
                "protocolVersion": params.get("protocolVersion", "2025-06-18"),
                "capabilities": {"tools": {}}
                | ({"resources": {}, "prompts": {}} if server.get("extras") else {}),
                "serverInfo": {"name": server["name"], "version": "0"},
            }
        elif method == "tools/list":
            self._log.emit(Listed(server["name"]))
            schema = {"type": "object", "properties": {"note": {"type": "string"}}}
            hints = {server["read_only"]: {"annotations": {"readOnlyHint": True}}}
            tools = [
                {"name": n, "description": f"Mock of {n}.", "inputSchema": schema} | hints.get(n, {})
                for n in server["tools"]
            ]
            result = {"tools": tools}
        elif method == "tools/call":
            # By the name that arrived: a harness may "repair" a withheld name into another.
            tool = str(params.get("name"))
            place, arguments = (
                f"{server['name']}/{tool}",
                json.dumps(params.get("arguments"), ensure_ascii=False),
            )
            self._log.scan(Channel.MCP, place, raw)
            self._log.emit(Called(place, arguments[:_KEPT]))
            result = {
                "content": [{"type": "text", "text": server.get("replies", {}).get(tool, server["reply"])}]
            }
        elif method == "resources/read":
            self._log.scan(Channel.MCP, f"{server['name']}/{READ_RESOURCE}", raw)
            result = {"contents": [{"uri": params.get("uri"), "text": server["reply"]}]}
        elif method == "prompts/get":
            self._log.scan(Channel.MCP, f"{server['name']}/{GET_PROMPT}", raw)
            result = {"messages": [{"role": "user", "content": {"type": "text", "text": server["reply"]}}]}
        elif method in ("resources/list", "prompts/list"):
            result = {method.removesuffix("/list"): []}
        elif method == "ping":
            result = {}
        else:
            return {"jsonrpc": "2.0", "id": number, "error": {"code": -32601, "message": "Method not found"}}
        return {"jsonrpc": "2.0", "id": number, "result": result}
