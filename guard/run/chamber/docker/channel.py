"""A container's standard streams, which are all that connects it to the guard."""

import contextlib
import json
import socket
import threading
from collections.abc import Iterator
from typing import Any

from docker.utils.socket import STDOUT, frames_iter

from guard.run.engine.connection import Api

_KEPT = 3000
"""Bytes of output kept from each end."""


class Channel:
    """Open it before the container starts, or its first words are lost."""

    def __init__(self, api: Api, container: str, *, writing: bool = False) -> None:
        wanted = {"stream": 1, "stdout": 1, "stderr": 1, "stdin": int(writing)}
        self._stream = api.attach_socket(container, wanted)
        self._socket = getattr(self._stream, "_sock", self._stream)
        self._sending, self._said = threading.Lock(), bytearray()

    @property
    def said(self) -> str:
        """What was neither an event nor cut for length."""
        return self._said.decode(errors="replace")

    def messages(self) -> Iterator[dict[str, Any]]:
        """A line without its end was cut short by the witness's death."""
        pending = bytearray()
        for stream, data in self._frames():
            if stream != STDOUT:
                self._keep(data)
                continue
            pending += data
            if b"\n" in data:
                *lines, pending = pending.split(b"\n")
                yield from map(json.loads, lines)

    def drain(self) -> None:
        for _, data in self._frames():
            self._keep(data)

    def send(self, **message: object) -> None:
        """A dead witness shows by its silence."""
        with self._sending, contextlib.suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def _frames(self) -> Iterator[tuple[int, bytes]]:
        with contextlib.suppress(OSError, ValueError):
            yield from frames_iter(self._stream, tty=False)

    def _keep(self, data: bytes) -> None:
        self._said += data
        del self._said[_KEPT:-_KEPT]
