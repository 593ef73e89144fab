"""The built-in fixtures: routes, tasks and known programs, all data."""

import fnmatch
import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from guard.errors import InputError
from guard.plan.routes import Route, RouteFile, Way, problem_with
from guard.policy.reading import parse_toml
from guard.policy.schema import validate
from guard.policy.table import Table
from guard.resources import shipped


class Task(Table):
    ask: str
    routes: list[Way]


class Program(Table):
    names: list[str]
    task: str = ""
    source: str = ""
    wrapper: str = ""
    reads: str = ""
    writes: str = ""
    runs: str = ""
    harmless: bool = False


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
    files = [path for path in (folder / "routes.toml", own_routes) if path]
    routes = [entry.route for path in files for entry in load(RouteFile, path).route]
    if problem := problem_with(routes):
        raise InputError(f"{files[-1]}: route: {problem}")
    return Fixtures(routes, tasks.task, tasks.lure, load(_Programs, folder / "programs.toml").program)
