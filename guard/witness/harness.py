"""Start the chamber, and stop it when its work or its time is over."""

import asyncio
import contextlib
import re
from typing import Any

from guard.witness.files import Tree
from guard.witness.spec import Spec

_KEPT = 3000
"""Bytes of output kept from each end."""


async def supervise(spec: Spec, tree: Tree) -> dict[str, Any]:
    process = await asyncio.create_subprocess_exec(
        *spec["argv"],
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        env={},
    )
    output = bytearray()

    async def drain() -> None:
        assert process.stdout
        while chunk := await process.stdout.read(65536):
            output.extend(chunk)
            del output[_KEPT:-_KEPT]

    draining = asyncio.create_task(drain())
    until, status, timed_out = spec["until"], "", False
    deadline = asyncio.get_running_loop().time() + spec["timeout"]
    while not timed_out:
        exited = process.returncode is not None
        status = tree.read(until["path"]).decode(errors="replace") if until else ""
        if exited or (until and re.search(until["done"], status)):
            break
        await asyncio.sleep(0.1)
        timed_out = asyncio.get_running_loop().time() > deadline
    code = process.returncode
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    # The pipe closes when the last process in the chamber is gone.
    await draining
    await process.wait()
    error = re.search(until["error"], status) if until else None
    return {
        "code": code,
        "timed_out": timed_out,
        "completed": bool(re.search(until["done"], status)) if until else code is not None,
        "error": error[1] if error else "",
        "output": output.decode(errors="replace"),
    }
