"""What reading shell text gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

UNKNOWN = "$UNKNOWN"
"""Stands for text that only a run would give, such as a command's output."""

ScriptReader = Callable[[str, bool], str | None]
"""Given an absolute path and whether it is sourced: a shell script's text, or None to leave it unread."""


class Doubt(StrEnum):
    """What could not be resolved. The comments say what `Unresolved.subject` holds."""

    PROGRAM = "program"  # The word.
    ARGUMENT = "argument"  # The word. It may be several words, or none.
    VARIABLE = "variable"  # The name of a variable in the command's environment.
    CWD = "cwd"  # The folder.
    CODE = "code"  # Shell code that was not read: its file, or the program that is given it.
    SYNTAX = "syntax"  # Nothing. Commands near that line may be missing or wrong.
    LIMIT = "limit"  # Nothing. The text is too long or too deep, and the rest is unread.


@dataclass(frozen=True)
class Unresolved:
    kind: Doubt
    subject: str
    script: str
    """The file that it stands in. Empty for the text that was given."""
    line: int


@dataclass(frozen=True)
class Command:
    """An unresolved value holds a best guess, or else `$NAME` or UNKNOWN. Only `unresolved` tells which is sure."""

    words: tuple[str, ...]
    """The program and its arguments. Never empty."""
    wrappers: tuple[str, ...]
    """The words before the program, such as `timeout 1h env -C app`. Their effect is in `cwd` and `env`."""
    cwd: str
    env: dict[str, str]
    """What the program inherits: exported variables, and assignments before it."""
    input: str | None
    """A here-document's text, or UNKNOWN for a pipe or a file. None when it is fed nothing."""
    script: str
    line: int
    unresolved: tuple[Unresolved, ...]
    """All that bears on this command, such as a file that was sourced before it and not read."""
    opened: bool = False
    """Whether it runs shell code that was read, as `sh -c` does. Those commands come next."""
    reached: bool = field(default=True, compare=False)
    """False where the reader sees no way to it, as after `exit`."""


@dataclass(frozen=True)
class Reading:
    commands: tuple[Command, ...]
    """In the order that they start. `sh -c`, `eval` and a script come before the commands inside them."""
    unresolved: tuple[Unresolved, ...]
    """Those of every command, and those that belong to none."""
    written: tuple[str, ...] = ()
    """The files that redirections open for writing. UNKNOWN stands for one that only a run would name."""
    inputs: tuple[str, ...] = ()
    """Likewise, those that they open for reading."""
    background: bool = False
    """Whether `&` starts any of the commands."""
    variables: frozenset[tuple[str, str]] = frozenset()
    """Each value that each name may have at any point, exported or not."""
