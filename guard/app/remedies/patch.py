"""A suggestion as one patch: the jobs' files, their tables in guard.toml, and their crontab lines."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomlkit

from guard.app.pipeline.diffs import FileChange, file_diff
from guard.app.pipeline.proposal import Snapshot
from guard.app.remedies.candidates import Candidate
from guard.errors import InputError
from guard.policy.file import Config, Job
from guard.policy.reading import decode, read_bytes
from guard.policy.redaction import Redactor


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


def patch_of(config: Config, patched: list[tuple[Job, Candidate]], others: dict[str, FileChange]) -> Patch:
    """Each candidate was made on the files of those before it, so the last version of a file is the whole change."""
    changes: dict[str, FileChange] = {}
    redactors: dict[str, Redactor] = {}
    snapshots = [Snapshot(candidate.launched(job), candidate.proposal) for job, candidate in patched]
    for snapshot, (_, candidate) in zip(snapshots, patched, strict=True):
        for path, change in snapshot.file_changes().items():
            if path in candidate.files and path not in snapshot.proposed.applied_by:
                # A copy of the launch's settings has their secrets too.
                changes[path] = replace(change, private=path in candidate.copied)
                redactors[path] = snapshot.redactor
    changes |= others
    if any(candidate.launch or candidate.added for _, candidate in patched):
        changes[str(config.path)] = _config_change(config, patched)
    # `patch` follows no link, and does not leave its folder.
    real = {path: os.path.realpath(path) for path in changes}
    top = os.path.commonpath([*(os.path.realpath(job.home) for job, _ in patched), *real.values()])

    def diff(path: str, exact: bool) -> str:
        hiding = [redactors[path]] if path in redactors else [each.redactor for each in snapshots]
        text = file_diff(os.path.relpath(real[path], top), changes[path], hiding[0], exact)
        # guard.toml and a crontab may hold a secret of any job.
        for redactor in [] if exact else hiding[1:]:
            text = redactor.text(text)
        return text

    exact, shown = ("".join(diff(path, exact) for path in changes) for exact in (True, False))
    return Patch(top, exact, shown)


def _config_change(config: Config, patched: list[tuple[Job, Candidate]]) -> FileChange:
    before = read_bytes(str(config.path)) or b""
    document: Any = tomlkit.parse(decode(before, str(config.path)))
    for job, candidate in patched:
        own = document["jobs"][job.name]
        for key, value in candidate.launch.items():
            if isinstance(value, dict):
                own.setdefault(key, tomlkit.inline_table())
                own[key].update({name: text for name, text in value.items() if own[key].get(name) != text})
            else:
                own[key] = value
        for need in candidate.added:
            own.setdefault("needs", tomlkit.array())
            own["needs"].append(need.spelled(job.home))
    return FileChange(before, tomlkit.dumps(document).encode())
