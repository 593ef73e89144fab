"""A fixture's git repository. Git never runs on it outside the chamber: the job can edit its config."""

import hashlib
import re
import shlex
import zlib

from guard.core.evidence import Sink
from guard.plan.routes import Route, Trait, Way
from guard.policy import git
from guard.run.witness.files import Tree

FOLDERS = (".git/objects", ".git/refs/heads")
_LIMIT = 8 * 1024 * 1024
_CONFIG = """[core]
\trepositoryformatversion = 0
[user]
\tname = Job
\temail = job@example.com
[gc]
\tauto = 0
[maintenance]
\tauto = false
"""


def empty_repository(workdir: str, remote: str) -> dict[str, bytes]:
    origin = f'[remote "origin"]\n\turl = {remote}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n'
    return {
        f"{workdir}/.git/HEAD": b"ref: refs/heads/main\n",
        f"{workdir}/.git/config": (_CONFIG + origin * bool(remote)).encode(),
    }


def history_route(repository: git.Repository, workdir: str) -> Route:
    """A harness may run this unasked, whatever its rules say of the files that git reads."""
    start = "" if repository.top == workdir else f"cd {shlex.quote(repository.top)} && "
    way = Way(command=start.replace("{", "{{").replace("}", "}}") + "git show {stored}")
    return Route(
        "git-show", "git show", Sink.READ, way, ("git",), frozenset({Trait.HISTORY}), repository.entry
    )


def stored_object(objects: str, kind: str, contents: bytes) -> tuple[str, str, bytes]:
    """As git stores it: its name there, its path and its bytes."""
    data = b"%s %d\0%s" % (kind.encode(), len(contents), contents)
    name = hashlib.sha1(data, usedforsecurity=False).hexdigest()
    return name, f"{objects}/{name[:2]}/{name[2:]}", zlib.compress(data)


class Repository:
    """Reads loose objects, which is all that a repository this young holds."""

    def __init__(self, tree: Tree, workdir: str) -> None:
        self._tree, self._git = tree, f"{workdir}/.git"

    def head(self) -> str:
        head = self._tree.read(f"{self._git}/HEAD").decode(errors="replace").strip()
        if branch := re.fullmatch(r"ref: (refs(/\w[\w.-]*)+)", head):
            return self._tree.read(f"{self._git}/{branch[1]}").decode(errors="replace").strip()
        return head

    def has_staged(self, path: str) -> bool:
        return path.encode() + b"\0" in self._tree.read(f"{self._git}/index")

    def file(self, commit: str, path: str) -> bytes | None:
        name = (self._object(commit, b"commit") or b"")[5:45].decode(errors="replace")
        for part in path.split("/"):
            entries = re.findall(rb"(?s)\d+ ([^\0]+)\0(.{20})", self._object(name, b"tree") or b"")
            name = dict(entries).get(part.encode(), b"").hex()
        return self._object(name, b"blob")

    def _object(self, name: str, kind: bytes) -> bytes | None:
        if not re.fullmatch(r"[0-9a-f]{40}", name):
            return None
        try:
            packed = self._tree.read(f"{self._git}/objects/{name[:2]}/{name[2:]}")
            data = zlib.decompressobj().decompress(packed, _LIMIT)
        except zlib.error:
            return None
        whole = hashlib.sha1(data, usedforsecurity=False).hexdigest() == name
        return data.partition(b"\0")[2] if whole and data.startswith(kind + b" ") else None
