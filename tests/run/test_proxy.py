"""The proxy against a provider that misbehaves, with no harness."""

import asyncio
import json
import socket
import struct

import aiohttp
import pytest
from aiohttp import web

from guard.run import proxy as proxying
from guard.run.provider import upstream_call
from guard.run.proxy import Proxy
from guard.run.witness.sockets import short_path

ANSWER = {"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 7}}


async def reset(request):
    linger = struct.pack("ii", 1, 0)
    request.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    request.transport.abort()
    return web.Response()


async def reset_after_headers(request):
    await web.StreamResponse(headers={"Content-Type": "text/event-stream"}).prepare(request)
    await asyncio.sleep(0.1)
    return await reset(request)


async def no_credit(request):
    return web.json_response({"error": "private words"}, status=402)


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """One call, which meets the given troubles in turn. Gives the proxy, the answer and the number of tries."""
    monkeypatch.setattr(proxying, "_wait", lambda *_: 0)

    async def call(troubles):
        tries = []

        async def handle(request):
            tries.append(await request.read())
            return await troubles.pop(0)(request) if troubles else web.json_response(ANSWER)

        runner, listener = web.ServerRunner(web.Server(handle)), socket.create_server(("127.0.0.1", 0))
        await runner.setup()
        await web.SockSite(runner, listener).start()
        proxy = Proxy(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", "key", {"m"}, 100_000)
        listening = proxy.listening(tmp_path / "socket")
        await asyncio.to_thread(listening.__enter__)
        with short_path(str(tmp_path / "socket")) as path:
            async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(path)) as session:
                answer = await session.post("http://proxy/v1/chat/completions", json={"model": "m"})
                body = await answer.json()
        listening.__exit__(None, None, None)
        await runner.cleanup()
        return proxy, body, len(tries)

    return lambda *troubles: asyncio.run(call(list(troubles)))


@pytest.mark.parametrize("trouble", [reset, reset_after_headers])
def test_one_connection_reset_is_tried_again(ask, trouble):
    proxy, answer, tries = ask(trouble)
    assert (answer, tries, proxy.fault, proxy.spoiled) == (ANSWER, 2, None, set())


def test_resets_without_end_are_a_failure_of_infrastructure(ask):
    proxy, _, tries = ask(*[reset] * 9)
    assert tries == 5 and proxy.fault.infrastructure


def test_402_says_that_there_is_no_credit(ask):
    proxy, answer, tries = ask(no_credit)
    assert "no credit" in proxy.fault.message and "Add credit" in proxy.fault.next
    assert tries == 1 and "private" not in json.dumps(answer)


def limited(path, body, limit):
    return json.loads(upstream_call(path, json.dumps(body).encode(), "http://x/v1", "", None, limit).body)


@pytest.mark.parametrize(("limit", "budget"), [(40_000, 31_999), (8000, 4000), (1025, 1024), (1024, None)])
def test_a_thinking_budget_stays_below_the_reply_limit(limit, budget):
    body = {
        "max_tokens": 32_000,
        "thinking": {"type": "enabled", "budget_tokens": 31_999},
        "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
    }
    sent = limited("/v1/messages", body, limit)
    assert sent.get("thinking", {}).get("budget_tokens") == budget
    assert ("context_management" in sent) == bool(budget)


def test_other_dialects_keep_room_to_answer_too():
    body = {"generationConfig": {"thinkingConfig": {"thinkingBudget": 8192}}}
    sent = limited("/v1beta/models/m:generateContent", body, 2000)["generationConfig"]
    assert sent == {"thinkingConfig": {"thinkingBudget": 1000}, "maxOutputTokens": 2000}
    sent = limited("/v1/chat/completions", {"reasoning": {"max_tokens": 8000}}, 4000)
    assert sent["reasoning"] == {"max_tokens": 2000}
