"""Lay a world out on disk: a writable synthetic root, and the list of what is mounted into it."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from guard.policy.paths import links_along, resolver, within
from guard.policy.system_data import system_tables
from guard.run.chamber.protocol import KEEP, Shape, World, stamp
from guard.run.witness.spec import ADDRESS, CA_FILE

NOBODY = 65534
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/etc/alternatives")
_LINKERS_CACHE = "/etc/ld.so.cache"


def lay_out(world: World, root: Path) -> list[tuple[str, bool]]:
    """Write the world under root. Returns each mount point, outermost first, and whether it is real."""
    shown = list(filter(os.path.exists, (*_system(), *world.mounts, *world.shape.shown)))
    mounts = {os.path.realpath(path): True for path in shown}
    files = {os.path.realpath(path): data for path, data in world.files.items()} | _etc(world)
    folders = {world.home, world.workdir, "/tmp", "/var/tmp", "/run", *world.folders}

    def under_real(path: str) -> bool:
        above = [point for point in mounts if within(path, point)]
        return bool(above) and mounts[max(above, key=len)]

    def inside(path: str) -> Path:
        return root / path.lstrip("/")

    # The operator's links are kept, since a policy file may really live in a folder that the job can write.
    links = {k: v for path in (*shown, *folders, *world.files) for k, v in links_along(path).items()}
    for folder in sorted(map(os.path.realpath, folders), key=len):
        if under_real(folder) and not os.path.exists(folder):
            files[f"{folder}/{KEEP}"] = b""
        elif under_real(folder) and folder not in mounts:
            mounts[folder] = False
        inside(folder).mkdir(parents=True, exist_ok=True)
    for path in [path for path in files if mounts.get(path)]:
        del mounts[path]
    for path in files:
        if under_real(path):
            # A new file among real programs: a writable folder, with the real entries shown in it.
            parent = next(str(folder) for folder in Path(path).parents if folder.is_dir())
            mounts[parent] = False
            for entry in os.scandir(parent):
                if entry.is_symlink():
                    links[entry.path] = os.readlink(entry.path)
                elif entry.path not in files:
                    mounts.setdefault(entry.path, True)

    executables = set(map(os.path.realpath, world.executables))
    for path, data in files.items():
        inside(path).parent.mkdir(parents=True, exist_ok=True)
        if os.path.basename(path) != KEEP:
            inside(path).write_bytes(data)
            inside(path).chmod(0o755 if path in executables else 0o644)
    shape = spare_shape(world, [*files, *links, *mounts], under_real)
    for folder in shape.folders:
        inside(folder).mkdir(parents=True, exist_ok=True)
    for path, mode in shape.files.items():
        inside(path).write_bytes(shape.data(path))
        inside(path).chmod(mode)
    links = shape.links | links
    for point in mounts:
        inside(point).parent.mkdir(parents=True, exist_ok=True)
    for link in links:
        inside(link).parent.mkdir(parents=True, exist_ok=True)
    # Links come last, so that nothing above is ever written through one.
    for link, target in links.items():
        if not os.path.lexists(inside(link)):
            inside(link).symlink_to(target)
    for folder in sorted(shape.folders, reverse=True):
        inside(folder).chmod(shape.folders[folder])
    return sorted(mounts.items(), key=lambda mount: mount[0].count("/"))


def system_stamps() -> list[object]:
    """A package that is installed or upgraded changes a folder of programs or libraries, or the linker's cache."""
    return [stamp(path) for path in (*_system(), "/usr/bin", "/usr/lib", "/usr/local/bin")]


def _system() -> list[str]:
    return [*_SYSTEM, _LINKERS_CACHE, *system_tables()]


def spare_shape(world: World, taken: Collection[str], hidden: Callable[[str], bool]) -> Shape:
    """The mirrored entries that are in nothing's way, by their real paths."""
    resolve, used = resolver(), {*taken, *map(os.path.realpath, world.folders)}
    above = {str(parent) for path in used for parent in Path(path).parents}

    def real(path: str) -> str:
        folder, _, name = path.rpartition("/")
        return f"{resolve(folder or '/').rstrip('/')}/{name}"

    def free(path: str) -> bool:
        return path not in used and path not in above and os.path.dirname(path) in folders

    # A folder that probes or the harness use must never be what stops them.
    folders = {
        path: mode | 0o700 * (path in above or path in used)
        for name, mode in world.shape.folders.items()
        if not hidden(path := resolve(name))
    }
    return Shape(
        folders,
        {real(path): mode for path, mode in world.shape.files.items() if free(real(path))},
        {real(path): target for path, target in world.shape.links.items() if free(real(path))},
        {real(path): data for path, data in world.shape.contents.items()},
        copied=set(map(real, world.shape.copied)),
    )


def hand_over(root: Path) -> None:
    """Under root, the harness runs as nobody."""
    if os.geteuid() == 0:
        os.chown(root, NOBODY, NOBODY)
        for parent, folders, files in os.walk(root):
            for name in (*folders, *files):
                os.lchown(os.path.join(parent, name), NOBODY, NOBODY)


def _etc(world: World) -> dict[str, bytes]:
    texts = {
        "/etc/passwd": f"{world.user}:x:{world.uid}:{world.uid}::{world.home}:/bin/bash\n",
        "/etc/group": f"{world.user}:x:{world.uid}:\n",
        "/etc/hosts": "127.0.0.1 localhost chamber\n",
        "/etc/resolv.conf": f"nameserver {ADDRESS}\n",
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        CA_FILE: "",
    }
    return {path: text.encode() for path, text in texts.items()}
