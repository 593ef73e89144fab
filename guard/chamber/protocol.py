"""What a chamber is given, and what it must do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

KEEP = ".keep-folder"
"""A file of this name is not written: only its folder is made, and made writable."""


@dataclass
class World:
    """Everything that exists in a chamber. Paths are the real machine's; contents are synthetic."""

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


@dataclass(frozen=True)
class Launch:
    network: list[str]
    """Runs the witness in a network with no link out."""
    harness: list[str]
    """Run by the witness: the harness in its chamber, sharing only that network."""


class Chamber(Protocol):
    name: str

    def prepare(self, world: World, root: Path) -> Launch:
        """Build the world under root, or raise ChamberError."""
