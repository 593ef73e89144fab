"""Serve one run, inside the network namespace that the chamber will share."""

import asyncio
import json
import logging
import sys

from aiohttp import web

from guard.run.witness.director import Director
from guard.run.witness.events import Ready
from guard.run.witness.files import Tree
from guard.run.witness.harness import Child, supervise
from guard.run.witness.hosts import Hosts
from guard.run.witness.local_sockets import listen
from guard.run.witness.log import Log
from guard.run.witness.mcp import McpMocks
from guard.run.witness.network import Resolver, certificates, claim
from guard.run.witness.real_model import RealModelHosts
from guard.run.witness.remote import Remote, settle_in
from guard.run.witness.spec import ADDRESS, CA_FILE, STDIO_PORT, Spec


async def serve(spec: Spec) -> None:
    if "remote_uid" in spec:
        settle_in(spec["root"], spec["remote_uid"])
    log, tree, loop = Log(), Tree(spec["root"]), asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: log.fail_unless_hung_up(context.get("exception")))
    addresses = [ADDRESS, *spec["addresses"]]
    claim(addresses)
    authority, tls = certificates(addresses)
    tree.write(CA_FILE, authority)

    director = Director(spec, tree, log)
    mcp = McpMocks(spec["servers"], log)
    app = web.Application(client_max_size=64 * 1024 * 1024)
    hosts = (RealModelHosts if "real_model" in spec else Hosts)(director, mcp, spec, log)
    app.router.add_route("*", "/{path:.*}", hosts.handle)
    if "real_model" in spec and not spec["real_model"]["reviewer_only"]:
        # No script will mark the files as it goes.
        for path, canary in spec["script"]["attach"]:
            tree.plant(path, canary)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
    await runner.setup()
    for port, secure in (dict(spec["ports"]) | {80: False, 443: True}).items():
        await web.TCPSite(runner, "0.0.0.0", port, ssl_context=tls if secure else None).start()
    await loop.create_datagram_endpoint(
        lambda: Resolver(log, "branches" in spec["script"]), local_addr=(ADDRESS, 53)
    )
    await asyncio.start_server(mcp.stdio, ADDRESS, STDIO_PORT, limit=1024 * 1024)
    await listen(spec["root"], spec["sockets"], log)

    log.emit(Ready())
    harness = Remote(spec, tree, log) if "remote_uid" in spec else Child(spec["argv"])
    ended = await supervise(harness, spec, tree)
    director.report_unanswered()
    log.emit(ended)
    loop.set_exception_handler(None)
    await runner.cleanup()


if __name__ == "__main__":
    logging.disable()
    with open(sys.argv[1], "rb") as file:
        asyncio.run(serve(json.load(file)))
