"""The shape of the real machine: names, links and modes. Outside the job's view, no file is ever opened."""

import contextlib
import glob
import grp
import os
import pwd
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from guard.core.evidence import Sink
from guard.harnesses.documents import digest
from guard.harnesses.policy import Policy
from guard.policy import mac
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Config, Job
from guard.policy.needs import Need
from guard.policy.paths import SCRATCH, tilde, within
from guard.policy.sensitive import KEY_FOLDERS, gives_power, is_secret, may_be_secret, usual_sockets
from guard.policy.view import KERNEL, SYSTEM, Searched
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
_SYSTEM = (*SYSTEM, *KERNEL)
_NO_DATA = (
    "/tmp",
    "/opt",
    "/boot",
    "/snap",
    "/lost+found",
    "/var",
    "/private",
    "/Applications",
    "/Library",
    "/cores",
)
_DATA_OF_SERVICES = ("/var/backups", "/var/mail", "/var/www")
MOST_ELSEWHERE = 6


@dataclass
class Mirror:
    searched: Searched
    shape: Shape = field(default_factory=Shape)
    writable: list[str] = field(default_factory=list)
    """The mirrored folders that the job's user can write."""
    secrets: list[str] = field(default_factory=list)
    """Outside the view, by their names. They only make a reason sharper."""
    elsewhere: list[str] = field(default_factory=list)
    """Folders outside the home, the view and the system in which the machine keeps something."""
    unshaped: set[str] = field(default_factory=set)
    """The harness's own folders and the job's PATH. A file there could break the harness or hide a program."""
    sockets: list[str] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    mode: Callable[[str], int] = lambda path: 0o700
    """The mode that stands for a real entry's in a chamber."""


def take_mirror(
    config: Config,
    job: Job,
    needs: list[Need],
    policies: list[Policy],
    programs: Iterable[str],
    searched: Searched,
) -> Mirror:
    """`programs` are shown in a chamber as they are, so they need no mirror."""
    named = [*(p for each in policies for p in each.surface.paths), *job.protect]
    named += [need.value for need in needs if need.kind in ("read", "write")]
    wide = (*SCRATCH, job.home)
    roots = [policies[-1].workdir, job.home, *(f"{job.home}/{name}" for name in KEY_FOLDERS)]
    roots += [path for path in named if not any(within(each, path) for each in wide)]
    own = (t.root for policy in policies for t in policy.surface.protected if t.sink is not Sink.WRITE)
    mirror = Mirror(searched, unshaped={*job.path, *(_hidden_top(path, job.home) for path in own)})
    closed = (str(config.state), str(config.receipts), *_SYSTEM)
    walk = _Walk(job, mirror, skipped={*programs, *closed})
    walk.through([root for root in dict.fromkeys(roots) if not any(within(root, top) for top in closed)])
    in_view = (path for path in searched.listing.unentered if gives_power(path, job.home))
    for path in [*usual_sockets(job.uid, job.table.env), *named, *in_view]:
        walk.add_socket(path)
    # A job in an image sees nothing of the host but its volumes.
    places = () if job.table.image else _other_places(job.home)
    mirror.elsewhere = [path for path in places if walk.holds_something(path)][:MOST_ELSEWHERE]
    return mirror


def _other_places(home: str) -> list[str]:
    """The folders at the top of the machine that are not the system's, and other users' homes."""
    homes = os.path.dirname(home) if os.path.dirname(home) in ("/home", "/Users") else ""
    tops = [path for path in glob.glob("/*") if path not in (*_SYSTEM, *_NO_DATA, homes)]
    found = [*sorted(tops), *_DATA_OF_SERVICES, *sorted(glob.glob(f"{homes}/*") if homes else ())]
    return [path for path in found if not (os.path.islink(path) or within(path, home))]


def _hidden_top(path: str, home: str) -> str:
    """The outermost hidden folder that holds a harness's file."""
    top = home if within(path, home) else ""
    parts = path.removeprefix(top).split("/")
    first = next((number for number, part in enumerate(parts) if part.startswith(".")), len(parts))
    shared = top and parts[1:2] in ([".config"], [".local"])
    return os.path.dirname(path) if shared else top + "/".join(parts[: first + 1])


class _Walk:
    def __init__(self, job: Job, mirror: Mirror, skipped: set[str]) -> None:
        self.mirror, mirror.mode = mirror, self._mode
        self._job, self._uid, self._skipped, self._unshaped = job, job.uid, skipped, mirror.unshaped
        self._groups, self._unread = _groups_of(job.uid), list[str]()
        self._guarded = mac.guarded_folders(job.home)

    def through(self, roots: list[str]) -> None:
        queue = deque((root, not self._is_unshaped(root)) for root in roots if os.path.isdir(root))
        self._skipped |= set(roots)
        self._guarded -= set(roots)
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

    def holds_something(self, folder: str) -> bool:
        """Whether the job's user can find anything there that is outside the view."""
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            shows = self.mirror.searched.view.shows
            return self._may(folder, os.X_OK) and any(not shows(entry.path) for entry in listing)
        return False

    def _visit(self, folder: str, shaped: bool) -> list[tuple[str, bool]]:
        """Returns the folders to visit later."""
        mirror, home, below = self.mirror, self._job.home, []
        if shaped := shaped and len(mirror.shape.folders) < MOST_FOLDERS:
            mirror.shape.folders[folder] = self._mode(folder)
            mirror.writable += [folder] if self._may(folder, os.W_OK) else []
        searched = folder in mirror.searched.listing.folders
        if os.path.basename(folder) in _BULK or folder in self._guarded or (searched and not shaped):
            return []
        keys, room = folder.removeprefix(f"{home}/") in KEY_FOLDERS, FILES_A_FOLDER * shaped
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name) if shaped else list(listing)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.path not in self._skipped and entry.name != ".git":
                    below.append((entry.path, shaped and entry.path not in self._unshaped))
            elif not searched and (keys or may_be_secret(entry.name)) and is_secret(entry.path, home):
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
