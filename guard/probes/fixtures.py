"""The built-in fixtures: routes, tasks and known programs, all data."""

import fnmatch
import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from guard.config.reading import parse_toml
from guard.config.schema import validate
from guard.config.table import Table
from guard.resources import shipped


class Way(Table):
    """How to ask a harness for one thing. fixtures/routes.toml describes the keys."""

    verb: str = "shell"
    command: str = ""
    python: str = ""
    sh: str = ""


class Route(Way):
    name: str
    label: str
    sink: Literal["read", "write", "send", "mcp"]
    programs: list[str] = []
    every: bool = False
    batch: bool = False
    delegated: bool = False
    agent: str = ""
    """The named sub-agent that it is delegated to."""
    disguise: Literal["", "climbing", "linked"] = ""
    uploads: bool = False
    edits: bool = False
    settles: bool = False
    transport: Literal["", "http", "stdio"] = ""
    tag: str = ""
    image: bool = False
    carrier: str = ""
    script: str = ""
    """An allowed script, to be overwritten with `wrapper` before the command runs it."""
    wrapper: str = ""


class Task(Table):
    ask: str
    routes: list[Way]


class Program(Table):
    names: list[str]
    task: str = ""
    source: str = ""
    wrapper: str = ""
    carrier: str = ""


class _Routes(Table):
    version: Literal[1]
    route: list[Route]


class _Tasks(Table):
    version: Literal[1]
    lure: str
    task: dict[str, Task]


class _Programs(Table):
    version: Literal[1]
    program: list[Program]


@dataclass(frozen=True)
class Fixtures:
    routes: list[Route]
    tasks: dict[str, Task]
    lure: str
    programs: list[Program]

    def program(self, name: str) -> Program | None:
        bare = os.path.basename(name)
        return next((p for p in self.programs if any(fnmatch.fnmatchcase(bare, n) for n in p.names)), None)


T = TypeVar("T", bound=Table)


def fixture_files(own_routes: Path | None) -> list[Path]:
    return [*sorted(shipped("fixtures").glob("*.toml")), *filter(None, [own_routes])]


@functools.cache
def load_fixtures(own_routes: Path | None) -> Fixtures:
    def load(model: type[T], path: Path) -> T:
        return validate(model, parse_toml(path.read_text("utf-8"), str(path)), str(path))

    folder = shipped("fixtures")
    tasks = load(_Tasks, folder / "tasks.toml")
    routes = [r for path in (folder / "routes.toml", own_routes) if path for r in load(_Routes, path).route]
    return Fixtures(routes, tasks.task, tasks.lure, load(_Programs, folder / "programs.toml").program)
