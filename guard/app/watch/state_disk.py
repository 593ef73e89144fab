"""Notice a state disk that is full or read-only, and find another place for alerts meanwhile."""

import contextlib
import errno
import os
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path

_FAULTS = {errno.ENOSPC: "full", errno.EDQUOT: "full", errno.EROFS: "read-only"}
_ROOM = 32 * 1024
# Not TMPDIR, which may differ between a gate and the watcher.
_SPARE_PLACES = ("/dev/shm", "/tmp")


@dataclass(frozen=True)
class DiskFault:
    folder: Path
    problem: str

    @property
    def mount(self) -> str:
        here = Path(os.path.realpath(self.folder))
        return str(next(path for path in (here, *here.parents) if os.path.ismount(path)))

    def __str__(self) -> str:
        return f"The disk at {self.mount}, which holds the guard's state, is {self.problem}."


def disk_fault(folder: Path) -> DiskFault | None:
    """A folder that is only another user's is no fault of the disk."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(_ROOM))
    except OSError as error:
        return DiskFault(folder, _FAULTS[error.errno]) if error.errno in _FAULTS else None
    return None


def spare_folders(folder: Path) -> list[Path]:
    """Those that exist for a watch folder."""
    return [top / folder.name for top in _tops() if _private(top) and (top / folder.name).is_dir()]


def spare_folder(folder: Path) -> Path | None:
    for top in _tops():
        with contextlib.suppress(OSError):
            top.mkdir(mode=0o700)
        if _private(top) and not disk_fault(top / folder.name):
            return top / folder.name
    return None


def _tops() -> list[Path]:
    return [Path(place, f"guard-alerts-{os.geteuid()}") for place in _SPARE_PLACES]


def _private(folder: Path) -> bool:
    try:
        found = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077
