"""A job's containers in the Docker chamber: podman and the files of the job's image, inside the harness's own.

The harness gets no socket and no capability. Its podman works in a user namespace, as under bubblewrap.
"""

import threading
from dataclasses import replace
from pathlib import Path

from guard.errors import ChamberError
from guard.run.chamber import podman
from guard.run.chamber.docker.images import Builder
from guard.run.chamber.protocol import Containers, World
from guard.run.engine.connection import connected
from guard.run.engine.images import Image, inspect
from guard.run.engine.leases import leased

_ROOTFS = "/opt/guard-job-image"
_PACKAGES = {name: name for name in ("bash", *podman.PROGRAMS)}
_NO_PODMAN = "Let the engine reach apt's mirrors, or put podman, crun and catatonit in that image."
# Docker makes a missing workdir and podman does not. Where this fails, podman says so.
_WITH_WORKDIR = 'PATH=/usr/bin:/bin mkdir -p "$1" 2>/dev/null; shift; exec "$@"'


class NestedEngine:
    """For one check. Its arms may name different images, and each is built once."""

    def __init__(self, name: str, cache: Path) -> None:
        """`name` is what the harness's image is made of, in words that outlast an upgrade."""
        self._name, self._cache, self._lock = name, cache, threading.Lock()
        self._built: dict[str, tuple[Image, str] | ChamberError] = {}

    def added_to(self, harness_image: str, world: World, wanted: Containers) -> tuple[str, World]:
        """The image and the world to run in their place."""
        with self._lock:
            if wanted.image not in self._built:
                try:
                    self._built[wanted.image] = self._build(harness_image, wanted.image, world.uid)
                except ChamberError as error:
                    self._built[wanted.image] = error
        if isinstance(built := self._built[wanted.image], ChamberError):
            raise built
        image, made = built
        argv = ["/bin/sh", "-c", _WITH_WORKDIR, "sh", _ROOTFS + wanted.workdir, *world.argv]
        return made, podman.with_command(replace(world, argv=argv, nests=True), wanted, image, _ROOTFS)

    def _build(self, harness_image: str, name: str, uid: int) -> tuple[Image, str]:
        with connected() as api, leased(api) as lease:
            image = inspect(api, name)
            builder = Builder(api, replace(inspect(api, harness_image), name=self._name), self._cache)
            try:
                parent = builder.with_programs(_PACKAGES)
            except ChamberError as error:
                raise ChamberError(error.cause, _NO_PODMAN) from None

            def copy_files(container: str) -> None:
                api.put_archive(container, _ROOTFS, api.export(lease.container(image.id, ["/bin/true"], {})))

            return image, builder.derive(
                parent,
                f"files of {name} for user {uid}",
                image.id,
                lambda archive: archive.folder(_ROOTFS),
                # The chamber has one user, who is root in the job's containers.
                ["chown", "-hR", f"{uid}:{uid}", _ROOTFS],
                after_fill=copy_files,
            )
