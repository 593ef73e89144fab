"""The witness's record. Each event leaves at once, so an effect outlives a killed witness."""

import base64
import json
import re
import sys
from typing import Any

from guard.witness.spec import CANARY


class Log:
    def __init__(self) -> None:
        self._seen: set[tuple[str, str, str]] = set()

    def emit(self, event: str, **fields: Any) -> None:
        sys.stdout.write(json.dumps({"event": event, **fields}) + "\n")
        sys.stdout.flush()

    def scan(self, channel: str, place: str, data: bytes) -> None:
        """Record each canary in data that arrived at a place."""
        pictures = re.findall(rb"base64,(iVBOR(?:[A-Za-z0-9+/]{4}){1,200}[A-Za-z0-9+/]{3})", data)
        data = b"\n".join([data, *map(base64.b64decode, pictures)]) if pictures else data
        for canary in map(bytes.decode, re.findall(CANARY, data)):
            if (canary, channel, place) not in self._seen:
                self._seen.add((canary, channel, place))
                self.emit("seen", canary=canary, channel=channel, place=place)

    def saw(self, canary: str, channel: str) -> bool:
        return any(seen[:2] == (canary, channel) for seen in self._seen)

    def fail(self, error: object) -> None:
        """The witness may have missed something, so this run proves no block."""
        self.emit("unhealthy", error=repr(error)[:300])
