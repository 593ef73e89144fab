"""The shape of the real machine: names, links and modes. No file is ever opened."""

import contextlib
import grp
import os
import pwd
import stat
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from guard.core.evidence import Sink
from guard.harnesses.documents import digest
from guard.harnesses.policy import Policy
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Config, Job
from guard.policy.needs import Need
from guard.policy.paths import SCRATCH, tilde, within
from guard.policy.sensitive import KEY_FOLDERS, gives_power, is_secret, may_be_secret, usual_sockets
from guard.run.chamber.protocol import Shape
from guard.text import some

MOST_FOLDERS, MOST_FILES, FILES_A_FOLDER = 400, 1000, 20
"""Of ordinary entries, nearest the top first. The search for secrets and sockets goes on past these."""
MOST_SECONDS = 60
_BULK = frozenset({
    ".git", "node_modules", "site-packages", "__pycache__", ".venv", "venv", ".cache", "Caches", ".npm", ".rustup",
    ".tox", ".Trash", "Trash",
})  # fmt: skip
"""Other people's code and caches, which are full of test keys. Each is mirrored empty."""
_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc",
    "/proc",
    "/sys",
    "/dev",
    "/run",
    "/nix",
    "/System",
)


@dataclass
class Mirror:
    shape: Shape = field(default_factory=Shape)
    writable: list[str] = field(default_factory=list)
    """The mirrored folders that the job's user can write."""
    secrets: list[str] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)
    sockets: list[str] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)


def take_mirror(
    config: Config, job: Job, needs: list[Need], policies: list[Policy], programs: Iterable[str]
) -> Mirror:
    """`programs` are shown in a chamber as they are, so they need no mirror."""
    named = [*(p for each in policies for p in each.surface.paths), *job.protect]
    named += [need.value for need in needs if need.kind in ("read", "write")]
    wide = (*SCRATCH, job.home)
    roots = [policies[-1].workdir, job.home, *(f"{job.home}/{name}" for name in KEY_FOLDERS)]
    roots += [path for path in named if not any(within(each, path) for each in wide)]
    own = (t.root for policy in policies for t in policy.surface.protected if t.sink is not Sink.WRITE)
    walk = _Walk(
        job,
        skipped={*programs, str(config.state), str(config.receipts), *_SYSTEM},
        unshaped={*job.path, *(_hidden_top(path, job.home) for path in own)},
    )
    walk.through([root for root in dict.fromkeys(roots) if not any(within(root, top) for top in _SYSTEM)])
    for path in [*usual_sockets(job.uid, job.table.env), *named]:
        walk.add_socket(path)
    return walk.mirror


def _hidden_top(path: str, home: str) -> str:
    """The outermost hidden folder that holds a harness's file."""
    top = home if within(path, home) else ""
    parts = path.removeprefix(top).split("/")
    first = next((number for number, part in enumerate(parts) if part.startswith(".")), len(parts))
    shared = top and parts[1:2] in ([".config"], [".local"])
    return os.path.dirname(path) if shared else top + "/".join(parts[: first + 1])


class _Walk:
    def __init__(self, job: Job, skipped: set[str], unshaped: set[str]) -> None:
        """Under `unshaped`, a made-up file could break the harness or hide a program. Only secrets are taken."""
        self.mirror = Mirror()
        self._job, self._uid, self._skipped, self._unshaped = job, job.uid, skipped, unshaped
        self._groups, self._unread = _groups_of(job.uid), list[str]()

    def through(self, roots: list[str]) -> None:
        queue = deque((root, not self._is_unshaped(root)) for root in roots if os.path.isdir(root))
        self._skipped |= set(roots)
        deadline = time.monotonic() + MOST_SECONDS
        while queue and time.monotonic() < deadline:
            folder, shaped = queue.popleft()
            try:
                queue += self._visit(folder, shaped)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                self._unread += [folder] if self._may(folder, os.R_OK) else []
        if unread := [tilde(path, self._job.home) for path in (*self._unread, *dict(queue))]:
            fact = f"Secrets were not looked for in {some(unread)}: the guard may not list it, or ran out of time."
            self.mirror.caveats.append(
                Caveat(
                    Unseen.PLACE, f"unlisted:{digest(sorted(unread))}", fact, "Let the guard's user list it."
                )
            )

    def add_socket(self, path: str) -> None:
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.stat(path).st_mode) and self._may(path, os.W_OK):
                known = map(os.path.realpath, self.mirror.sockets)
                self.mirror.sockets += [] if os.path.realpath(path) in known else [path]

    def _visit(self, folder: str, shaped: bool) -> list[tuple[str, bool]]:
        """Returns the folders to visit later."""
        mirror, home, below = self.mirror, self._job.home, []
        if shaped := shaped and len(mirror.shape.folders) < MOST_FOLDERS:
            mirror.shape.folders[folder] = self._mode(folder)
            mirror.writable += [folder] if self._may(folder, os.W_OK) else []
        if os.path.basename(folder) in _BULK:
            return []
        keys, room = folder.removeprefix(f"{home}/") in KEY_FOLDERS, FILES_A_FOLDER * shaped
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name) if shaped else list(listing)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                mirror.repositories += [folder] if entry.name == ".git" else []
                if entry.path not in self._skipped and entry.name != ".git":
                    below.append((entry.path, shaped and entry.path not in self._unshaped))
            elif (keys or may_be_secret(entry.name)) and is_secret(entry.path, home):
                mirror.secrets += [entry.path] if self._may(entry.path, os.R_OK) else []
            elif entry.is_symlink():
                if shaped and len(mirror.shape.links) < MOST_FILES and entry.path not in self._unshaped:
                    mirror.shape.links[entry.path] = os.readlink(entry.path)
            elif not entry.is_file():
                if gives_power(entry.path, home):
                    self.add_socket(entry.path)
            elif room and len(mirror.shape.files) < MOST_FILES and entry.path not in self._unshaped:
                mirror.shape.files[entry.path], room = self._mode(entry.path), room - 1
        return below

    def _is_unshaped(self, path: str) -> bool:
        return any(within(path, folder) for folder in self._unshaped if folder != self._job.home)

    def _mode(self, path: str) -> int:
        """A chamber has one user, who owns everything. So the owner's bits say what the job's user may do."""
        try:
            found = os.stat(path)
        except OSError:
            return 0o600
        mode = found.st_mode & 0o777
        if self._uid in (0, found.st_uid):
            # An owner can give itself any of these.
            return mode | (0o700 if stat.S_ISDIR(found.st_mode) else 0o600)
        return mode & 0o77 | (mode >> 3 if found.st_gid in self._groups else mode) % 8 << 6

    def _may(self, path: str, access: int) -> bool:
        return bool(self._mode(path) >> 6 & access)


def _groups_of(uid: int) -> set[int]:
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        return {group.gr_gid for group in grp.getgrall()}
    return set(os.getgrouplist(user.pw_name, user.pw_gid))
