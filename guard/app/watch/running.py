"""A gate leaves a locked mark while its command runs. One that is found unlocked tells of a run that was cut off.

No process of the gate's survives a power cut, or a kill of its whole service.
"""

import contextlib
import fcntl
import glob
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from guard.text import short_id


@contextlib.contextmanager
def marked_as_running(folder: Path, job: str) -> Iterator[None]:
    """A disk that takes no mark does not stop the job."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):
            descriptor, draft = tempfile.mkstemp(prefix="draft-", dir=folder)
            undo.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # It gets its name only once it is locked.
            mark = Path(draft).rename(folder / f"{short_id('run', job)}-{Path(draft).name}")
            undo.callback(mark.unlink, missing_ok=True)
        yield


def take_lost_runs(folder: Path, job: str) -> int:
    """How many marks no gate holds. They are removed."""
    lost = 0
    for mark in glob.glob(f"{glob.escape(str(folder))}/{short_id('run', job)}-*"):
        with contextlib.suppress(OSError), open(mark, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.unlink(mark)
            lost += 1
    return lost
