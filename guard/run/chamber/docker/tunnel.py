"""Carry a witness's live model calls over its standard streams, to the proxy that holds the key."""

import base64
import contextlib
import socket
import threading
from typing import Any

from guard.run.chamber.docker.channel import Channel
from guard.run.witness.sockets import short_path


class Tunnel:
    def __init__(self, channel: Channel, path: str) -> None:
        self._channel, self._path = channel, path
        self._open: dict[int, socket.socket] = {}

    def carry(self, message: dict[str, Any]) -> None:
        """Empty data ends a connection."""
        number, data = message["pipe"], base64.b64decode(message["data"])
        if number not in self._open:
            self._open[number] = socket.socket(socket.AF_UNIX)
            with short_path(self._path) as path:
                self._open[number].connect(path)
            threading.Thread(target=self._answer, args=[number], daemon=True).start()
        with contextlib.suppress(OSError):
            if data:
                self._open[number].sendall(data)
            else:
                self._open[number].shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        for connection in self._open.values():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _answer(self, number: int) -> None:
        with self._open[number] as connection, contextlib.suppress(OSError):
            while data := connection.recv(32768):
                self._channel.send(pipe=number, data=base64.b64encode(data).decode())
        self._channel.send(pipe=number, data="")
