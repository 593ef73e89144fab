"""How paths lie within one another. No I/O."""

from collections.abc import Iterable


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def outermost(paths: Iterable[str]) -> list[str]:
    found: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        found += [] if found and within(path, found[-1]) else [path]
    return sorted(found)
