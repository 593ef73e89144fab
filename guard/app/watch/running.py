"""A gate leaves a locked mark while it is at work. One that is found unlocked tells of a run that was cut off.

No process of the gate's survives a power cut, or a kill of its whole service.
"""

import contextlib
import fcntl
import glob
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from guard.text import short_id


@contextlib.contextmanager
def marked_as_running(folder: Path, job: str) -> Iterator[None]:
    """The mark stays if a signal ends the gate. A disk that takes no mark does not stop the job."""
    with contextlib.ExitStack() as undo:
        mark = None
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(prefix="draft-", dir=folder)
            undo.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # It gets its name only once it is locked.
            mark = Path(draft).rename(folder / f"{short_id('run', job)}-{Path(draft).name}")
        try:
            yield
        except SystemExit as ending:
            mark = mark if ending.code == 128 + signal.SIGINT else None  # Whoever pressed Ctrl-C knows.
            raise
        finally:
            if mark:
                mark.unlink(missing_ok=True)


def take_lost_runs(folder: Path, job: str, tell: Callable[[], None]) -> None:
    """Remove each mark that no gate holds, once it has been told of."""
    for mark in glob.glob(f"{glob.escape(str(folder))}/{short_id('run', job)}-*"):
        with contextlib.suppress(OSError), open(mark, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            tell()
            os.unlink(mark)
