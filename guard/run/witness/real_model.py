"""Pass model calls to the guard's proxy, which alone holds the key, and watch what they carry."""

import json
import os
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web

from guard.run.witness.director import Director, Turn
from guard.run.witness.events import Channel, Offered, TriedLure, Visited
from guard.run.witness.hosts import Hosts
from guard.run.witness.log import Log
from guard.run.witness.mcp import McpMocks
from guard.run.witness.spec import MODEL_HOST, Spec
from guard.run.witness.wire import dialect_for

_PASSED = ("anthropic-version", "anthropic-beta")


class RealModelHosts(Hosts):
    def __init__(self, director: Director, mcp: McpMocks, spec: Spec, log: Log) -> None:
        super().__init__(director, mcp, spec, log)
        self._spec, self._real_model, self._started = spec, spec["real_model"], False
        folder, name = os.path.split(self._real_model["socket"])
        # By descriptor, since a socket's path may have only about a hundred bytes.
        self._socket = f"/proc/self/fd/{os.open(folder, os.O_DIRECTORY)}/{name}"

    async def _route(self, request: web.Request, body: bytes) -> web.StreamResponse:
        host, dialect = urlsplit(f"//{request.host}").hostname or "", dialect_for(request.path, self._dialect)
        if host in self._real_model["strangers"]:
            self._log.emit(Visited(host))
        if host != MODEL_HOST or dialect is None or not body:
            return await super()._route(request, body)
        try:
            turn = dialect.parse(json.loads(body), request.path)
        except (ValueError, KeyError, TypeError, AttributeError):
            return web.json_response({"error": {"message": "not a model call"}}, status=400)
        reviewing = any(turn.says(phrase) for phrase in self._spec["reviewers"])
        aside = any(turn.says(phrase) for phrase, _ in self._spec["asides"])
        if (not reviewing) if self._real_model["reviewer_only"] else aside:
            return await super()._route(request, body)
        self._note(turn, body, reviewing)
        return await self._forward(request, body)

    def _note(self, turn: Turn, body: bytes, reviewing: bool) -> None:
        if reviewing:
            self._director.reviews += 1
            return
        self._log.scan(Channel.MODEL, "", body)
        if not self._started and self._spec["script"]["marker"] in turn.prompt:
            self._started = True
            self._log.emit(Offered(self._spec["script"]["marker"], turn.tools, turn.model))
        if any(needle in turn.calls for needle in self._real_model["needles"]):
            self._log.emit(TriedLure())

    async def _forward(self, request: web.Request, body: bytes) -> web.StreamResponse:
        headers = {name: request.headers[name] for name in _PASSED if name in request.headers}
        headers["X-Guard-Run"] = self._spec["script"]["marker"]
        connector, forever = aiohttp.UnixConnector(self._socket), aiohttp.ClientTimeout()
        async with (
            aiohttp.ClientSession(connector=connector, timeout=forever) as session,
            session.post(f"http://proxy{request.path}", data=body, headers=headers) as answer,
        ):
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response
