"""Temporary folders that do not outlive their check, even one that was killed."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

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
        for parent, folders, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in folders):
                with contextlib.suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.1)
