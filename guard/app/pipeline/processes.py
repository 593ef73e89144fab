"""What can be seen of a harness's running process from outside."""

import json
import os
from typing import TYPE_CHECKING, NamedTuple

from guard.harnesses.documents import dig, names
from guard.harnesses.start_variables import variables_of
from guard.policy.reading import read_bytes

if TYPE_CHECKING:
    import psutil

_STARTING_SECONDS = 120


class Process(NamedTuple):
    identity: str
    """What tells it from any other process."""
    started: float
    ready: float
    """When it wrote its pid file. Until then it may set the modes of its own files, which is no change of policy."""
    folder: str = ""
    variables: dict[str, str] | None = None
    """Those that it was started with."""
    commands: tuple[list[str], ...] = ()
    """Its command line, and the one that it recorded."""
    handle: "psutil.Process | None" = None

    def loaded(self) -> list[str]:
        """The files in its memory. Empty on a Mac, and for another user's process."""
        import psutil

        try:
            return [each.path for each in self.handle.memory_maps()] if self.handle else []
        except (AttributeError, psutil.Error):
            return []


def running(pid_file: str) -> Process | None:
    if not (data := read_bytes(pid_file)):
        return None
    import psutil

    try:
        record, written = json.loads(data), os.stat(pid_file).st_mtime
        found = psutil.Process(int(record["pid"] if isinstance(record, dict) else record))
        process = described(found, written, names(dig(record, "argv")))
    except (psutil.NoSuchProcess, FileNotFoundError):
        return None
    except (psutil.Error, ValueError, KeyError, TypeError):
        # It cannot be looked at, so it is taken to be running since the file was written.
        written = os.stat(pid_file).st_mtime
        return Process(f"unknown {written}", written, written)
    # One that began long after the file was written only has the same number.
    return process if process and process.started <= written + _STARTING_SECONDS else None


def described(process: "psutil.Process", written: float, recorded: list[str]) -> Process | None:
    """None if it has ended. The other two arguments come from its pid file."""
    import psutil

    if process.status() == psutil.STATUS_ZOMBIE:
        return None
    seen, started = process.as_dict(["cwd", "cmdline"]), process.create_time()
    return Process(
        identity=f"{process.pid} {written}",
        started=started,
        ready=min(written, started + _STARTING_SECONDS),
        folder=seen["cwd"] or "",
        variables=variables_of(process),
        commands=(seen["cmdline"] or [], recorded),
        handle=process,
    )
