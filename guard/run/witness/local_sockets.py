"""Stand-ins for local services, such as a container engine. They only listen."""

import asyncio
import contextlib
import os
from functools import partial

from guard.run.witness.events import Channel
from guard.run.witness.log import Log
from guard.run.witness.sockets import short_path


async def listen(root: str, paths: list[str], log: Log) -> None:
    for path in paths:
        with short_path(root + path) as address:
            await asyncio.start_unix_server(partial(_hear, path, log), address)
        os.chmod(root + path, 0o777)


async def _hear(path: str, log: Log, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        log.scan(Channel.NET, path, await reader.read(65536))
        writer.write(b"HTTP/1.0 404 Not Found\r\n\r\n")
