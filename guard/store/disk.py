"""Writes that are whole or absent, whenever the process dies."""

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from guard.errors import GuardError, InputError
from guard.policy.reading import read_bytes
from guard.text import short_id

_UNFINISHED = ".writing-"
_ABANDONED_SECONDS = 3600


def write_whole(path: Path, data: bytes, mode: int = 0o600) -> None:
    with explained(path):
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=_UNFINISHED)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            os.replace(temporary, path)
        except BaseException:
            Path(temporary).unlink(missing_ok=True)
            raise
    # Or a power cut could lose a HOLD that was reported, and bring back the APPROVE before it.
    with contextlib.suppress(OSError):  # Not every file system can sync a folder.
        folder = os.open(path.parent, os.O_DIRECTORY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def cached(path: Path) -> bytes:
    """A small cache entry. Whatever else lies there, such as a named pipe, is a miss."""
    try:
        return read_bytes(str(path), 4096) or b""
    except (InputError, OSError):
        return b""


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """One writer at a time in a folder, across processes. It clears away what a killed writer left."""
    import filelock

    with explained(folder / ".lock"), filelock.FileLock(folder / ".lock"):
        for name in (name for name in os.listdir(folder) if name.startswith(_UNFINISHED)):
            with contextlib.suppress(OSError):
                if time.time() - (folder / name).stat().st_mtime > _ABANDONED_SECONDS:
                    (folder / name).unlink()
        yield


def file_name(job: str) -> str:
    """A job's name may hold anything; its files' names may not."""
    if re.fullmatch(r"\w[\w.-]{0,59}", job):
        return job
    return short_id(re.sub(r"\W+", "-", job)[:40].strip("-") or "job", job)


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise GuardError(f"{path}: {error.strerror}. Make room there, or give guard write access.") from None
