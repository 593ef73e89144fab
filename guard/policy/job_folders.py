"""The folders that a job may write, and whether a path is exposed to what the job leaves in them."""

import os
from collections.abc import Iterable

from guard.policy.file import Job
from guard.policy.needs import Need
from guard.policy.paths import SCRATCH, really_within, within


def may_write(job: Job, needs: list[Need], workdir: str, path: str) -> bool:
    roots = written_folders(needs, workdir) + ([] if within(path, job.home) else list(SCRATCH))
    return really_within(path, roots)


def is_replaceable(job: Job, needs: list[Need], workdir: str, path: str) -> bool:
    """Whether the job may put something else in this path's place, or in that of a folder above it."""
    roots = written_folders(needs, workdir)
    roots += [] if within(path, job.home) else ["/tmp", "/dev/shm", job.table.env.get("TMPDIR") or "/tmp"]
    parts = os.path.abspath(path).split("/")
    return any(really_within("/".join(parts[:number]) or "/", roots) for number in range(1, len(parts) + 1))


def is_the_jobs(job: Job, needs: list[Need], workdir: str, folder: str) -> bool:
    return really_within(folder, _own(job, needs, workdir))


def in_the_jobs_project(job: Job, needs: list[Need], workdir: str, folder: str) -> bool:
    """Whether the folder is the job's, or lies in a repository of which the job may write any part."""
    project = _repository(job, folder)
    shared = project and any(_repository(job, each) == project for each in _own(job, needs, workdir))
    return bool(shared) or is_the_jobs(job, needs, workdir, folder)


def written_folders(needs: Iterable[Need], workdir: str) -> list[str]:
    """The workdir, and what the needs say that the job writes."""
    return [workdir, *(need.value for need in needs if need.kind == "write")]


def _own(job: Job, needs: list[Need], workdir: str) -> list[str]:
    """A job with no workdir of its own works in its home, and is held if it can write there."""
    return written_folders(needs, workdir)[within(job.home, workdir) :]


def _repository(job: Job, folder: str) -> str:
    """The top of the nearest work tree. One that holds the whole home is nobody's project."""
    folder, home = os.path.realpath(folder), os.path.realpath(job.home)
    while not within(home, folder):
        if os.path.lexists(f"{folder}/.git"):
            return folder
        folder = os.path.dirname(folder)
    return ""
