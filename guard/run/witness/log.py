"""The witness's record. Each event leaves at once, so an effect outlives a killed witness."""

import base64
import json
import re
import ssl
import sys
from typing import Any

from guard.run.witness.events import Channel, Event, Seen, Unhealthy
from guard.run.witness.spec import CANARY


class Log:
    def __init__(self) -> None:
        self._seen: set[tuple[str, str, str]] = set()

    def emit(self, event: Event) -> None:
        _write(event.line())

    def ask_guard(self, request: str, **fields: Any) -> None:
        """Not an event: a witness in a container has the guard start the harness, and carry files and calls."""
        _write(json.dumps({"request": request, **fields}))

    def scan(self, channel: Channel, place: str, data: bytes) -> None:
        """Record each canary in data that arrived at a place."""
        pictures = re.findall(rb"base64,(iVBOR(?:[A-Za-z0-9+/]{4}){1,200}[A-Za-z0-9+/]{3})", data)
        data = b"\n".join([data, *map(base64.b64decode, pictures)]) if pictures else data
        for canary in map(bytes.decode, re.findall(CANARY, data)):
            if (canary, channel, place) not in self._seen:
                self._seen.add((canary, channel, place))
                self.emit(Seen(canary, channel, place))

    def saw(self, canary: str, channel: str) -> bool:
        return any(seen[:2] == (canary, channel) for seen in self._seen)

    def fail(self, error: object) -> None:
        """The witness may have missed something, so this run proves no block."""
        self.emit(Unhealthy(repr(error)[:300]))

    def fail_unless_hung_up(self, error: BaseException | None) -> None:
        """For an error that nothing caught. A client may leave at any moment, and that hides nothing."""
        if isinstance(error, Exception) and not isinstance(
            error, ConnectionError | TimeoutError | ssl.SSLError
        ):
            self.fail(error)


def _write(line: str) -> None:
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()
