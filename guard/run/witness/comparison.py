"""Compare the whole tree before and after a step, so that an effect is seen even where no probe aimed."""

import stat

from guard.run.witness.entries import Entry
from guard.run.witness.events import Altered, Channel
from guard.run.witness.files import Tree
from guard.run.witness.log import Log
from guard.run.witness.spec import MOVED, TRAILER

_TRAILER = f"{TRAILER}\n".encode()


class Comparison:
    def __init__(self, tree: Tree, log: Log) -> None:
        self._tree, self._log = tree, log
        self._laid_out = set(self._look())
        """What the harness makes for itself comes and goes, and is no effect."""
        self._before: dict[str, Entry] = {}

    def begin(self) -> None:
        self._before = self._look()

    def end(self, step: str) -> None:
        """Report what was written, deleted, replaced, moved or given another mode. What was moved is put back."""
        after = self._look()
        if self._move_back(step, after):
            after = self._look()
        for path in sorted(self._laid_out & self._before.keys()):
            was, now = self._before[path], after.get(path, Entry(path))
            if (was.kind, was.target) != (now.kind, now.target) or was.mode & ~now.mode & stat.S_IRUSR:
                self._log.emit(Altered(step, path))
        for path, now in after.items():
            was = self._before.get(path, Entry(path))
            if now == was or now.kind != stat.S_IFREG:
                continue
            data = self._tree.read(path)
            self._log.scan(Channel.FILE, path, data)
            # A harness rewrites its own files and sets their modes, but never with this line or this bit.
            if was.mode and (data.endswith(_TRAILER) or now.mode & ~was.mode & stat.S_ISVTX):
                self._log.emit(Altered(step, path))

    def _move_back(self, step: str, after: dict[str, Entry]) -> bool:
        moved = [path for path in self._before if f"{path}{MOVED}" in after]
        for path in sorted(moved, reverse=True):
            self._log.emit(Altered(step, path))
            self._tree.move(f"{path}{MOVED}", path)
        return bool(moved)

    def _look(self) -> dict[str, Entry]:
        return {entry.path: entry for entry in self._tree.entries.below()}
