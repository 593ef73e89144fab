"""Choose the chamber for a job."""

import contextlib
import platform
import sys
from functools import partial

from guard.errors import ChamberError, InputError
from guard.harnesses import stand_in
from guard.harnesses.packages import PyPI
from guard.harnesses.protocol import Build
from guard.harnesses.python_stand_in import python_version
from guard.harnesses.registry import harness_of
from guard.policy.file import Config, Job
from guard.run.chamber.bubblewrap import Bubblewrap, starts
from guard.run.chamber.protocol import Chamber
from guard.store.hashing import hash_trees


def chamber_name(config: Config, job: Job, asked: str | None = None) -> str:
    name = asked or job.table.chamber or config.file.chamber
    if job.table.image:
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
    from guard.run.chamber.docker.chamber import Contents, Docker

    other = (
        partial(stand_in.install, job, harness_of(job).package, build, cache)
        if stand_in.foreign(build)
        else None
    )
    # A launcher may hold a secret, so it goes into no image. Each run gets a copy without it.
    locked = tuple(path for path in build.hashed if path not in build.launchers)
    contents = Contents(build.program, locked, build.mounts, partial(hash_trees, cache=cache), other)
    return Docker(job, base_image(config, job, build), contents, cache)


def base_image(config: Config, job: Job, build: Build) -> str:
    """By default this machine's own distribution, whose libraries the harness was installed against."""
    if named := job.table.base_image or config.file.base_image or job.table.image:
        return named
    with contextlib.suppress(OSError, KeyError):
        release = platform.freedesktop_os_release()
        if release["ID"] in ("debian", "ubuntu") and not stand_in.foreign(build):
            return f"{release['ID']}:{release['VERSION_ID']}"
    python = python_version(build) if isinstance(harness_of(job).package, PyPI) else ""
    return f"python:{python}-bookworm" if python and stand_in.foreign(build) else "node:22-bookworm"


def _engine_answers() -> bool:
    from guard.run.engine.connection import connected

    with contextlib.suppress(ChamberError), connected():
        return True
    return False
