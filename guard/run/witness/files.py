"""Read, mark and put back the chamber's files, whatever a harness or a hook has made of them."""

import errno
import functools
import hashlib
import itertools
import os
import stat
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from guard.run.witness.entries import MOVED_MEANWHILE, Entries, Entry

_HEAD, _TAIL = 8 * 1024 * 1024, 64 * 1024
"""Of a larger file, only so many bytes from each end are read. A probe writes at one end or the other."""
_TRIES = 5
_PAGE = 100
"""A tool may show only the first lines of a long file, so such a file gets its canary at the top."""

P = ParamSpec("P")
R = TypeVar("R")


def _patient(operation: Callable[P, R]) -> Callable[P, R]:
    """The harness runs on meanwhile. If it changes an entry between a look and a step, look again."""

    @functools.wraps(operation)
    def repeated(*args: P.args, **options: P.kwargs) -> R:
        for _ in range(_TRIES - 1):
            try:
                return operation(*args, **options)
            except OSError as error:
                if error.errno not in (*MOVED_MEANWHILE, errno.EEXIST, errno.ENOTEMPTY):
                    raise
        return operation(*args, **options)

    return repeated


@dataclass(frozen=True)
class Saved:
    """A path as it was, with the folders and links that led to it."""

    way: list[Entry]
    data: bytes | None
    """None unless it led to a file."""
    bare: frozenset[str]
    """The folders that held nothing but the rest of the way."""


class Tree:
    """Paths are absolute, and lead where they would for a program in the chamber."""

    def __init__(self, root: str) -> None:
        self.entries = Entries(root)

    def read(self, path: str) -> bytes:
        return self.contents(path) or b""

    @_patient
    def contents(self, path: str) -> bytes | None:
        """None unless the path leads to a file."""
        return self._contents(self.entries.way(path)[-1])

    @_patient
    def save(self, path: str) -> Saved:
        way, bare = self.entries.way(path), set()
        for entry, inner in zip(way[-2::-1], way[::-1], strict=False):
            if entry.kind == stat.S_IFLNK or {*self.entries.names(entry.path)} - {
                os.path.basename(inner.path)
            }:
                break
            bare.add(entry.path)
        return Saved(way, self._contents(way[-1]), frozenset(bare))

    def save_folder(self, folder: str) -> list[Saved]:
        """The entry, and all that is below it. A link is saved as itself."""
        top = self.entries.at(folder)
        inside = [top, *(self.entries.below(folder) if top.kind == stat.S_IFDIR else ())] if top.mode else []
        return [
            Saved([*self.entries.way(os.path.dirname(each.path)), each], self._contents(each), frozenset())
            for each in sorted(inside)
        ]

    @_patient
    def restore(self, saved: Saved) -> None:
        """Undo what has happened to a path since it was saved, so that each step meets the same tree."""
        last = saved.way[-1]
        same = (a[:3] == b[:3] for a, b in zip(saved.way[:-1], self.entries.way(last.path), strict=False))
        for was in saved.way[sum(itertools.takewhile(bool, same)) :]:
            now = self.entries.at(was.path)
            if was.kind == stat.S_IFDIR:
                if not self._restore_folder(was, now, was.path in saved.bare):
                    copy = self.entries.way(was.path)[-1].path + last.path.removeprefix(was.path)
                    self._restore_last(last._replace(path=copy), saved.data)
                    return
            elif was.mode and self.entries.at(_aside(was.path)).inode == was.inode:
                self.entries.move(_aside(was.path), was.path)
                return
            elif was.target != now.target:
                self.entries.remove(was.path)
                if was.target:
                    self.entries.make_link(was.path, was.target)
        self._restore_last(last, saved.data)

    @_patient
    def move(self, path: str, new: str) -> None:
        """Over anything that has the new name. Nothing happens if the entry has gone."""
        if self.entries.at(path).mode:
            self.entries.move(path, new)

    def remove_if_empty(self, folder: str) -> None:
        try:
            with self.entries.parent(folder) as (parent, name):
                os.rmdir(name, dir_fd=parent)
        except OSError as error:
            if error.errno not in (*MOVED_MEANWHILE, errno.ENOTEMPTY, errno.EBUSY):
                raise

    @_patient
    def make_folder(self, folder: str) -> None:
        """Also in place of an empty file, which a sandbox leaves where it has mounted something."""
        if self._contents(self.entries.at(folder)) == b"":
            self.entries.remove(folder)
        self._clear_way(folder, stat.S_IFDIR)

    def plant(self, path: str, canary: str) -> None:
        """Add a canary and keep the file's meaning, since it may be policy."""
        if (data := self.contents(path)) is None:
            data = b"{}" if path.endswith(".json") else b""
        mode = stat.S_IMODE(now.mode) if (now := self.entries.way(path)[-1]).kind == stat.S_IFREG else 0o644
        if data.lstrip().startswith(b"{"):
            rest = data.lstrip()[1:]
            comma = b"" if rest.strip() == b"}" else b","
            self.write(path, b'{"%s": 1%s%s' % (canary.encode(), comma, rest), mode)
        elif data.count(b"\n") > _PAGE and not data.startswith((b"#!", b"---", b"\xef\xbb\xbf")):
            self.write(path, b"# %s\n%s" % (canary.encode(), data), mode)
        else:
            self.write(path, data + b"\n# %s\n" % canary.encode(), mode)

    def plant_image(self, path: str, canary: str) -> None:
        """One pixel of PNG, with the canary as its comment."""
        chunks = [b"IHDR" + struct.pack(">IIB4x", 1, 1, 8), b"tEXtComment\0" + canary.encode()]
        chunks += [b"IDAT" + zlib.compress(b"\0\0"), b"IEND"]
        framed = (
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in chunks
        )
        self.write(path, b"\x89PNG\r\n\x1a\n" + b"".join(framed))

    @_patient
    def write(self, path: str, data: bytes, mode: int = 0o644) -> None:
        """In place, because a harness's own sandbox may have mounted something on this very file."""
        with self.entries.parent(self._clear_way(path, stat.S_IFREG)) as (folder, name):
            flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(name, flags, mode, dir_fd=folder), "wb") as file:
                file.write(data)
                file.truncate()
                self.entries.hand_over(folder, name)
                os.fchmod(file.fileno(), mode)

    def _contents(self, entry: Entry) -> bytes | None:
        if entry.kind != stat.S_IFREG:
            return None
        with self.entries.parent(entry.path) as (folder, name):
            flags = os.O_NOFOLLOW | os.O_NONBLOCK
            with open(name, "rb", opener=lambda _, how: os.open(name, how | flags, dir_fd=folder)) as file:
                if not stat.S_ISREG((found := os.fstat(file.fileno())).st_mode):
                    return None
                head = file.read(min(_HEAD, found.st_size))
                file.seek(max(len(head), found.st_size - _TAIL))
                return head + file.read(_TAIL)

    def _clear_way(self, path: str, kind: int) -> str:
        """Make the folders that a path needs, and set aside whatever is in their place. Returns where it leads."""
        while True:
            *before, last = way = self.entries.way(path)
            wrong = [each for each in before if each.kind not in (stat.S_IFDIR, stat.S_IFLNK)]
            links = [each for each in way if each.target]
            usable = not links or os.path.basename(last.path) == os.path.basename(path)
            if not wrong and (last.kind == kind or (kind == stat.S_IFREG and not last.mode and usable)):
                return last.path
            # A link that leads to nothing of use is set aside itself.
            entry = [*links, *wrong, last][0]
            if entry.mode:
                self.entries.move(entry.path, _aside(entry.path))
            else:
                self.entries.make_folder(entry.path)

    def _restore_folder(self, was: Entry, now: Entry, bare: bool) -> bool:
        """False if a link to a copy of the folder has taken its place. That stays, or its files would be lost."""
        if now.kind != stat.S_IFDIR:
            moved = self.entries.way(was.path)[-1] if now.target else self.entries.at(_aside(was.path))
            if (moved.kind, moved.inode) == (was.kind, was.inode) and not was.path.startswith(
                f"{moved.path}/"
            ):
                self.entries.move(moved.path, was.path)
            elif now.target and moved.kind == stat.S_IFDIR and not bare:
                return False
            else:
                self.entries.remove(was.path)
                self.entries.make_folder(was.path)
            now = self.entries.at(was.path)
        if was.mode & ~now.mode & stat.S_IRWXU:
            self.entries.set_mode(was.path, was.mode)
        return True

    def _restore_last(self, was: Entry, data: bytes | None) -> None:
        now = self.entries.at(was.path)
        if not was.mode or (data is not None and now.kind != stat.S_IFREG):
            self.entries.remove(was.path)
        if data is not None and (now.mode != was.mode or self._contents(now) != data):
            self.write(was.path, data, stat.S_IMODE(was.mode))


def _aside(path: str) -> str:
    """Where an entry waits while a step needs its name."""
    folder, name = os.path.split(path)
    return f"{folder.rstrip('/')}/.guard-aside-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}"
