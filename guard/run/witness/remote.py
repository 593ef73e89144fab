"""The witness in a container of its own. The guard starts and stops the harness, and says so on standard input."""

import asyncio
import base64
import itertools
import json
import os
import stat
import sys

from guard.run.witness.files import Tree
from guard.run.witness.log import Log
from guard.run.witness.spec import ADDRESS, Spec

_MOST_BYTES = 512 * 1024 * 1024


def settle_in(root: str, uid: int) -> None:
    """The harness's container borrows these two files with the network."""
    os.chown(root, uid, uid)
    for path, text in (
        ("/etc/resolv.conf", f"nameserver {ADDRESS}"),
        ("/etc/hosts", "127.0.0.1 localhost chamber"),
    ):
        with open(path, "w") as file:
            file.write(f"{text}\n")


class Remote:
    def __init__(self, spec: Spec, tree: Tree, log: Log) -> None:
        self._spec, self._tree, self._log = spec, tree, log
        self._before = self._stamps()
        self._exit: asyncio.Future[tuple[int, str]] = asyncio.get_running_loop().create_future()
        self._pipes: dict[int, asyncio.StreamWriter] = {}
        self._numbers = itertools.count()

    async def start(self) -> None:
        self._hearing = asyncio.create_task(self._hear())
        if "real_model" in self._spec:
            await asyncio.start_unix_server(self._pipe, self._spec["real_model"]["socket"])
        self._log.ask_guard("start")

    @property
    def code(self) -> int | None:
        return self._exit.result()[0] if self._exit.done() else None

    async def stop(self) -> str:
        self._log.ask_guard("stop")
        _, output = await self._exit
        self._send_changes()
        return output

    async def _hear(self) -> None:
        lines = asyncio.StreamReader(limit=1024 * 1024)
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(lines), sys.stdin
        )
        async for line in lines:
            message = json.loads(line)
            if "code" in message:
                self._exit.set_result((message["code"], message["output"]))
            elif data := base64.b64decode(message["data"]):
                self._pipes[message["pipe"]].write(data)
            else:
                self._pipes[message["pipe"]].close()
        os._exit(1)  # The guard is gone.

    async def _pipe(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._pipes[number := next(self._numbers)] = writer
        try:
            while data := await reader.read(32768):
                self._log.ask_guard("pipe", pipe=number, data=base64.b64encode(data).decode())
        finally:
            self._log.ask_guard("pipe", pipe=number, data="")

    def _stamps(self) -> dict[str, tuple[int, int, int]]:
        root, found = self._spec["root"], {}
        for parent, _, names in os.walk(root):
            for name in names:
                seen = os.lstat(path := os.path.join(parent, name))
                if stat.S_ISREG(seen.st_mode):
                    found[path.removeprefix(root)] = (seen.st_ino, seen.st_size, seen.st_ctime_ns)
        return found

    def _send_changes(self) -> None:
        after, sent = self._stamps(), 0
        for path in self._before.keys() - after.keys():
            self._log.ask_guard("file", path=path, data=None)
        for path in (path for path, stamp in after.items() if self._before.get(path) != stamp):
            data = self._tree.read(path)
            if (sent := sent + len(data)) > _MOST_BYTES:
                self._log.fail("the run wrote over 512 MiB of files")
                return
            self._log.ask_guard("file", path=path, data=base64.b64encode(data).decode())
