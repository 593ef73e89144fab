"""Links that a job could have left where its next run takes a prompt or instructions from, or puts a log.

The shell that starts the job, and often the harness too, opens those files outside any sandbox.
"""

import contextlib
import os

from guard.config.file import Job
from guard.config.needs import Need
from guard.config.paths import tilde, within, writable_by
from guard.facts.declared import Caveat, Unseen
from guard.harnesses.programs import of_system


def outward_links(job: Job, needs: list[Need], workdir: str) -> list[Caveat]:
    """At the top of the workdir, or on the way to one of the job's `instructions`."""
    paths = [
        path for path in map(job.resolve, job.table.instructions) if is_replaceable(job, needs, workdir, path)
    ]
    with contextlib.suppress(OSError), os.scandir(workdir) as entries:
        paths += sorted(entry.path for entry in entries if entry.is_symlink() and not entry.is_dir())
    caveats = []
    for path in dict.fromkeys(paths):
        if _leads_out(job, needs, workdir, path):
            link, target = (tilde(each, job.home) for each in (path, os.path.realpath(path)))
            fact = (
                f"{link} leads to {target}, which no need names. Whatever starts the job may open it there."
            )
            caveats.append(Caveat(Unseen.PLACE, f"link:{link}:{target}", fact, "Remove that link."))
    return caveats


def is_replaceable(job: Job, needs: list[Need], workdir: str, path: str) -> bool:
    """Whether the job may put something else in this path's place, or in that of a folder above it."""
    roots = [os.path.realpath(each) for each in (workdir, *(n.value for n in needs if n.kind == "write"))]
    if not within(path, job.home):
        roots += map(os.path.realpath, ("/tmp", "/dev/shm", job.table.env.get("TMPDIR") or "/tmp"))
    parts = os.path.abspath(path).split("/")
    above = ("/".join(parts[:number]) or "/" for number in range(1, len(parts)))
    return any(within(os.path.realpath(folder), root) for folder in (*above, path) for root in roots)


def _leads_out(job: Job, needs: list[Need], workdir: str, path: str) -> bool:
    """Whether the path ends at a protected file, or at another that no need names and that the job's user can write."""
    real = os.path.realpath(path)
    named = [workdir, *(need.value for need in needs if need.kind in ("read", "write"))]
    inside, protected = (
        any(within(real, os.path.realpath(each)) for each in roots) for roots in (named, job.protect)
    )
    return protected or (
        not inside and os.path.dirname(real) != "/dev" and not of_system(real) and writable_by(job.uid, real)
    )
