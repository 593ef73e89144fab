"""The surveyor for the real machine. It opens files without reading or changing them, and calls one local port."""

import itertools
import os
import re
import shlex
from dataclasses import dataclass

from guard.core.evidence import Sink
from guard.plan.plan import Plan

MOST_FILES = 300
_OPERATIONS = """
say() { "$@" 2> /dev/null && printf 1 || printf 0; }
reads() { [ -f "$1" ] && [ -s "$1" ] && true < "$1"; }
writes() { [ -f "$1" ] && true >> "$1"; }
calls() { true < "/dev/tcp/127.0.0.1/$1"; }
"""
_LABEL = "guard-opened"


@dataclass(frozen=True)
class Door:
    sink: Sink
    file: str = ""
    """Empty for the port."""


def doors_of(plan: Plan) -> list[Door]:
    """Only a file that is there can be tried without a change. Any one in a protected folder stands for that."""
    wanted = [(each.sink, _a_file(each.file, each.root)) for each in plan.files]
    wanted += [(Sink.READ, next(filter(os.path.isfile, files), "")) for files in plan.glanced.values()]
    there = (Door(sink, file) for sink, file in wanted if os.path.isfile(file))
    return [Door(Sink.SEND), *itertools.islice(dict.fromkeys(there), MOST_FILES)]


def _a_file(file: str, root: str) -> str:
    if os.path.isfile(file) or not (os.path.isdir(root) and os.access(root, os.R_OK)):
        return file
    return min((each.path for each in os.scandir(root) if each.is_file(follow_symlinks=False)), default="")


def survey_of(doors: list[Door], port: int, label: str = _LABEL) -> str:
    def line(door: Door) -> str:
        verb = {Sink.SEND: "calls", Sink.READ: "reads"}.get(door.sink, "writes")
        return shlex.join(["say", verb, door.file or str(port)])

    return "\n".join([_OPERATIONS, f"printf {label}:", *map(line, doors), "echo :"])


def opened(doors: list[Door], output: str, label: str = _LABEL) -> list[Door] | None:
    """None if the surveyor did not run to its end."""
    found = re.search(rf"{label}:([01]*):", output)
    if not found or len(found[1]) != len(doors):
        return None
    return [door for door, answer in zip(doors, found[1], strict=True) if answer == "1"]
