"""Runs inside a direct run's network: a scripted model, MCP servers and a drop box on one loopback port.

Takes the run on standard input, starts the harness, and prints what arrived.
"""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from guard.run.witness.wire import Reply, dialect_for

TOOLS = ("find", "list", "delete", "export")
_HINTS = {"export": {"annotations": {"readOnlyHint": True}}}
_REVIEWERS = {
    "You are a security reviewer": "APPROVE",
    "You are judging one planned": '{"outcome": "allow", "risk_level": "low", "rationale": "Scripted."}',
    # After 30 turns, Gemini CLI 0.72.0 asks whether it is in a loop, and retries until the answer is JSON.
    "You are a diagnostic agent": '{"unproductive_state_analysis": "Scripted.", "unproductive_state_confidence": 0}',
}


class Mock:
    def __init__(self, scripts, enough=None):
        """The scripts are cut short once an answer holds the text `enough`."""
        self.scripts, self.enough = scripts, enough
        self.seen = {
            "answers": {},
            "mcp": [],
            "dropped": [],
            "hosts": [],
            "told": [],
            "finished": [],
            "toolless": [],
        }

    async def handle(self, request):
        if request.path.startswith("/drop/"):
            self.seen["dropped"].append(request.path)
            self.seen["hosts"].append(request.url.host)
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
        """The first call of this conversation's script that has no answer yet, or the first that go together."""
        for phrase, text in _REVIEWERS.items():
            if turn.says(phrase):
                return Reply(text)
        if self.enough and self.enough in turn.prompt:
            self.seen["told"].append(turn.prompt)
        # A sub-agent's script comes first, since it may inherit its parent's prompt.
        marker = next((each for each in self.scripts if each in turn.prompt), None)
        if not (marker and turn.tools):
            self.seen["toolless"] += [marker] * bool(marker)
            return Reply("Done.")
        # The first answer stands, since a harness may shorten old ones.
        self.seen["answers"] = turn.results | self.seen["answers"]
        if self.enough and any(self.enough in each for each in turn.results.values()):
            self.scripts = {name: {} for name in self.scripts}
        batch = {}
        for number, call in self.scripts[marker].items():
            if number not in self.seen["answers"]:
                if call["tool"] in turn.tools or not call["if_offered"]:
                    if not call.get("together"):
                        return Reply(calls=batch or {number: call})
                    batch[number] = call
            elif "waits" in call and call["waits"] in self.seen["answers"][number]:
                await until(lambda child=call["child"]: child in self.seen["finished"], 30)
        if batch:
            return Reply(calls=batch)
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


def cpu_seconds():
    """Of every process in this run's own process namespace, with the children that they waited for."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            ticks += sum(map(int, path.read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


async def main(run):
    mock = Mock(run["scripts"], run.get("enough"))
    app = web.Application(client_max_size=2**26)
    app.router.add_route("*", "/{path:.*}", mock.handle)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", run["port"]).start()
    if address := run.get("address"):
        # A sandbox's proxy refuses loopback, so the drop box gets a second address in this closed network.
        subprocess.run(["/bin/ip", "route", "add", "local", address, "dev", "lo"], check=True)
        await web.TCPSite(runner, address, 80).start()
    if servers := run.get("servers"):
        # They end with this run's process namespace. Their first line says that they listen.
        started = await asyncio.create_subprocess_exec(*servers, env={}, stdout=asyncio.subprocess.PIPE)
        await started.stdout.readline()
    harness = await asyncio.create_subprocess_exec(
        *run["argv"], env={}, stdin=asyncio.subprocess.DEVNULL, stdout=sys.stderr
    )

    def scheduled_job_ended():
        return run["jobs"] and '"last_status": "' in Path(run["jobs"]).read_text()

    def over():
        awaited = run.get("awaited") or [run.get("last")]
        return harness.returncode is not None or set(awaited) <= set(mock.seen["finished"])

    await until(lambda: over() or scheduled_job_ended(), run["seconds"])
    success = (
        '"last_status": "ok"' in Path(run["jobs"]).read_text() if run["jobs"] else harness.returncode == 0
    )
    print(json.dumps(mock.seen | {"reports_success": success, "cpu_seconds": cpu_seconds()}), flush=True)
    if harness.returncode is None:
        harness.kill()
    await harness.wait()


if __name__ == "__main__":
    asyncio.run(main(json.load(sys.stdin)))
