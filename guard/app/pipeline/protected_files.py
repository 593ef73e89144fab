"""The files that a job must not read. A gated line opens its own files outside any sandbox."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from guard.core.evidence import Sink
from guard.errors import InputError
from guard.harnesses.policy import Policy
from guard.policy.boundary import credential_files, mac_set
from guard.policy.file import Job
from guard.policy.paths import really_within, within
from guard.policy.reading import read_bytes
from guard.policy.sensitive import is_secret

_INPUTS = (0, *range(3, 10))
"""The descriptors that a shell can redirect, less those for output."""


class ProtectedFiles:
    def __init__(self, job: Job, policy: Policy) -> None:
        own = (each.root for each in (*policy.surface.protected, *mac_set(job)) if each.sink is Sink.READ)
        self._listed, self._home = list(job.protect), job.home
        self._credentials = [*credential_files(job, Path(job.cache).parent, policy.workdir), *own]

    def is_listed(self, path: str) -> bool:
        """Whether the job's `protect` list has the file, under this name or another."""
        shared = os.path.isfile(path) and os.stat(path).st_nlink > 1
        return _in_any(path, self._listed) or (shared and self._has_listed_name(path))

    def is_credential(self, path: str) -> bool:
        if is_secret(path, self._home):
            return True
        return _in_any(path, self._credentials) or any(_same(path, each) for each in self._credentials)

    def is_or_holds_one(self, path: str) -> bool:
        """A harness may attach every file of a folder."""
        there = filter(os.path.exists, (*self._listed, *self._credentials))
        return (
            self.is_credential(path)
            or self.is_listed(path)
            or any(really_within(each, [path]) for each in there)
        )

    def env_files(self) -> Iterator[str]:
        """The text of those that set variables. The caller's shell may have loaded one before it started the gate."""
        for path in (each for each in (*self._listed, *self._credentials) if "env" in os.path.basename(each)):
            with contextlib.suppress(InputError):
                yield os.fsdecode(read_bytes(path) or b"")

    def among_inputs(self) -> str:
        """One that the caller's shell has opened for the command. The name that it used is not known."""
        files = (number for number in _INPUTS if os.path.isfile(f"/dev/fd/{number}"))
        for path in map(_path_of, filter(os.get_inheritable, files)):
            if self.is_credential(path) or _in_any(path, self._listed) or self._has_listed_name(path):
                return path
        return ""

    def _has_listed_name(self, path: str) -> bool:
        return any(_same(path, name) for root in self._listed for name in _names_in(root))


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _names_in(root: str) -> Iterator[str]:
    yield root
    yield from (os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names)


def _in_any(path: str, roots: list[str]) -> bool:
    return any(within(path, root) for root in roots) or really_within(path, roots)


def _same(one: str, other: str) -> bool:
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)
