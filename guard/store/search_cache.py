"""What earlier searches of a job's view found, so that the next one looks only at what has changed."""

import contextlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from guard.errors import GuardError, InputError
from guard.policy.reading import read_bytes
from guard.store.disk import file_name, write_whole

_MOST_BYTES = 256 * 1024 * 1024


class History(BaseModel):
    protected: list[str]
    """The paths that it was searched for, besides those that are secret by their names."""
    commits: list[str]
    """These hold none of them."""


class SearchCache(BaseModel):
    version: Literal[1] = 1
    scanner: str = ""
    scanned: list[int] = []
    """The stamps of files."""
    found: dict[int, str] = {}
    """The kind of secret, by stamp."""
    histories: dict[str, History] = {}

    @classmethod
    def load(cls, state: Path, job: str) -> "SearchCache":
        try:
            return cls.model_validate_json(read_bytes(str(_path(state, job)), _MOST_BYTES) or b"{}")
        except (InputError, ValidationError):
            return cls()

    def save(self, state: Path, job: str) -> None:
        # A gate may run as a user who cannot write there.
        with contextlib.suppress(GuardError):
            write_whole(_path(state, job), self.model_dump_json().encode())


def _path(state: Path, job: str) -> Path:
    return state / "cache" / f"search-{file_name(job)}.json"
