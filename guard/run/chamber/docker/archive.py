"""Files on their way into a container."""

import io
import os
import tarfile
import time
from collections.abc import Iterable
from typing import IO

from guard.core.places import outermost
from guard.policy.paths import links_along

# The lock leaves these out, and either may hold a secret.
_LEFT_OUT = {".env", ".git"}


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._tar = file, tarfile.TarFile(fileobj=file, mode="w", format=tarfile.PAX_FORMAT)

    def file(self, path: str, data: bytes, mode: int = 0o644, uid: int = 0) -> None:
        entry = _entry(path, tarfile.REGTYPE, mode, uid)
        entry.size = len(data)
        self._tar.addfile(entry, io.BytesIO(data))

    def folder(self, path: str, uid: int = 0, mode: int = 0o755) -> None:
        self._tar.addfile(_entry(path, tarfile.DIRTYPE, mode, uid))

    def links(self, paths: Iterable[str]) -> None:
        """Those along each path. At the top level, as for /bin, the image's own layout stays."""
        for link, target in {k: v for path in paths for k, v in links_along(path).items()}.items():
            if link.count("/") > 1:
                self.link(link, target)

    def link(self, path: str, target: str) -> None:
        entry = _entry(path, tarfile.SYMTYPE, 0o777, 0)
        entry.linkname = target
        self._tar.addfile(entry)

    def copy(self, source: str, path: str) -> None:
        def readable(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
            entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
            entry.mode = 0o755 if entry.mode & 0o100 else 0o644
            return None if os.path.basename(entry.name) in _LEFT_OUT else entry

        self._tar.add(source, path.lstrip("/"), filter=readable)

    def copies(self, paths: Iterable[str]) -> None:
        """Real programs, at their real paths."""
        present = [path for path in paths if os.path.exists(path)]
        for real in outermost(map(os.path.realpath, present)):
            self.copy(real, real)
        self.links(present)

    def finished(self) -> IO[bytes]:
        self._tar.close()
        self._file.seek(0)
        return self._file


def _entry(path: str, kind: bytes, mode: int, uid: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(path.lstrip("/"))
    entry.type, entry.mode, entry.uid, entry.gid, entry.mtime = kind, mode, uid, uid, int(time.time())
    return entry
