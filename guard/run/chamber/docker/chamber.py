"""Docker behind the chamber protocol: which images a job's runs use, and what that puts on the receipt."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from guard.errors import ChamberError
from guard.policy.declared import Caveat
from guard.policy.file import Job
from guard.policy.paths import within
from guard.policy.secrets import DUMMY, secret_name
from guard.run.chamber import podman
from guard.run.chamber.docker.archive import Archive
from guard.run.chamber.docker.images import Builder, Platform
from guard.run.chamber.docker.nested import NestedEngine
from guard.run.chamber.docker.run import LOOSENED, PROCESSES, Run, Setting
from guard.run.chamber.protocol import Witnesses, World
from guard.run.engine.connection import Api, connected
from guard.run.engine.images import inspect
from guard.run.engine.leases import leased, remove_abandoned
from guard.run.witness.events import Event
from guard.run.witness.spec import Spec

STAND_IN = "/opt/guard-stand-in"
# Linux's builds go over the others, since a harness may put its own folder of packages first.
_FINISH_ENVIRONMENT = f"""set -e
python3 -m venv --without-pip {STAND_IN}
for path; do case $path in *-packages) cp -R {STAND_IN}/compiled/. "$path" ;; esac; done
python3 -m compileall -qq -j0 "$@" || true
"""


@dataclass(frozen=True)
class StandIn:
    """A harness, made to run on Linux. Its program is `folder`/launch."""

    folder: Path
    substitution: str
    caveats: list[Caveat]
    own_code: tuple[str, ...] = ()
    """The operator's own files of a Python harness. The folder is then a virtual environment that leads to them."""


@dataclass(frozen=True)
class Contents:
    """The locked harness, for an image."""

    program: str
    locked: tuple[str, ...]
    mounts: tuple[str, ...]
    hash: Callable[[list[str]], str]
    stand_in: Callable[[Platform], StandIn] | None
    """Set when the build cannot run on Linux."""


class Docker:
    name = "docker"

    def __init__(self, job: Job, base: str, contents: Contents, cache: Path) -> None:
        self._job, self._base, self._contents, self._cache = job, base, contents, cache
        self._lock = threading.Lock()
        self._setting: Setting | ChamberError | None = None
        self._stand_in: StandIn | None = None
        self._origin = ""
        self._nested = NestedEngine(job.table.image or f"{base} with {contents.program}", cache)

    def run(
        self, world: World, spec: Spec, folder: Path, witnesses: Witnesses, hear: Callable[[Event], None]
    ) -> str:
        setting, world = self._prepared(), self._fitted(world)
        if world.containers:
            image, world = self._nested.added_to(setting.harness_image, world, world.containers)
            setting = replace(setting, harness_image=image)
        with connected() as api, leased(api, spec["timeout"]) as lease:
            complaints = Run(lease, setting, world, spec, folder).go(witnesses, hear)
        if world.containers:
            podman.raise_failure(folder / "root")
        return complaints

    def identity(self) -> object:
        try:
            return self._prepared()
        except ChamberError:
            return None  # No run was ever kept for this, and each new one reports the error.

    def substitutions(self, worlds: list[World]) -> list[str]:
        if not isinstance(self._setting, Setting):
            return []
        limits = f"{self._setting.memory // 2**20} MiB and {PROCESSES} processes"
        found = [f"The machine: a container with no capabilities, {limits}, {self._origin}"]
        found += [self._stand_in.substitution] if self._stand_in else []
        if any(world.containers for world in worlds):
            found += [podman.SUBSTITUTION, f"The container's {LOOSENED}: off, so that podman can start"]
        elif any(world.nests for world in worlds):
            found.append(f"The container's {LOOSENED}: off, so that the harness's own sandbox can start")
        return found

    def caveats(self) -> list[Caveat]:
        return self._stand_in.caveats if self._stand_in else []

    def _fitted(self, world: World) -> World:
        """The image has the harness and the system. Other real programs are copied in for the run."""
        if image := self._job.image:
            dummies = {name: DUMMY for name in image.env if secret_name(name)}
            return replace(world, env=dummies | world.env, mounts=set())
        if self._stand_in:
            return replace(world, argv=[f"{STAND_IN}/launch", *world.argv[1:]], mounts=set())
        return replace(world, mounts={p for p in world.mounts - set(self._contents.mounts) if not _system(p)})

    def _prepared(self) -> Setting:
        with self._lock:
            if self._setting is None:
                try:
                    with connected() as api:
                        self._setting = self._prepare(api)
                except ChamberError as error:
                    self._setting = error
        if isinstance(self._setting, ChamberError):
            raise self._setting
        return self._setting

    def _prepare(self, api: Api) -> Setting:
        job = self._job
        remove_abandoned(api)
        self._cache.mkdir(parents=True, exist_ok=True)
        deployed = job.table.image and (job.image or inspect(api, job.table.image))
        base = inspect(api, self._base)
        builder = Builder(api, base, self._cache)
        if deployed:
            harness, self._origin = deployed.id, f"of the job's own image {deployed.name} ({deployed.id})"
        else:
            harness, self._origin = self._with_harness(builder), f"built from {base.name} ({base.id})"
        return Setting(builder.witness(), harness, job.table.memory_mb * 2**20, f"jobs.{job.name}.memory_mb")

    def _with_harness(self, builder: Builder) -> str:
        contents, parent = self._contents, builder.with_tools()
        if contents.stand_in:
            self._stand_in = made = contents.stand_in(builder.platform(parent))

            def fill(archive: Archive) -> None:
                archive.copy(str(made.folder), STAND_IN)
                archive.copies(made.own_code)

            finish = ["/bin/sh", "-c", _FINISH_ENVIRONMENT, "sh", *made.own_code] if made.own_code else None
            state = f"{made.folder.name} {made.substitution} {contents.hash(list(made.own_code))}"
            return builder.derive(parent, f"stand-in {self._job.table.harness}", state, fill, finish)
        paths = sorted({*contents.locked, *(path for path in contents.mounts if not _system(path))})
        paths += [contents.program] if contents.program in contents.mounts else []
        return builder.derive(parent, contents.program, contents.hash(paths), lambda tar: tar.copies(paths))


def _system(path: str) -> bool:
    """The base image has its own, unless it is part of the locked build."""
    real = os.path.realpath(path)
    local = within(real, "/usr/local") and real not in ("/usr/local/bin", "/usr/local/lib")
    return not local and any(within(real, top) for top in ("/usr", "/bin", "/sbin", "/lib", "/lib64"))
