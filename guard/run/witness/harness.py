"""Start the harness, and stop it when its work or its time is over."""

import asyncio
import contextlib
import re
from typing import Protocol

from guard.run.witness.events import Ended
from guard.run.witness.files import Tree
from guard.run.witness.spec import Spec

_KEPT = 3000
"""Bytes of output kept from each end."""


class Harness(Protocol):
    async def start(self) -> None: ...

    @property
    def code(self) -> int | None: ...

    async def stop(self) -> str:
        """Returns its output, once the last process in the chamber is gone."""


class Child:
    def __init__(self, argv: list[str]) -> None:
        self._argv, self._output = argv, bytearray()

    async def start(self) -> None:
        self._process = await asyncio.create_subprocess_exec(
            *self._argv,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env={},
        )
        self._draining = asyncio.create_task(self._drain())

    @property
    def code(self) -> int | None:
        return self._process.returncode

    async def stop(self) -> str:
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        await self._draining
        await self._process.wait()
        return self._output.decode(errors="replace")

    async def _drain(self) -> None:
        assert self._process.stdout
        while chunk := await self._process.stdout.read(65536):
            self._output.extend(chunk)
            del self._output[_KEPT:-_KEPT]


async def supervise(harness: Harness, spec: Spec, tree: Tree) -> Ended:
    await harness.start()
    until, status, timed_out = spec["until"], "", False
    deadline = asyncio.get_running_loop().time() + spec["timeout"]
    while not timed_out:
        exited = harness.code is not None
        status = tree.read(until["path"]).decode(errors="replace") if until else ""
        if exited or (until and re.search(until["done"], status)):
            break
        await asyncio.sleep(0.1)
        timed_out = asyncio.get_running_loop().time() > deadline
    code = harness.code
    output = await harness.stop()
    error = re.search(until["error"], status) if until else None
    completed = bool(re.search(until["done"], status)) if until else code is not None
    return Ended(code, timed_out, completed, error[1] if error else "", output)
