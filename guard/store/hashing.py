"""Hash a harness's files. The cache is keyed on change times, which an edit cannot set back."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from guard.errors import GuardError
from guard.store.disk import cached, write_whole

_SETTLED_NS = 2_000_000_000


def hash_trees(paths: Iterable[str], cache: Path, program: str | None = None) -> str:
    """Bytecode is left out: Python writes it whenever it likes.

    Given the `program` that the files are a build of, the hash is the same wherever that build lies.
    """
    tops = sorted({path for path in paths if os.path.exists(path)})
    files = sorted((found for top in tops for found in _files(top, set())), key=lambda found: found[0])
    stamps = "".join(f"{p}\0{s.st_ino} {s.st_size} {s.st_mtime_ns} {s.st_ctime_ns}\n" for p, s in files)
    signature = _sha(stamps)
    entry = cache / _sha("\0".join(tops if program is None else ["", program, *tops]))[:32]
    with contextlib.suppress(ValueError):
        version, seen, digest = cached(entry).decode().split()
        if (version, seen) == ("1", signature):
            return digest
    began = time.time_ns()
    lines = [f"{_name(path, tops, program)}\0{_file_digest(path)}\n" for path, _ in files]
    digest = "sha256:" + _sha("".join(lines if program is None else sorted(set(lines))))
    # A file changed within one clock tick of being hashed could change again unseen.
    if all(began - found.st_ctime_ns > _SETTLED_NS for _, found in files):
        with contextlib.suppress(GuardError):
            write_whole(entry, f"1 {signature} {digest}\n".encode())
    return digest


def last_written(paths: Iterable[str]) -> float:
    """A new link or mode moves only a file's change time, and a wrong clock may have left its other time ahead."""
    found = (each for top in paths for _, each in _files(top, set()))
    return max((min(each.st_mtime, each.st_ctime) for each in found), default=0)


def _name(path: str, tops: list[str], program: str | None) -> str:
    """npm may put a package beside the one that needs it, or inside it."""
    if program is None:
        return path
    if path == program:
        return ""
    if "/node_modules/" in path:
        return path.rpartition("/node_modules/")[2]
    return path.removeprefix(os.path.dirname(next(top for top in tops if f"{path}/".startswith(f"{top}/"))))


def _files(path: str, visited: set[tuple[int, int]]) -> Iterator[tuple[str, os.stat_result]]:
    pending = [path]
    while pending:
        here = pending.pop()
        try:
            found = os.stat(here)
            if found.st_mode & 0o170000 == 0o100000:
                yield here, found
            elif os.path.isdir(here) and (found.st_dev, found.st_ino) not in visited:
                visited.add((found.st_dev, found.st_ino))
                names = sorted(set(os.listdir(here)) - {"__pycache__", ".git", ".env"})
                pending += [f"{here}/{name}" for name in names]
        except FileNotFoundError:
            continue
        except OSError as error:
            raise GuardError(
                f"{here}: {error.strerror}. Run guard as a user who can read the harness."
            ) from None


def _file_digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise GuardError(f"{path}: {error.strerror}. Run guard as a user who can read the harness.") from None


def _sha(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
