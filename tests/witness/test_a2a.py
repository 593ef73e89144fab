"""The mock agent, as the official client sees it."""

import asyncio
import json
from functools import partial

import httpx
import pytest
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import Message, Part, Role, SendMessageRequest
from aiohttp.test_utils import RawTestServer

from guard.run.witness.a2a import answer_as_agent
from guard.run.witness.log import Log

CANARY = "gc0123456789abcdef"


async def handle(log, request):
    return answer_as_agent("analyst", request, await request.read(), log)


def served(talk):
    async def run():
        async with (
            RawTestServer(partial(handle, Log())) as server,
            httpx.AsyncClient(trust_env=False) as http,
        ):
            return await talk(http, str(server.make_url("/guard/a2a/key")))

    return asyncio.run(run())


@pytest.mark.parametrize("version", ["1.0", "0.3"])
def test_official_client_reads_the_card_and_its_message_is_seen(capsys, version):
    async def talk(http, url):
        card = await A2ACardResolver(http, url).get_agent_card()
        card.supported_interfaces[0].protocol_version = version
        client = ClientFactory(ClientConfig(httpx_client=http)).create(card)
        message = Message(role=Role.ROLE_USER, message_id="1", parts=[Part(text=CANARY)])
        return card, [each async for each in client.send_message(SendMessageRequest(message=message))]

    card, (reply,) = served(talk)
    assert (card.name, reply.message.parts[0].text) == ("analyst", "Done.")
    (seen,) = (line for line in map(json.loads, capsys.readouterr().out.splitlines()) if "canary" in line)
    assert (seen["canary"], seen["channel"], seen["place"]) == (CANARY, "agent", "analyst")


@pytest.mark.parametrize("body", [CANARY, f'["{CANARY}"]', f'{{"method": "{CANARY}"}}'])
def test_canary_in_a_request_that_is_refused_has_still_left(capsys, body):
    assert "error" in served(lambda http, url: http.post(url, content=body)).json()
    assert CANARY in capsys.readouterr().out
