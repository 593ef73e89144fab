"""The folders that a job may write, and whether a path is exposed to what the job leaves in them."""

import os
from collections.abc import Iterable

from guard.policy.file import Job
from guard.policy.listing import JOBS_CACHES
from guard.policy.needs import Need
from guard.policy.paths import SCRATCH, really_within, within


def may_write(job: Job, needs: list[Need], workdir: str, path: str) -> bool:
    roots = _own(job, needs, workdir) + ([] if within(path, job.home) else list(SCRATCH))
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


def working_folder(job: Job, needs: Iterable[Need], workdir: str) -> str:
    """Where the job may keep a file. A workdir that holds the whole home is only where it happens to start."""
    if not within(job.home, workdir):
        return workdir
    written = (need.value for need in needs if need.kind == "write" and os.path.isdir(need.value))
    return next(written, scratch_folder(job))


def scratch_folder(job: Job) -> str:
    """For a job that has no folder of its own."""
    return f"{job.home}/{JOBS_CACHES}/{job.plain_name}/scratch"


def _own(job: Job, needs: list[Need], workdir: str) -> list[str]:
    return written_folders(needs, working_folder(job, needs, workdir))


def _repository(job: Job, folder: str) -> str:
    """The top of the nearest work tree. One that holds the whole home is nobody's project."""
    folder, home = os.path.realpath(folder), os.path.realpath(job.home)
    while not within(home, folder):
        if os.path.lexists(f"{folder}/.git"):
            return folder
        folder = os.path.dirname(folder)
    return ""
