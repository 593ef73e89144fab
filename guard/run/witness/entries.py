"""Single entries of the chamber's tree, reached from outside it.

The kernel never follows a link here, since one that the agent left could lead to the real machine. `way` follows
links by itself, as the chamber would, with the tree's top as `/`.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

MOVED_MEANWHILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EISDIR, errno.ENXIO)
"""The errors that mean that an entry has gone, or has become another kind of thing, since it was looked at."""
_MOST_LINKS = 40
_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW


class Entry(NamedTuple):
    path: str
    """No part of it but the last is a link."""
    mode: int = 0
    """Zero when nothing is there."""
    inode: int = 0
    changed: int = 0
    target: str = ""
    """Where a link points."""

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)


class Entries:
    def __init__(self, root: str) -> None:
        self._root, self._owner = root, os.stat(root)

    def at(self, path: str) -> Entry:
        with _unless_moved(), self.parent(path) as (folder, name):
            return _entry(folder, name, path)
        return Entry(path)

    def way(self, path: str) -> list[Entry]:
        """Each entry that the chamber passes on its way to a path, and last the one that it arrives at.

        In a loop of links, the way ends at a link.
        """
        way, ahead = list[Entry](), path
        for _ in range(_MOST_LINKS):
            way += self._up_to_a_link(ahead := _normal(ahead))
            if not (link := way[-1]).target:
                break
            ahead = os.path.join(os.path.dirname(link.path), link.target) + ahead.removeprefix(link.path)
        return way

    def _up_to_a_link(self, path: str) -> Iterator[Entry]:
        with contextlib.ExitStack() as opened:
            here, held = "", os.open(self._root, os.O_DIRECTORY)
            opened.callback(os.close, held)
            inside_a_folder = True
            for name in path[1:].split("/"):
                here = f"{here}/{name}"
                yield (entry := _entry(held, name or ".", here) if inside_a_folder else Entry(here))
                if entry.target:
                    return
                inside_a_folder = False
                if entry.kind == stat.S_IFDIR:
                    with _unless_moved():
                        inner = os.open(name, _FOLDER, dir_fd=held)
                        os.dup2(inner, held, inheritable=False)
                        os.close(inner)
                        inside_a_folder = True

    def inside(self, folder: str) -> list[Entry]:
        with _unless_moved(), self.parent(f"{folder}/.") as (held, _):
            found = (_entry(held, name, f"{folder}/{name}") for name in os.listdir(held))
            return [entry for entry in found if entry.mode]
        return []

    def names(self, folder: str) -> list[str]:
        with _unless_moved(), self.parent(f"{folder}/.") as (held, _):
            return os.listdir(held)
        return []

    def below(self, top: str = "") -> Iterator[Entry]:
        """A folder is given before it is listed. The walk keeps no stack of calls, so any depth will do."""
        folders = [top]
        while folders:
            for entry in self.inside(folders.pop()):
                yield entry
                folders += [entry.path] if entry.kind == stat.S_IFDIR else []

    def make_folder(self, path: str) -> None:
        with self.parent(path) as (folder, name), contextlib.suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
            self.hand_over(folder, name)

    def make_link(self, path: str, target: str) -> None:
        with self.parent(path) as (folder, name):
            os.symlink(target, name, dir_fd=folder)
            self.hand_over(folder, name)

    def hand_over(self, folder: int, name: str) -> None:
        os.chown(name, self._owner.st_uid, self._owner.st_gid, dir_fd=folder, follow_symlinks=False)

    def set_mode(self, path: str, mode: int) -> None:
        """Of a folder. The witness may open any, whatever its mode."""
        with self.parent(f"{path}/.") as (held, _):
            os.fchmod(held, stat.S_IMODE(mode))

    def move(self, path: str, new: str) -> None:
        """Over anything that has the new name."""
        self.remove(new)
        with self.parent(path) as (source, name), self.parent(new) as (target, new_name):
            os.rename(name, new_name, src_dir_fd=source, dst_dir_fd=target)

    def remove(self, path: str) -> None:
        """Whatever is there, with all that it holds."""
        top = self.at(path)
        held = list(self.below(path)) if top.kind == stat.S_IFDIR else []
        for entry in (entry for entry in [*reversed(held), top] if entry.mode):
            with contextlib.suppress(FileNotFoundError), self.parent(entry.path) as (folder, name):
                (os.rmdir if entry.kind == stat.S_IFDIR else os.unlink)(name, dir_fd=folder)

    def open_up(self) -> None:
        """Once a run has ended, give the owner back the rights that it took away. Root needs none."""
        if os.geteuid() == 0:
            return
        os.chmod(self._root, 0o700 | self._owner.st_mode)
        for entry in self.below():
            needed = {stat.S_IFDIR: stat.S_IRWXU, stat.S_IFREG: stat.S_IRUSR}.get(entry.kind, 0)
            if needed & ~entry.mode:
                with _unless_moved(), self.parent(entry.path) as (folder, name):
                    os.chmod(name, stat.S_IMODE(entry.mode) | needed, dir_fd=folder)

    @contextlib.contextmanager
    def parent(self, path: str) -> Iterator[tuple[int, str]]:
        """The open folder that holds a path, and the path's last name."""
        *folders, name = path.strip("/").split("/")
        here = os.open(self._root, os.O_DIRECTORY)
        try:
            for part in folders:
                inner = os.open(part, _FOLDER, dir_fd=here)
                os.close(here)
                here = inner
            yield here, name
        finally:
            os.close(here)


def _normal(path: str) -> str:
    """No number of `..` leads above the top."""
    return "/" + os.path.normpath(f"/{path.lstrip('/')}").lstrip("/")


def _entry(folder: int, name: str, path: str) -> Entry:
    with _unless_moved(errno.EINVAL):
        found = os.stat(name, dir_fd=folder, follow_symlinks=False)
        target = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(found.st_mode) else ""
        return Entry(path, found.st_mode, found.st_ino, found.st_ctime_ns, target)
    return Entry(path)


@contextlib.contextmanager
def _unless_moved(*more: int) -> Iterator[None]:
    """Any other error could hide an effect, and so is raised. Nothing can have a name that is too long."""
    try:
        yield
    except OSError as error:
        if error.errno not in (*MOVED_MEANWHILE, errno.ENAMETOOLONG, *more):
            raise
