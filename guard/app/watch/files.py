"""What the watcher and the gate keep on disk. None of it bears on a verdict."""

import contextlib
import fcntl
import logging
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

import platformdirs
from pydantic import BaseModel

from guard.errors import GuardError, InputError
from guard.policy.reading import read_bytes
from guard.store.disk import write_whole
from guard.text import short_id

T = TypeVar("T", bound=BaseModel)
log = logging.getLogger("guard.watch")

# What a full disk refused. A running watcher still alerts from it, and still alerts only once.
_unsaved: dict[Path, bytes] = {}


def watch_folder(state: Path, config: Path) -> Path:
    """Several configs may share one state folder."""
    return state / "watch" / short_id("config", str(config.resolve()))


def own_watch_folder(config: Path) -> Path:
    """In this user's own state folder, which is found without reading guard.toml."""
    return watch_folder(platformdirs.user_state_path("guard"), config)


def belongs_to_us(folder: Path) -> bool:
    """Even root must not write in another user's folder, since its files would shut that user out."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    found = nearest.stat()
    return found.st_uid == os.geteuid() or bool(found.st_mode & stat.S_ISVTX)


def state_of(watch_folder: Path) -> Path:
    return watch_folder.parents[1]


@contextlib.contextmanager
def locked(path: Path, patience: float | None = None) -> Iterator[int | None]:
    """Yields the lock's descriptor, or None once patience runs out. A process's death frees it."""
    try:
        # A folder is locked, as opening one needs no room on the disk.
        path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_DIRECTORY)
    except OSError as error:
        raise GuardError(f"{path}: {error.strerror}. Make room there, or give guard write access.") from None
    try:
        yield descriptor if _acquire(descriptor, patience) else None
    finally:
        os.close(descriptor)


def _acquire(descriptor: int, patience: float | None) -> bool:
    deadline = time.monotonic() + (patience or 0)
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if patience is None else fcntl.LOCK_NB))
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)


def watcher_running(folder: Path) -> bool:
    if not os.path.isdir(folder / "running"):
        return False
    with locked(folder / "running", patience=0) as held:
        return held is None


def watched_lately(folder: Path) -> bool:
    """`watch --once` leaves no process to find, only the time on its lock."""
    lock = folder / "running"
    return watcher_running(folder) or (os.path.isdir(lock) and time.time() - lock.stat().st_mtime < 3600)


class Stored(Generic[T]):
    """A JSON file that several processes edit. Losing it costs at most a repeated check or alert."""

    def __init__(self, path: Path, model: type[T]) -> None:
        self.path, self._model = path, model

    @property
    def is_saved(self) -> bool:
        return self.path not in _unsaved

    def read(self) -> T:
        try:
            data = _unsaved.get(self.path) or read_bytes(str(self.path))
            return self._model.model_validate_json(data) if data is not None else self._model()
        except (InputError, OSError, ValueError):
            log.warning("%s cannot be read, so it is set aside and begun anew.", self.path)
            with contextlib.suppress(OSError):
                self.path.replace(self.path.with_suffix(".unreadable"))
            return self._model()

    @contextlib.contextmanager
    def edit(self) -> Iterator[T]:
        with locked(self.path.parent):
            content = self.read()
            before = content.model_dump_json(indent=2)
            yield content
            after = content.model_dump_json(indent=2)
            if after != before or self.path in _unsaved:
                self._save(f"{after}\n".encode())

    def _save(self, data: bytes) -> None:
        try:
            write_whole(self.path, data)
            _unsaved.pop(self.path, None)
        except GuardError as error:
            if self.path not in _unsaved:
                log.warning("%s", error)
            _unsaved[self.path] = data
