"""Look at a running check from outside. Its files and processes come and go meanwhile."""

import contextlib
import os
import time
from pathlib import Path


def processes_naming(text):
    """Only this test's guard puts its own temporary folder on a command line."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
            inside = str(text) in Path(f"/proc/{pid}/mountinfo").read_text()
            if inside or any(str(text) in word for word in words):
                found[int(pid)] = words
    return found


def files_named(top, name):
    return [Path(parent, name) for parent, _, names in os.walk(top) if name in names]


def contents_under(top):
    found = {}
    for path in (Path(parent, name) for parent, _, names in os.walk(top) for name in names):
        with contextlib.suppress(OSError):
            if path.is_file() and not path.is_symlink():
                found[path] = path.read_bytes()
    return found


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found
