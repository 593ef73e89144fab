"""Choose the chamber for a job."""

import contextlib
import sys
from functools import partial

from guard.chamber.bubblewrap import Bubblewrap, starts
from guard.chamber.protocol import Chamber
from guard.config.file import Config, Job
from guard.errors import ChamberError, InputError
from guard.harnesses import stand_in
from guard.harnesses.protocol import Build
from guard.receipts.hashing import hash_trees


def chamber_name(config: Config, job: Job | None, asked: str | None = None) -> str:
    name = asked or (job and job.table.chamber) or config.file.chamber
    if job and job.table.image:
        if name == "bubblewrap":
            raise InputError(f'{job.place}.image: only Docker can run an image. Set chamber = "docker".')
        return "docker"
    if name != "auto":
        return name
    return "docker" if sys.platform != "linux" or (not starts() and _engine_answers()) else "bubblewrap"


def chamber_for(config: Config, job: Job, build: Build, asked: str | None = None) -> Chamber:
    cache = config.state / "cache"
    if chamber_name(config, job, asked) == "bubblewrap":
        return Bubblewrap(cache)
    from guard.chamber.docker.chamber import Contents, Docker

    other = partial(stand_in.install, job, build, cache) if stand_in.foreign(build) else None
    contents = Contents(build.program, build.hashed, build.mounts, partial(hash_trees, cache=cache), other)
    return Docker(job, job.table.base_image or config.file.base_image, contents, cache)


def _engine_answers() -> bool:
    from guard.engine.connection import connected

    with contextlib.suppress(ChamberError), connected():
        return True
    return False
