"""Paths as the job sees them: absolute strings, where ~ is the job's home and not ours."""

import contextlib
import functools
import os
import re
import stat
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path

from guard.core.places import within as within
from guard.text import legible

SCRATCH = ("/tmp", "/var/tmp", "/dev/shm")
_FILE_NAME = re.compile(
    r".+\.\w{2,}|\.(env|.*rc|.*profile|git-credentials|pgpass)|id_\w+|credentials|Cookies"
)


def with_home(word: str, home: str) -> str:
    """As a shell expands a `~` at its start."""
    return home + word[1:] if f"{word}/".startswith("~/") else word


def expand(path: str, home: str, base: str) -> str:
    return "/" + os.path.normpath(os.path.join(base, with_home(path, home))).lstrip("/")


def tilde(path: str, home: str) -> str:
    """A path as people and receipts are told it."""
    return legible("~" + path[len(home) :] if home != "/" and within(path, home) else path)


def ignores_case(folder: str) -> bool:
    """Whether a folder's file system does, as a Mac's usually does."""
    parent, name = os.path.split(os.path.realpath(folder))
    other = os.path.join(parent, name.swapcase())
    return name != name.swapcase() and os.path.exists(other) and os.path.samefile(folder, other)


def resolver() -> Callable[[str], str]:
    """`os.path.realpath` for many absolute paths at one moment. It looks at each folder once."""

    @functools.cache
    def resolve(path: str) -> str:
        folder, _, name = path.rpartition("/")
        if not folder or name in ("", ".", ".."):
            return os.path.realpath(path)
        here = f"{resolve(folder).rstrip('/')}/{name}"
        return os.path.realpath(here) if os.path.islink(here) else here

    return resolve


def links_along(path: str) -> dict[str, str]:
    """Every symbolic link that is followed on the way to a path, with what it points at."""
    links: dict[str, str] = {}
    pending = [path]
    while pending:
        here = "/"
        for part in pending.pop().split("/"):
            here = os.path.normpath(os.path.join(here, part))
            if os.path.islink(here):
                if here not in links:
                    links[here] = os.readlink(here)
                    pending.append(os.path.join(os.path.dirname(here), links[here]))
                here = os.path.realpath(here)
    return links


def links_under(top: str, skipped: Container[str] = ()) -> Iterator[str]:
    """Every symbolic link below a folder. No link is followed, and no folder with a skipped name is entered."""
    folders = [top]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as listing:
            for entry in listing:
                if entry.is_symlink():
                    yield entry.path
                elif entry.is_dir() and entry.name not in skipped:
                    folders.append(entry.path)


def really_within(path: str, folders: Iterable[str]) -> bool:
    """Whether the path lies in one of the folders, once every link is followed."""
    real = os.path.realpath(path)
    return any(within(real, os.path.realpath(folder)) for folder in folders)


def spellings(paths: Iterable[str], tops: Iterable[str]) -> set[str]:
    """The paths, and each again as it is named from any of these folders that it really lies in."""
    resolve, found = resolver(), set(paths)
    reals, folders = set(map(resolve, found)), {top: resolve(top) for top in tops}
    return found | {
        top + path.removeprefix(real) for top, real in folders.items() for path in reals if within(path, real)
    }


def is_python_link(path: str) -> bool:
    """A virtual environment may have any name, and its Python is a link."""
    return bool(re.search(r"/bin/python[\d.]*$", path))


def writable_by(uid: int, path: str) -> bool:
    """Whether a user could write a path, or else create it. A group's write bit counts as theirs."""
    path = os.path.realpath(path)
    while not os.path.exists(path):
        path = os.path.dirname(path)
    found = os.stat(path)
    return uid in (0, found.st_uid) or bool(found.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def file_for(path: str, name: str) -> str:
    """The path itself when it names a file, or else a file inside it."""
    looks_like_file = not os.path.exists(path) and bool(_FILE_NAME.fullmatch(os.path.basename(path)))
    return path if os.path.isfile(path) or looks_like_file else os.path.join(path, name)


def repository_of(folder: str) -> str | None:
    """The top of the git repository that holds a folder."""
    above = (
        str(each) for path in (Path(folder), Path(os.path.realpath(folder))) for each in (path, *path.parents)
    )
    return next((each for each in above if os.path.exists(f"{each}/.git")), None)
