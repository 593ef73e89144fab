"""Temporary folders that do not outlive their check, even one that was killed."""

import contextlib
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from guard.run.witness.entries import Entries

_PREFIX = "guard-chamber-"


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    _remove_abandoned()
    folder = Path(os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX)))
    held = os.open(folder, os.O_DIRECTORY)
    try:
        fcntl.flock(held, fcntl.LOCK_EX)
        yield folder
    finally:
        remove(folder)
        os.close(held)


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            held = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                found = os.fstat(held)
                # A new, empty folder may belong to a check that is about to lock it.
                settled = bool(os.listdir(held)) or time.time() - found.st_mtime > 60
                if found.st_uid == os.geteuid() and settled:
                    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove(folder)
            finally:
                os.close(held)


def remove(folder: Path) -> None:
    """A chamber that was just killed may still write for a moment, so try more than once."""
    for _ in range(50):
        with contextlib.suppress(OSError):
            (entries := Entries(str(folder))).open_up()
            for name in entries.names(""):
                entries.remove(f"/{name}")
            folder.rmdir()
        if not folder.exists():
            return
        time.sleep(0.1)
