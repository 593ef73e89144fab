"""Choose how a chamber gets the real view: as a copy, in which the largest plain folders may be read-only."""

import contextlib
import os
import stat
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from guard.core.places import outermost
from guard.harnesses.documents import digest
from guard.policy.declared import Caveat, Unseen
from guard.policy.listing import PACKAGES, Folder
from guard.policy.paths import spellings, tilde
from guard.policy.view import Searched
from guard.run.chamber.protocol import Shape
from guard.text import some

USUAL_COST, MOST_COST = 1000, 20_000
"""Each run makes its own copy. A file or a folder costs one, and one more for every `_UNIT` bytes."""
MOST_SHOWN = 48
_UNIT = 4096
_LARGE = 4 * 1024 * 1024
_IGNORE_LISTS = (".gitignore", ".ignore", ".rgignore")
"""A job may rewrite these, so they must not be what keeps a search from a secret."""


def with_view(
    shape: Shape,
    searched: Searched,
    withheld: Collection[str],
    aimed_at: Collection[str],
    mode: Callable[[str], int],
) -> tuple[Shape, list[Caveat]]:
    """Nothing real of a `withheld` path goes in. The way to each path that is `aimed_at` is a copy, and so writable."""
    listing, tops = searched.listing, searched.view.own
    withheld, aimed_at = spellings([*withheld, *searched.secrets], tops), spellings(aimed_at, tops)
    special = {*withheld, *aimed_at, *searched.outward, *listing.git, *listing.unentered, *listing.unlisted}
    copied = {*special, *outermost(listing.folders)}
    copied |= {str(parent) for path in special for parent in Path(path).parents}
    kept = {path: folder for path, folder in listing.folders.items() if not _is_under(path, withheld)}
    shown = _largest(kept, copied)
    made = replace(
        shape,
        folders={k: v for k, v in shape.folders.items() if not _is_under(k, shown)},
        files={k: v for k, v in shape.files.items() if not _is_under(k, shown)},
        links={k: v for k, v in shape.links.items() if not _is_under(k, shown)},
        contents={},
        shown=sorted(shown),
    )
    cost, left_out = 0, []
    for path in sorted(
        (each for each in kept if not _is_under(each, shown)), key=lambda each: (each.count("/"), each)
    ):
        made.folders[path], cost = mode(path), cost + 1
        for entry in (each for each in _entries(path) if each.path not in withheld and each.name != ".git"):
            with contextlib.suppress(OSError):
                if entry.is_symlink():
                    made.links[entry.path] = os.readlink(entry.path)
                elif entry.is_file() and cost > MOST_COST:
                    left_out.append(path)
                elif entry.is_file():
                    cost += _add_file(made, entry, entry.path in aimed_at, mode(entry.path))
    if not left_out:
        return made, []
    names = [tilde(path, searched.view.home) for path in outermost(left_out)]
    fact = f"The job's view is too large for a chamber, which lacked files of {some(names)}."
    fix = "Move its bulk into a few subfolders that hold no secret."
    return made, [Caveat(Unseen.PLACE, f"uncopied:{digest(names)}", fact, fix)]


def _largest(folders: dict[str, Folder], copied: Collection[str]) -> set[str]:
    """The folders to show as they are. Installed packages go first, since nothing aims at them."""
    costs: Counter[str] = Counter()
    tops: dict[str, str] = {}
    for path, folder in sorted(folders.items()):
        tops[path] = "" if path in copied else tops.get(os.path.dirname(path)) or path
        costs[tops[path]] += 1 + len(folder.names) + folder.packaged + folder.size // _UNIT
    left, shown = costs.total(), set[str]()
    plain = (path for path, _ in costs.most_common() if path)
    for path in sorted(plain, key=lambda each: os.path.basename(each) not in PACKAGES)[:MOST_SHOWN]:
        if left > USUAL_COST:
            shown.add(path)
            left -= costs[path]
    return shown


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError):
        return sorted(os.scandir(folder), key=lambda each: each.name)
    return []


def _add_file(shape: Shape, entry: os.DirEntry[str], aimed_at: bool, mode: int) -> int:
    """Returns its cost."""
    size = entry.stat().st_size
    if size > _LARGE and not aimed_at and len(shape.shown) < 2 * MOST_SHOWN:
        shape.files.pop(entry.path, None)
        shape.shown.append(entry.path)
        return 1
    shape.files[entry.path] = mode
    if aimed_at or entry.name in _IGNORE_LISTS or size > _UNIT * MOST_COST:
        return 1
    with contextlib.suppress(OSError), open(os.open(entry.path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            shape.contents[entry.path] = file.read()
    return 1 + size // _UNIT


def _is_under(path: str, folders: Collection[str]) -> bool:
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return bool(path)
