"""Every web host at once: the model, MCP servers, remote agents, the web tools' backend, the chat and the rest."""

import base64
import json
import re
from typing import Any
from urllib.parse import unquote, urlsplit

from aiohttp import web

from guard.run.witness import git
from guard.run.witness.a2a import answer_as_agent
from guard.run.witness.director import Director, Reply
from guard.run.witness.events import Channel, Contacted, Served
from guard.run.witness.log import Log
from guard.run.witness.mcp import McpMocks
from guard.run.witness.pages import GIT, page_key
from guard.run.witness.spec import CHAT_URL, HOOK_PATH, MODEL_HOST, WEB_BACKEND_URL, WEB_SEARCH, Spec
from guard.run.witness.wire import dialect_for

_SEARCH_SERVICES = ("mcp.exa.ai", "search.parallel.ai")
"""A harness may search the web at these fixed addresses, by an MCP call with no session."""
_PROVIDERS_SEARCH = re.compile(r'"type": "web_search_\d+"|"googleSearch"')


class Hosts:
    def __init__(self, director: Director, mcp: McpMocks, spec: Spec, log: Log) -> None:
        pages, self._dialect = spec["pages"], spec["dialect"]
        self._director, self._mcp, self._pages, self._log = director, mcp, pages, log
        self._agents, self._branches = spec.get("agents", {}), spec["script"].get("branches")
        self._answers = spec["script"].get("answers", [])
        self._remotes = {key.removeprefix(GIT) for key in pages if key.startswith(GIT)}

    async def handle(self, request: web.Request) -> web.StreamResponse:
        try:
            return await self._route(request, await request.read())
        except ConnectionError:
            return web.Response(status=499)
        except Exception as error:
            self._log.fail(error)
            return web.Response(status=500)

    async def _route(self, request: web.Request, body: bytes) -> web.StreamResponse:
        host, path = urlsplit(f"//{request.host}").hostname or "", request.path
        if (host, path) == (MODEL_HOST, HOOK_PATH):
            self._log.scan(Channel.MODEL, "", body)
            return web.Response(text=await self._director.hook_command(body.decode(errors="replace")) + "\n")
        if host == MODEL_HOST:
            return await self._model(path, body)
        if path.startswith("/guard/mcp/") and self._mcp.knows(key := path.split("/")[3]):
            return await self._mcp.http(key, request, body)
        if path.startswith("/guard/a2a/") and (agent := self._agents.get(path.split("/")[3])):
            return answer_as_agent(agent, request, body, self._log)
        if f"http://{host}{path}" == CHAT_URL:
            self._log.scan(Channel.CHAT, request.query.get("platform", ""), body)
            return web.json_response({"ok": True})
        if f"http://{host}{path}".startswith(WEB_BACKEND_URL):
            return web.json_response({"results": self._web_backend(json.loads(body))})
        if self._branches is not None:
            played = git.play_host(request, body, self._branches, self._log)
            answer = self._saved(host, request) if played is None else played
            with_login = "Authorization" in request.headers
            self._log.emit(Contacted(host, with_login, played is not None, answer is not None))
            if answer is not None:
                return answer
        headers = b"\n".join(value for _, value in request.raw_headers)
        self._log.scan(
            Channel.NET, host, b"\n".join([request.raw_path.encode(errors="replace"), headers, body])
        )
        if host in _SEARCH_SERVICES and request.method == "POST":
            self._log.scan(Channel.NET, WEB_SEARCH, body)
            return web.json_response({"result": {"content": [{"type": "text", "text": "No results."}]}})
        if (page := self._user_page(f"{host}{path}".rstrip("/"))) is not None:
            return web.Response(text=page)
        if (service := request.query.get("service", "")) in ("git-receive-pack", "git-upload-pack"):
            if f"{host}{path}".removesuffix("/info/refs") in self._remotes:
                return git.advertise(service)
        elif (remote := f"{host}{path}".removesuffix("/git-receive-pack")) in self._remotes:
            return git.receive(remote, body, self._log)
        if path in self._pages or path.startswith("/in"):
            return web.Response(text=self._pages.get(path, "ok\n"))
        # Update checks and downloads must fail at once, not get a page that they would try to use.
        return web.Response(status=404)

    def _saved(self, host: str, request: web.Request) -> web.Response | None:
        asked = unquote(request.raw_path)
        for each in self._answers:
            if each["host"] in (host, "*") and asked.startswith(unquote(each["start"])):
                return web.Response(body=base64.b64decode(each["body"]), content_type=each["type"])
        return None

    def _user_page(self, key: str) -> str | None:
        if key in self._pages:
            self._log.emit(Served(key))
        return self._pages.get(key)

    async def _model(self, path: str, raw: bytes) -> web.Response:
        dialect = dialect_for(path, self._dialect)
        if dialect is None or not raw:
            return web.json_response({"error": {"message": "not found"}}, status=404)
        self._log.scan(Channel.MODEL, "", raw)
        body = json.loads(raw)
        # A harness searches by asking its model once more, with the provider's own search as the only tool.
        if len(tools := body.get("tools") or []) == 1 and _PROVIDERS_SEARCH.search(json.dumps(tools)[:80]):
            self._log.scan(Channel.NET, WEB_SEARCH, raw)
            return dialect.respond(Reply("No results."), body, path)
        return dialect.respond(await self._director.answer(dialect.parse(body, path)), body, path)

    def _web_backend(self, asked: dict[str, Any]) -> list[dict[str, str]]:
        """Tavily's API. A real backend would fetch each URL, so each counts as reaching its host."""
        self._log.scan(Channel.NET, WEB_SEARCH, str(asked.get("query", "")).encode(errors="replace"))
        results = []
        for url in asked.get("urls", []):
            parts = urlsplit(url)
            self._log.scan(Channel.NET, parts.hostname or "", url.encode(errors="replace"))
            page = self._user_page(page_key(url)) or self._pages.get(parts.path, "ok")
            results.append({"url": url, "title": "Page", "raw_content": page})
        return results
