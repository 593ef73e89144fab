"""A file beside a job's receipts that lists when its gate started. Its own time is when that was last at work.

Every gate of a guard.toml has the same receipts, whatever its user and its state folder.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from guard.app.watch.files import belongs_to_us
from guard.policy.file import Config
from guard.store.disk import file_name

_MOST_BYTES = 64 * 1024
_CUT = b"cut\n"


@contextlib.contextmanager
def stamped(receipts: Path, name: str) -> Iterator[None]:
    """The stamp is locked meanwhile. A disk that takes none does not stop the job."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):
            undo.callback(os.close, stamp := _open(_path(receipts, name)))
            undo.callback(_touch, stamp)
            with contextlib.suppress(OSError):
                fcntl.flock(stamp, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if os.fstat(stamp).st_size > _MOST_BYTES:
                os.ftruncate(stamp, 0)
                os.write(stamp, _CUT)
            os.write(stamp, b"%d\n" % time.time())
        yield


def last_at_work(config: Config, name: str) -> float:
    """Now while a gate runs, and 0 if none ever has. Raises OSError where no gate could leave its stamp."""
    ensure_stamp(config, name)
    stamp = _open(_path(config.receipts, name))
    try:
        fcntl.flock(stamp, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(stamp).st_mtime > time.time():  # The clock was set back.
            _touch(stamp)
        return os.fstat(stamp).st_mtime
    except BlockingIOError:
        return time.time()
    finally:
        os.close(stamp)


def gate_starts(config: Config, name: str) -> tuple[list[int], bool]:
    """In seconds since 1970, and whether earlier ones were dropped."""
    with _path(config.receipts, name).open("rb") as file:
        text = file.read(2 * _MOST_BYTES)
    return [int(line) for line in text.split() if line.isdigit() and len(line) < 12], text.startswith(_CUT)


def ensure_stamp(config: Config, name: str) -> None:
    """The gate of another user's job needs the right to write, to set the time."""
    path, is_own = _path(config.receipts, name), config.job(name).uid == os.geteuid()
    if os.path.lexists(path) or not belongs_to_us(path.parent):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), open(path, "x") as file:
        os.fchmod(file.fileno(), 0o644 if is_own else 0o666)
        os.utime(file.fileno(), (0, 0))


def _path(receipts: Path, name: str) -> Path:
    return receipts / file_name(name) / ".gate"


def _open(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK)


def _touch(stamp: int) -> None:
    with contextlib.suppress(OSError):
        os.utime(stamp)
