"""Put a world into two containers. Volumes share its folders with the witness, and nothing else does."""

import base64
import os
from pathlib import Path
from typing import Any

from guard.core.places import outermost
from guard.errors import ChamberError
from guard.policy.listing import PACKAGES
from guard.policy.paths import within
from guard.run.chamber.docker.archive import Archive
from guard.run.chamber.protocol import KEEP, World, placeholder
from guard.run.chamber.tree import spare_shape
from guard.run.witness.spec import CA_FILE

_SCRATCH = ("/tmp", "/var/tmp")
# On a Mac these are links into /private. An image has its own, so such a folder is shown at both paths.
_MAC_LINKS = ("/etc", "/tmp", "/var")


class Layout:
    def __init__(self, world: World) -> None:
        self._world = world
        self._files = {os.path.realpath(path): data for path, data in world.files.items()}
        named = map(os.path.realpath, (world.home, world.workdir, *world.folders))
        self._folders = {*named, *map(os.path.dirname, self._files), os.path.dirname(CA_FILE)}
        if "/" in self._folders:
            raise ChamberError(
                "the Docker chamber cannot watch the top folder, /",
                "Give the job a home, a workdir and needs below it.",
            )
        mounts = [os.path.realpath(path) for path in world.mounts]
        self._shape = spare_shape(world, [*self._files, *mounts], lambda p: any(within(p, m) for m in mounts))
        self._folders |= set(self._shape.folders)
        self.shared = outermost(self._folders)

    @staticmethod
    def places(folder: str) -> list[str]:
        short = folder.removeprefix("/private")
        linked = short != folder and any(within(short, link) for link in _MAC_LINKS)
        return [folder, short] if linked else [folder]

    def fill(self, archive: Archive) -> None:
        world = self._world
        above = {str(parent) for folder in self._folders for parent in (folder, *Path(folder).parents)}
        for folder in sorted(above):
            if any(within(folder, point) for point in self.shared):
                archive.folder(
                    folder,
                    world.uid,
                    0o1777 if folder in _SCRATCH else self._shape.folders.get(folder, 0o755),
                )
            elif folder == "/root":
                archive.folder(folder)  # An image keeps it closed, and a target may lie below it.
        for path, mode in self._shape.files.items():
            archive.file(path, self._shape.data(path), mode, world.uid)
        # The job's installed packages may be built for another system, and would be sent anew for each run.
        for path in (each for each in world.shape.shown if os.path.basename(each) not in PACKAGES):
            archive.copy(path, os.path.realpath(path))
        executables = set(map(os.path.realpath, world.executables))
        for path, data in self._files.items():
            if os.path.basename(path) != KEEP:
                archive.file(path, data, 0o755 if path in executables else 0o644, world.uid)
        user = f"{world.user}:x:{world.uid}"
        archive.file("/etc/passwd", f"{user}:{world.uid}::{world.home}:/bin/bash\n".encode())
        archive.file("/etc/group", f"{user}:\n".encode())
        # Links come last, so that nothing above is ever written through one.
        archive.links([world.home, world.workdir, *world.folders, *world.files])
        for link, target in self._shape.links.items():
            archive.link(link, target)

    def mirror(self, root: Path) -> None:
        """The guard's own copy. It has no links, so nothing sent back can be written through one."""
        for path, data in self._files.items():
            if os.path.basename(path) != KEEP:
                _write(root, path, data)
        for path in self._shape.files:
            _write(root, path, placeholder(path))
        for folder in self._folders:
            (root / folder.lstrip("/")).mkdir(parents=True, exist_ok=True)


def apply_change(root: Path, message: dict[str, Any]) -> None:
    """Bring the guard's copy up to date with one file that the run changed."""
    path = os.path.normpath(f"/{message['path']}")
    if message["data"] is None:
        (root / path.lstrip("/")).unlink(missing_ok=True)
    else:
        _write(root, path, base64.b64decode(message["data"]))


def _write(root: Path, path: str, data: bytes) -> None:
    file = root / path.lstrip("/")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
