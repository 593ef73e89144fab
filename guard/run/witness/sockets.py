"""A Unix socket's path may have only about a hundred bytes."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def short_path(path: str) -> Iterator[str]:
    """By descriptor, where the system has /proc."""
    folder, name = os.path.split(path)
    held = os.open(folder, os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{held}/{name}" if os.path.isdir("/proc/self/fd") else path
    finally:
        os.close(held)
