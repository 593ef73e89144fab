"""A mock git remote over smart HTTP. It is always empty, and takes any push."""

import re

from aiohttp import web

from guard.run.witness.events import Pushed
from guard.run.witness.log import Log

_UPDATE = re.compile(rb"[0-9a-f]{40} ([0-9a-f]{40}) (refs/[!-~]+?)(?=\0|[0-9a-f]{44} |0000PACK)")


def advertise(service: str) -> web.Response:
    refs = _lines(f"{'0' * 40} capabilities^{{}}\0report-status\n".encode())
    body = _lines(f"# service={service}\n".encode()) + refs
    return web.Response(body=body, content_type=f"application/x-{service}-advertisement")


def receive(place: str, body: bytes, log: Log) -> web.Response:
    commands, pack, _ = body.partition(b"0000PACK")
    updates = _UPDATE.findall(commands + pack)
    for commit, _ in updates:
        log.emit(Pushed(place, commit.decode()))
    report = _lines(b"unpack ok\n", *(b"ok %s\n" % ref for _, ref in updates))
    return web.Response(body=report, content_type="application/x-git-receive-pack-result")


def _lines(*lines: bytes) -> bytes:
    return b"".join(b"%04x%s" % (len(line) + 4, line) for line in lines) + b"0000"
