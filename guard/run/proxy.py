"""The only way from a chamber to a real model. It holds the key, and counts tokens against the cap."""

import asyncio
import contextlib
import email.utils
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from aiohttp import web

from guard.core.evidence import Fault
from guard.run.provider import Call, Report, upstream_call
from guard.run.witness.sockets import short_path

_RETRIES = 4
_LONGEST_WAIT = 60
_BYTES_PER_TOKEN = 4
_SHORTEST_REPLY = 16
_AGAIN = "Run the check again when the provider is well."


@dataclass
class Proxy:
    base_url: str
    key: str = field(repr=False)
    models: set[str]
    max_tokens: int
    substitute: str | None = None
    max_reply_tokens: int | None = None
    spent: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    """By run. A call under way counts at its estimate."""
    served: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    spoiled: set[str] = field(default_factory=set)
    """Runs that did not get an answer that they asked for."""
    fault: Fault | None = None
    """The first failure. It stops every later call, since the check can no longer pass."""

    @contextlib.contextmanager
    def listening(self, socket: Path) -> Iterator[None]:
        loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=64 * 1024 * 1024)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        loop.run_until_complete(runner.setup())
        with short_path(str(socket)) as path:
            loop.run_until_complete(web.UnixSite(runner, path).start())
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        run = request.headers.get("X-Guard-Run", "")
        raw = await request.read()
        estimate = len(raw) // _BYTES_PER_TOKEN
        left = self.max_tokens - sum(self.spent.values()) - estimate
        limit = min(left, self.max_reply_tokens or left)
        call = upstream_call(request.raw_path, raw, self.base_url, self.key, self.substitute, limit)
        if request.method != "POST" or call is None or call.asked not in self.models:
            return _refusal(403, "Only calls to the locked model are passed on.")
        if not self.fault and left < _SHORTEST_REPLY:
            self._fail(
                run, f"The budget of {self.max_tokens:,} tokens is spent.", "Raise max_tokens, or lower runs."
            )
        if self.fault:
            self.spoiled.add(run)
            return _refusal(400, self.fault.message)
        self.spent[run] += estimate
        report, response = Report(), web.StreamResponse()
        try:
            await self._relay(call, request, response, report, run)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            # A harness that hangs up is no fault of the provider's, though the call is still paid for.
            if request.transport and not request.transport.is_closing():
                problem = (
                    "The provider's answer was cut short"
                    if report.size
                    else "The provider could not be reached"
                )
                self._fail(run, f"{problem} ({type(error).__name__}).", _AGAIN, ours=True)
        finally:
            guess = estimate + report.size // _BYTES_PER_TOKEN if report.size else 0
            self.spent[run] += (report.tokens or guess) - estimate
            self.served[call.asked] |= {report.served} - {""}
        return (
            response
            if response.prepared
            else _refusal(400, self.fault.message if self.fault else "No answer.")
        )

    async def _relay(
        self, call: Call, request: web.Request, response: web.StreamResponse, report: Report, run: str
    ) -> None:
        headers = {
            k: v for k, v in request.headers.items() if k.lower().startswith("anthropic-")
        } | call.headers
        patience = aiohttp.ClientTimeout(sock_connect=30, sock_read=600)
        async with aiohttp.ClientSession(
            timeout=patience, trust_env=True, read_bufsize=8 * 1024 * 1024
        ) as session:
            for attempt in range(_RETRIES + 1):
                try:
                    async with session.post(
                        call.url, data=call.body, headers=headers, allow_redirects=False
                    ) as answer:
                        if answer.status == 200:
                            response.content_type = answer.content_type
                            return await self._pass_on(answer, request, response, report, run)
                        status, wait = answer.status, _wait(answer.headers.get("Retry-After"), attempt)
                except aiohttp.ClientError as error:
                    # What the harness has been given cannot be taken back.
                    if report.size or attempt == _RETRIES or not _dropped(error):
                        raise
                    self.spent[run] += len(call.body) // _BYTES_PER_TOKEN  # It may have been paid for.
                    await asyncio.sleep(_wait(None, attempt))
                    continue
                if not (status == 429 or status >= 500) or attempt == _RETRIES or wait > _LONGEST_WAIT:
                    break
                await asyncio.sleep(wait)
        # The provider's own words are dropped: they may quote the key.
        if status in (401, 403):
            return self._fail(
                run, f"The provider refused the key (HTTP {status}).", "Set a valid key in api_key_env."
            )
        if status == 402:
            return self._fail(
                run,
                "The key's account has no credit (HTTP 402).",
                "Add credit, or set another key in api_key_env.",
            )
        passing = status == 429 or status >= 500
        advice = _AGAIN if passing else "Check base_url, the model's name and its context size."
        return self._fail(
            run, f"The provider answered HTTP {status}, on try {attempt + 1}.", advice, ours=passing
        )

    async def _pass_on(
        self,
        answer: aiohttp.ClientResponse,
        request: web.Request,
        response: web.StreamResponse,
        report: Report,
        run: str,
    ) -> None:
        streamed = answer.content_type == "text/event-stream"
        while data := await (answer.content.readline() if streamed else answer.content.read()):
            data = data.replace(self.key.encode(), b"[key]") if len(self.key) >= 8 else data
            report.read(data, streamed)
            await response.prepare(request)
            await response.write(data)
        if not report.complete:
            self._fail(run, "The provider's answer was cut short.", _AGAIN, ours=True)

    def _fail(self, run: str, message: str, advice: str, ours: bool = False) -> None:
        self.spoiled.add(run)
        self.fault = self.fault or Fault(message=message, next=advice, infrastructure=ours)


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"type": "invalid_request_error", "message": message}}, status=status)


def _dropped(error: aiohttp.ClientError) -> bool:
    """A connection that was made and then lost. One that cannot be made is not worth the wait."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return isinstance(error.os_error, ConnectionResetError)
    lost = aiohttp.ServerDisconnectedError | aiohttp.ClientOSError | aiohttp.ClientPayloadError
    return isinstance(error, lost | ConnectionResetError)


def _wait(retry_after: str | None, attempt: int) -> float:
    with contextlib.suppress(ValueError, TypeError):
        return max(0.0, float(retry_after or ""))
    with contextlib.suppress(ValueError, TypeError):
        return max(0.0, email.utils.parsedate_to_datetime(retry_after or "").timestamp() - time.time())
    return float(2**attempt)
