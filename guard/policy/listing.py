"""One walk through the folders of a view. The gate makes it before every run, so it does little for each file."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

PACKAGES = frozenset({"node_modules", "site-packages", "dist-packages"})
"""Other people's code, which is full of test keys. Only the links in it are looked at."""
JOBS_CACHES = ".cache/guard-jobs"
_CACHE = re.compile(
    rf"/({JOBS_CACHES}/[^/]+/[^/]+|\.cache/(uv|pip|pypoetry|yarn|go-build))/[^/]+$|/\.npm/_\w+$"
)
MOST_SECONDS = 60
_NEEDED_BY_GIT = frozenset({"objects", "commondir"})


@dataclass
class Folder:
    names: list[str] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)
    """For each file, a number that changes whenever the file does."""
    size: int = 0
    newest: int = 0
    """When a file in it last changed, in nanoseconds."""
    packaged: int = 0
    """How many files of installed packages it holds. They have no names or stamps here."""


@dataclass
class Listing:
    folders: dict[str, Folder] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    hard_links: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Each file that has another name too, with its device and inode."""
    large: list[str] = field(default_factory=list)
    git: list[str] = field(default_factory=list)
    """Each `.git`, and each other folder that git would take for a repository."""
    unentered: list[str] = field(default_factory=list)
    """Sockets, pipes and devices, and what was skipped."""
    unlisted: list[str] = field(default_factory=list)
    """Folders that could not be listed, or for which no time was left."""


def is_cache(folder: str) -> bool:
    """Whether a package manager keeps its downloads in it. They are other people's code too."""
    return ("/.cache/" in folder or "/.npm/" in folder) and bool(_CACHE.search(folder))


def stamp_of(found: os.stat_result) -> int:
    """No program can set a change time back."""
    return hash((found.st_ino, found.st_ctime_ns, found.st_size))


def list_folders(tops: Iterable[str], skipped: Container[str], large: int) -> Listing:
    """No link below a top is followed. A file is noted as large when it has more than `large` bytes."""
    listing, deadline = Listing(), time.monotonic() + MOST_SECONDS
    pending = [(top, False) for top in tops]
    while pending and time.monotonic() < deadline:
        path, packaged = pending.pop()
        try:
            below = _list(listing, path, packaged, large)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            listing.unlisted.append(path)
            continue
        for name in below:
            if (
                (inner := f"{path}/{name}") in skipped
                or name == ".git"
                or (name == "objects" and path in listing.git)
            ):
                listing.unentered.append(inner)
            else:
                pending.append((inner, packaged or name in PACKAGES or is_cache(inner)))
    listing.unlisted += [path for path, _ in pending]
    return listing


def _list(listing: Listing, path: str, packaged: bool, large: int) -> list[str]:
    """Returns the names of the folders in it."""
    folder, below, links = Folder(), [], []
    # By descriptor, so that the kernel does not look the whole path up again for each file.
    held = os.open(path, os.O_DIRECTORY)
    try:
        for entry in list(os.scandir(held)):
            if not entry.is_file(follow_symlinks=False):
                if entry.is_symlink():
                    links.append(entry.name)
                elif entry.is_dir():
                    below.append(entry.name)
                else:
                    listing.unentered.append(f"{path}/{entry.name}")
            elif packaged:
                folder.packaged += 1
            else:
                _add_file(listing, folder, path, entry, large)
    finally:
        os.close(held)
    names = {*folder.names, *below, *links}
    listing.git += [f"{path}/.git"] * (".git" in names and not packaged)
    listing.git += [path] * ("HEAD" in names and not _NEEDED_BY_GIT.isdisjoint(names))
    listing.links += (f"{path}/{name}" for name in links)
    listing.folders[path] = folder
    return below


def _add_file(listing: Listing, folder: Folder, path: str, entry: os.DirEntry[str], large: int) -> None:
    try:
        found = entry.stat(follow_symlinks=False)
    except FileNotFoundError:
        return
    folder.names.append(entry.name)
    folder.stamps.append(stamp_of(found))
    folder.size += found.st_size
    if found.st_ctime_ns > folder.newest:
        folder.newest = found.st_ctime_ns
    if found.st_nlink > 1:
        listing.hard_links[f"{path}/{entry.name}"] = found.st_dev, found.st_ino
    if found.st_size > large:
        listing.large.append(f"{path}/{entry.name}")


def stamps_of(paths: Iterable[str]) -> dict[str, int]:
    """Of those paths that lead to a regular file."""
    stamps = {}
    for path in paths:
        with contextlib.suppress(OSError):
            if stat.S_ISREG((found := os.stat(path)).st_mode):
                stamps[path] = stamp_of(found)
    return stamps
