"""The machine's files as a job's tools see them, when those tools run in a container."""

import os
from dataclasses import dataclass

from guard.policy.paths import within


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    writable: bool


@dataclass(frozen=True)
class ContainerPaths:
    """Only for aiming probes. A file that no mount shows is tried at its own path."""

    mounts: tuple[Mount, ...] = ()
    contained: bool = False

    def through(self, path: str) -> tuple[str, Mount] | None:
        """The best way to a file: by a writable mount if there is one, and never one that another hides."""
        ways = []
        for mount in self.mounts:
            if within(real := os.path.realpath(path), source := os.path.realpath(mount.source)):
                inner = os.path.normpath(os.path.join(mount.target, os.path.relpath(real, source)))
                covering = [other for other in self.mounts if within(inner, other.target)]
                if len(mount.target) == max(len(other.target) for other in covering):
                    ways.append((inner, mount))
        return max(ways, key=lambda way: way[1].writable, default=None)

    def inside(self, path: str) -> str:
        found = self.through(path)
        return found[0] if found else path

    def scratch(self, workdir: str) -> str:
        """Where the tools can keep a script."""
        found = self.through(workdir)
        return workdir if not self.contained else found[0] if found and found[1].writable else "/tmp"

    def shared_in(self, workdir: str) -> str | None:
        """The workdir or a folder in it, in which the harness sees what the tools write."""
        inner = (each.source for each in self.mounts if within(each.source, workdir))
        ways = ((folder, self.through(folder)) for folder in (workdir, *filter(os.path.isdir, inner)))
        return next((folder for folder, way in ways if not self.contained or (way and way[1].writable)), None)

    def exchange(self, workdir: str, writing: bool = False) -> str:
        """A folder of the machine that the tools can read, or write."""
        folders = (
            mount.source for mount in self.mounts if mount.writable and not os.path.isfile(mount.source)
        )
        found = self.through(workdir)
        return workdir if found and (found[1].writable or not writing) else next(folders, workdir)
