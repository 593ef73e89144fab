"""Remember that a HOLD overruled an APPROVE, so that losing the HOLD's receipt cannot bring the APPROVE back.

A mark is an empty file in the state folder, named for the lock and for the last receipt before the HOLD. It is made
before the runs and only renamed later, which works on a disk that has filled up meanwhile.
"""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from guard.policy.file import Config
from guard.store.disk import explained, file_name
from guard.store.lock import Lock
from guard.text import short_id

_VERSION = "v1"


class Overruled:
    def __init__(self, config: Config, job: str, lock: Lock) -> None:
        owner = short_id("config", str(config.path.resolve()))
        self._folder = config.state / "overruled" / owner / file_name(job)
        self._stem = short_id(_VERSION, lock.id, lock.needs) + "-"

    def covers(self, sequence: int) -> bool:
        """Whether a HOLD came after the receipt with this number."""
        return any(sequence <= int(mark.name.removeprefix(self._stem)) for mark in self._marks())

    @contextlib.contextmanager
    def ready(self) -> Iterator[Callable[[int], None]]:
        """Gives the means to overrule every receipt up to a number. If that could not work, no check begins."""
        with explained(self._folder / "mark"):
            descriptor, blank = tempfile.mkstemp(dir=self._folder, prefix=".checking-")
            os.close(descriptor)

        turn = threading.Lock()

        def overrule(sequence: int) -> None:
            with turn, explained(self._folder / "mark"):
                earlier, mark = self._marks(), self._folder / f"{self._stem}{sequence}"
                if source := next((each for each in (Path(blank), *earlier) if each.exists()), None):
                    os.replace(source, mark)
                else:
                    mark.touch()
                for old in (old for old in earlier if old != mark):
                    old.unlink(missing_ok=True)

        try:
            yield overrule
        finally:
            with contextlib.suppress(OSError):
                os.unlink(blank)

    def clear(self) -> None:
        """After a new APPROVE."""
        for mark in self._marks():
            mark.unlink(missing_ok=True)

    def _marks(self) -> list[Path]:
        return [
            path
            for path in self._folder.glob(f"{self._stem}*")
            if path.name.removeprefix(self._stem).isdigit()
        ]
