"""A suggestion as one patch: the job's files, its table in guard.toml, and its crontab line."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from guard.app.pipeline.diffs import FileChange, file_diff
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.remedies.candidates import Candidate
from guard.errors import InputError
from guard.policy.file import Config, Job
from guard.policy.paths import within
from guard.policy.reading import decode, read_bytes


@dataclass(frozen=True)
class Patch:
    folder: str
    """Where `patch -p1` takes it."""
    exact: str
    shown: str
    """With the secrets of changed lines masked."""

    @property
    def data(self) -> bytes:
        return self.exact.encode(errors="surrogateescape")

    def save(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(self.data)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Name another file with --patch FILE.") from None


def patch_of(config: Config, job: Job, candidate: Candidate, others: dict[str, FileChange]) -> Patch:
    snapshot = Snapshot(candidate.launched(job), Proposal(files=candidate.files))
    changes = {
        p: c for p, c in snapshot.file_changes().items() if p not in snapshot.proposed.applied_by
    } | others
    if candidate.launch:
        changes[str(config.path)] = _table_change(config, job, candidate.launch)
    # `patch` follows no link, and does not leave its folder.
    real, home = (
        {os.path.realpath(path): change for path, change in changes.items()},
        os.path.realpath(job.home),
    )
    top = os.path.commonpath([home, *(path for path in real if not within(path, home))])
    exact, shown = (
        "".join(
            file_diff(os.path.relpath(p, top), change, snapshot.redactor, exact) for p, change in real.items()
        )
        for exact in (True, False)
    )
    return Patch(top, exact, shown)


def _table_change(config: Config, job: Job, keys: dict[str, Any]) -> FileChange:
    before = read_bytes(str(config.path)) or b""
    document: Any = tomlkit.parse(decode(before, str(config.path)))
    own = document["jobs"][job.name]
    for key, value in keys.items():
        if isinstance(value, dict):
            own.setdefault(key, tomlkit.inline_table())
            own[key].update({name: text for name, text in value.items() if own[key].get(name) != text})
        else:
            own[key] = value
    return FileChange(before, tomlkit.dumps(document).encode())
