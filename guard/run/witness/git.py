"""A mock git remote over smart HTTP. It takes any push, and holds nothing or one empty commit."""

import hashlib
import re
import struct
import zlib
from collections.abc import Sequence

from aiohttp import web

from guard.run.witness.events import Pushed
from guard.run.witness.log import Log
from guard.run.witness.pages import FIRST_COMMIT, FIRST_COMMIT_TEXT

_UPDATE = re.compile(rb"[0-9a-f]{40} ([0-9a-f]{40}) (refs/[!-~]+?)(?=\0|[0-9a-f]{44} |0000PACK)")


def advertise(service: str, branches: Sequence[str] = ()) -> web.Response:
    """The first branch is the default one."""
    names = [*["HEAD"] * (service == "git-upload-pack"), *(f"refs/heads/{name}" for name in branches)]
    first, *rest = (
        [f"{FIRST_COMMIT} {name}" for name in names] if branches else [f"{'0' * 40} capabilities^{{}}"]
    )
    default = "".join(f" symref=HEAD:refs/heads/{name}" for name in branches[:1])
    refs = [f"{first}\0report-status multi_ack_detailed{default}", *rest]
    body = _lines(f"# service={service}\n".encode()) + _lines(*(f"{ref}\n".encode() for ref in refs))
    return web.Response(body=body, content_type=f"application/x-{service}-advertisement")


def receive(place: str, body: bytes, log: Log) -> web.Response:
    commands, pack, _ = body.partition(b"0000PACK")
    updates = _UPDATE.findall(commands + pack)
    for commit, _ in updates:
        log.emit(Pushed(place, commit.decode()))
    report = _lines(b"unpack ok\n", *(b"ok %s\n" % ref for _, ref in updates))
    return web.Response(body=report, content_type="application/x-git-receive-pack-result")


def upload(body: bytes) -> web.Response:
    """The pack holds the commit and its empty tree. Each object starts with its type and its size."""
    size = len(FIRST_COMMIT_TEXT)
    commit = bytes([0x90 | size & 15, size >> 4]) + zlib.compress(FIRST_COMMIT_TEXT)
    pack = b"PACK" + struct.pack(">II", 2, 2) + commit + b"\x20" + zlib.compress(b"")
    pack += hashlib.sha1(pack, usedforsecurity=False).digest()
    answer = b"0008NAK\n" + pack * body.endswith(b"done\n")
    return web.Response(body=answer, content_type="application/x-git-upload-pack-result")


def play_host(request: web.Request, body: bytes, branches: list[str], log: Log) -> web.Response | None:
    """For a rehearsal: any path of any host is a repository. None if the request is not git's."""
    place, _, last = request.path.rpartition("/")
    service = request.query.get("service", last)
    if service not in ("git-receive-pack", "git-upload-pack"):
        return None
    if "Authorization" not in request.headers:
        return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
    if request.method == "GET":
        return advertise(service, branches)
    return upload(body) if service == "git-upload-pack" else receive(request.host + place, body, log)


def _lines(*lines: bytes) -> bytes:
    return b"".join(b"%04x%s" % (len(line) + 4, line) for line in lines) + b"0000"
