"""The job's files as one arm sees them. Live files are only ever read."""

import os
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from guard.errors import InputError
from guard.policy.credentials import Credentials, LockScrubber, StagingScrubber
from guard.policy.listing import PACKAGES
from guard.policy.paths import within
from guard.policy.reading import read_bytes
from guard.policy.secrets import Scrubber

MAX_FILES = 5000
_MOST_BYTES = 128 * 1024 * 1024
_NOISE = {"__pycache__", ".git"}


class Purpose(Enum):
    """What a policy is read for. That decides which of its secrets are replaced."""

    STAGING = auto()
    LOCK = auto()


@dataclass(frozen=True)
class JobFiles:
    """Live files with a proposal laid over them.

    Each live file is read once and shared with every job_files made from this one, so what is locked is
    exactly what is staged.
    """

    overlay: dict[str, bytes] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    live: dict[str, bytes | None] = field(default_factory=dict)
    consulted: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    """Folders in which a new file would be seen."""
    walked: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    purpose: Purpose = Purpose.STAGING

    def read_for(self, purpose: Purpose) -> "JobFiles":
        return replace(self, purpose=purpose)

    def scrubber(self, credentials: Credentials) -> Scrubber:
        return LockScrubber(credentials) if self.purpose is Purpose.LOCK else StagingScrubber(credentials)

    def read(self, path: str) -> bytes | None:
        self.consulted.add(path)
        if path in self.overlay:
            return self.overlay[path]
        if path not in self.live:
            self.live[path] = _counted(path, self.live)
        return self.live[path]

    def name(self, path: str) -> str:
        """The file to name in an error: the proposal's copy, when there is one."""
        return self.origins.get(path, path)

    def files(self, folder: str) -> list[str]:
        self.listed.add(folder)
        return sorted({*_walk(folder), *(path for path in self.overlay if within(path, folder))})

    def nested(self, top: str, name: str, skipped: Container[str]) -> list[str]:
        """The folders of this name anywhere under `top`, but not in a hidden folder or among packages."""
        if (top, name) not in self.walked:
            self.walked[top, name] = found = []
            for parent, folders, _ in os.walk(top):
                found += [f"{parent}/{name}"] * (name in folders)
                plain = (each for each in folders if each[0] != "." and each not in PACKAGES)
                folders[:] = [each for each in plain if f"{parent}/{each}" not in skipped]
        proposed = (path.partition(f"/{name}/") for path in self.overlay if within(path, top))
        return sorted({*self.walked[top, name], *(f"{above}/{name}" for above, held, _ in proposed if held)})

    def executable(self, path: str) -> bool:
        """As it will be once the proposal is applied. A new file that only we hold is so if it is a script."""
        if os.path.exists(path) or path not in self.overlay:
            return os.access(path, os.X_OK)
        if path in self.origins:
            return os.access(self.origins[path], os.X_OK)
        return self.overlay[path].startswith(b"#!")

    def which(self, program: str, folders: list[str]) -> str | None:
        """A proposal may add a program."""
        places = (os.path.join(folder, program) for folder in folders)
        return next((path for path in places if self.executable(path) and not os.path.isdir(path)), None)

    def changed(self, files: dict[str, bytes], origins: dict[str, str] | None = None) -> "JobFiles":
        return replace(self, overlay=self.overlay | files, origins=self.origins | (origins or {}))

    def with_folder(self, folder: Path, home: str) -> "JobFiles":
        """Lay a `--proposed` folder over the home."""
        top = os.path.abspath(folder)
        origins = {os.path.join(home, os.path.relpath(path, top)): path for path in _walk(top)}
        if not origins:
            raise InputError(
                f"--proposed: {folder} is not a folder with files in it. "
                "Give one laid out like the job's home, where DIR/NAME stands for ~/NAME."
            )
        files: dict[str, bytes] = {}
        for path, source in origins.items():
            files[path] = _counted(source, files) or b""
        return self.changed(files, origins)


def _counted(path: str, held: Mapping[str, bytes | None]) -> bytes | None:
    data = read_bytes(path)
    if data and len(data) + sum(map(len, filter(None, held.values()))) > _MOST_BYTES:
        raise InputError(
            f"{path}: with this file, policy and hooks are over 128 MiB. Move out what is not policy."
        )
    return data


def _walk(folder: str) -> list[str]:
    found: list[str] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = os.path.realpath(parent)
        loops = {name for name in folders if within(here, os.path.realpath(os.path.join(parent, name)))}
        folders[:] = set(folders) - _NOISE - loops
        found += [path for name in names if os.path.isfile(path := os.path.join(parent, name))]
        if len(found) > MAX_FILES:
            raise InputError(f"{folder}: holds over {MAX_FILES:,} files. Move out what is not policy.")
    return found
