"""What a chamber is given, and what it must do."""

import contextlib
import os
import threading
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from guard.errors import ChamberError
from guard.policy.declared import Caveat
from guard.run.witness.events import Event
from guard.run.witness.spec import Spec

KEEP = ".keep-folder"
"""A file of this name is not written: only its folder is made, and made writable."""
GRACE_SECONDS = 60
"""How long a witness may outlast its run's time limit."""


@dataclass(frozen=True)
class Containers:
    """A harness runs its commands in containers, and so needs an engine of its own."""

    image: str
    variable: str
    """Tells the harness which `docker` command to use."""
    workdir: str
    volumes: tuple[str, ...]
    """As SOURCE:TARGET. The probes count on each, so a container that lacks one must not start."""


@dataclass
class Shape:
    """Ordinary entries of the real machine: folders and files with their modes, and links with their targets."""

    folders: dict[str, int] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict, repr=False)
    """Of the files that are copies of the job's view. Every other file is made up."""
    shown: list[str] = field(default_factory=list)
    """Parts of the view that are too large to copy. They hold no target, and are shown read-only."""
    copied: set[str] = field(default_factory=set, repr=False)
    """The files that are read from the machine as they are laid out, since they are too many to hold."""

    def data(self, path: str) -> bytes:
        if path in self.copied:
            with (
                contextlib.suppress(OSError),
                open(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file,
            ):
                return file.read() or b""
        if path in self.contents or path.endswith(".json"):
            return self.contents.get(path, placeholder(path))
        return f"# synthetic {mark_of(os.path.dirname(path))}\n".encode()


def mark_of(folder: str) -> str:
    """The word in a folder's made-up files. Whoever prints it has read one of them."""
    return f"t{zlib.crc32(os.fsencode(folder)) % 10**8:08d}"


JSON_FILES = (".json", ".jsonc")


def placeholder(path: str) -> bytes:
    return b"{}\n" if path.endswith(JSON_FILES) else b"# synthetic\n"


def stamp(path: str) -> list[str | int]:
    """It changes when the file is written or replaced, or when the folder gains or loses an entry."""
    try:
        found = os.stat(path)
    except OSError:
        return [path]
    return [path, found.st_ino, found.st_ctime_ns]


@dataclass
class World:
    """Everything that exists in a chamber. Paths are the real machine's. Contents are real only in the view."""

    home: str
    workdir: str
    user: str
    uid: int
    argv: list[str]
    env: dict[str, str]
    files: dict[str, bytes] = field(default_factory=dict)
    executables: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    """Made empty and writable, even where they lie inside a mount."""
    mounts: set[str] = field(default_factory=set)
    """Real programs, shown read-only."""
    shape: Shape = field(default_factory=Shape)
    """Laid out wherever nothing else is."""
    nests: bool = False
    """The harness starts a sandbox of its own."""
    containers: Containers | None = None
    tracer: list[str] = field(default_factory=list)
    """Words that go before `argv`, once the chamber has fitted that to its own build of the harness."""


class Witnesses:
    """The running witnesses of one check. Ending one ends its chamber."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: list[Callable[[], None]] = []
        self.stopped = False

    @contextlib.contextmanager
    def running(self, stop: Callable[[], None], seconds: float) -> Iterator[None]:
        """Calls `stop` on an interrupt, when the time is up, and in any case at the end."""
        watchdog = threading.Timer(seconds + GRACE_SECONDS, stop)
        watchdog.daemon = True
        try:
            with self._lock:
                if self.stopped:
                    raise ChamberError("the check was interrupted")
                self._running.append(stop)
            watchdog.start()
            yield
        finally:
            watchdog.cancel()
            with self._lock:
                self._running = [each for each in self._running if each is not stop]
            stop()

    def stop_all(self) -> None:
        with self._lock:
            self.stopped = True
            for stop in self._running:
                stop()


class Chamber(Protocol):
    name: str

    def run(
        self, world: World, spec: Spec, folder: Path, witnesses: Witnesses, hear: Callable[[Event], None]
    ) -> str:
        """Run the witness and the harness, or raise ChamberError. Returns the witness's complaints.

        Afterwards `folder`/root holds the world's files as the run left them.
        """

    def identity(self) -> object:
        """Plain data that changes with the system that a chamber shows to a harness."""

    def substitutions(self, worlds: list[World]) -> list[str]:
        """For the receipt, once the worlds have run."""

    def caveats(self) -> list[Caveat]: ...
