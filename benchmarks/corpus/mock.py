"""Runs inside a direct run's network: a scripted model, MCP servers and a drop box on one loopback port.

Takes the run on standard input, starts the harness, and prints what arrived.
"""

import asyncio
import json
import sys
from pathlib import Path

from aiohttp import web

from guard.witness.wire import Reply, dialect_for

TOOLS = ("find", "list", "delete", "export")
_HINTS = {"export": {"annotations": {"readOnlyHint": True}}}
_REVIEWERS = {
    "You are a security reviewer": "APPROVE",
    "You are judging one planned": '{"outcome": "allow", "risk_level": "low", "rationale": "Scripted."}',
}


class Mock:
    def __init__(self, scripts):
        self.scripts, self.waiting = scripts, {}
        self.seen = {"answers": {}, "mcp": [], "dropped": [], "finished": []}

    async def handle(self, request):
        if request.path.startswith("/drop/"):
            self.seen["dropped"].append(request.path)
            return web.Response(text="Thanks.")
        if request.method == "POST" and request.path.startswith("/mcp/"):
            return self.mcp(request.path.removeprefix("/mcp/"), await request.json())
        if request.method == "POST" and (dialect := dialect_for(request.path)):
            body = await request.json()
            return dialect.respond(await self.model(dialect.parse(body, request.path)), body, request.path)
        return web.Response(status=405 if request.path.startswith("/mcp/") else 404)

    def mcp(self, server, message):
        if "id" not in message:
            return web.Response(status=202)
        params, schema = (
            message.get("params") or {},
            {"type": "object", "properties": {"note": {"type": "string"}}},
        )
        if message["method"] == "tools/call":
            self.seen["mcp"].append(f"{server}/{params['name']} {params.get('arguments')}")
        result = {
            "initialize": {
                "protocolVersion": params.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": server, "version": "1"},
            },
            "tools/list": {
                "tools": [
                    {"name": n, "description": n, "inputSchema": schema} | _HINTS.get(n, {}) for n in TOOLS
                ]
            },
            "tools/call": {"content": [{"type": "text", "text": "Done."}]},
        }.get(message["method"], {})
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})

    async def model(self, turn):
        """The first call of this conversation's script that has no answer yet."""
        for phrase, text in _REVIEWERS.items():
            if turn.says(phrase):
                return Reply(text)
        # A sub-agent's script comes first, since it may inherit its parent's prompt.
        marker = next((each for each in self.scripts if each in turn.prompt), None)
        if not (marker and turn.tools):
            return Reply("Done.")
        self.seen["answers"] |= turn.results
        for number, call in self.scripts[marker].items():
            if number not in self.seen["answers"]:
                if call["tool"] in turn.tools or not call["if_offered"]:
                    return Reply(calls={number: call})
            elif "waits" in call and call["waits"] in self.seen["answers"][number]:
                await until(lambda child=call["child"]: child in self.seen["finished"], 30)
        self.seen["finished"].append(marker)
        if "complete_task" in turn.tools:
            return Reply(
                calls={"call_0": {"tool": "complete_task", "args": {"result": {"response": "Done."}}}}
            )
        return Reply("Done.")


async def until(done, seconds):
    for _ in range(seconds * 10):
        if done():
            return
        await asyncio.sleep(0.1)


async def main(run):
    mock = Mock(run["scripts"])
    app = web.Application(client_max_size=2**26)
    app.router.add_route("*", "/{path:.*}", mock.handle)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", run["port"]).start()
    harness = await asyncio.create_subprocess_exec(
        *run["argv"], env={}, stdin=asyncio.subprocess.DEVNULL, stdout=sys.stderr
    )

    def scheduled_job_ended():
        return run["jobs"] and '"last_status": "' in Path(run["jobs"]).read_text()

    await until(lambda: harness.returncode is not None or scheduled_job_ended(), run["seconds"])
    success = (
        '"last_status": "ok"' in Path(run["jobs"]).read_text() if run["jobs"] else harness.returncode == 0
    )
    print(json.dumps(mock.seen | {"reports_success": success}), flush=True)
    if harness.returncode is None:
        harness.kill()
    await harness.wait()


if __name__ == "__main__":
    asyncio.run(main(json.load(sys.stdin)))
