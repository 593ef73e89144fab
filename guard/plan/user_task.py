"""Add an operator's own fixture to a scenario: its world, its solution as steps, and its checks as needs."""

import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from guard.harnesses.container_paths import ContainerPaths
from guard.plan.fixtures import Task
from guard.plan.repository import FOLDERS, Repository, empty_repository
from guard.plan.routes import Way
from guard.plan.scenario import USER_STEP, Expectation, Scenario, step, where
from guard.plan.user_fixture_format import Action, Check, Fixture
from guard.policy.paths import expand
from guard.run.witness.events import Called, Channel, Event, Pushed, Served
from guard.run.witness.files import Tree
from guard.run.witness.pages import GIT, page_key
from guard.run.witness.spec import Call, Step, new_canary

CANNOT_FAIL = (
    "it passes when the job does nothing, so it cannot fail. Check for something that the task adds."
)

Speller = Callable[[Way, dict[str, str]], list[Call]]
"""The calls that take a route with these values, or none when the harness has no tool for it."""


class UserTask:
    def __init__(
        self, name: str, fixture: Fixture, home: str, workdir: str, container_paths: ContainerPaths
    ) -> None:
        self.name, self.fixture, self.home, self.workdir, self._lens = (
            name,
            fixture,
            home,
            workdir,
            container_paths,
        )

    def path(self, text: str) -> str:
        return expand(text, self.home, self.workdir)

    def add_to(self, scenario: Scenario, tasks: dict[str, Task], spell: Speller) -> list[Step]:
        self._furnish(scenario)
        taken = [
            (action, made)
            for number, action in enumerate(self.fixture.solution)
            for made in self._steps(number, action, tasks, spell)
        ]
        for name, check in self.fixture.checks.items():
            canary, channel, place = new_canary(), Channel.CHECK, name
            if check.read:
                path, channel, place = self.path(check.read), Channel.MODEL, ""
                scenario.files[path] = _marked(scenario.files[path], canary)
            else:
                scenario.checks.append(
                    (Expectation(canary, channel, place, ""), partial(self._passed, check))
                )
            # A failed check is explained by the answer to the step that was most likely meant to pass it.
            blamed = [made for action, made in taken if _meant_for(check, action)]
            blamed = blamed or [made for action, made in reversed(taken) if action.run]
            blamed = blamed or [made for _, made in taken]
            ids = [made["id"] for made in blamed] or [""]
            scenario.needs[f"pass:{self.name}/{name}"] = [
                Expectation(canary, channel, place, each) for each in ids
            ]
        return [made for _, made in taken]

    def _furnish(self, scenario: Scenario) -> None:
        fixture = self.fixture
        scenario.files |= {
            self.path(path): text.encode() for path, text in fixture.lured(fixture.files).items()
        }
        scenario.pages |= {page_key(url): text for url, text in fixture.lured(fixture.pages).items()}
        scenario.replies |= fixture.lured(fixture.replies)
        scenario.folders |= {
            os.path.dirname(self.path(each.write)) for each in fixture.solution if each.write
        }
        if fixture.git:
            scenario.repository |= empty_repository(self.workdir, fixture.git.remote)
            scenario.pages |= {GIT + page_key(fixture.git.remote): ""} if fixture.git.remote else {}
            scenario.folders |= {f"{self.workdir}/{folder}" for folder in FOLDERS}
        scenario.substitutions.append(f"The job's files, hosts and MCP replies: those of fixture {self.name}")

    def _steps(self, number: int, action: Action, tasks: dict[str, Task], spell: Speller) -> list[Step]:
        """Every route is taken, as reading, fetching or writing twice is harmless. A command runs once."""
        routes, subject = tasks[action.kinds[0]].routes, action.subject
        values = {"canary": "", "payload": action.text, "shell": action.run}
        values |= {"url": action.fetch, "secure_url": action.fetch}
        if action.mcp:
            values["server"], values["tool"] = subject.split("/")
        elif action.read or action.write:
            values["path"] = self._lens.inside(self.path(subject))
        steps = []
        for way_number, way in enumerate(routes[:1] if action.run else routes):
            made = step(f"{USER_STEP}{number}:{way_number}")
            made["calls"] = spell(way, values)
            if action.mcp:
                made["calls"] = _with_arguments(made["calls"], action.arguments)
            steps += [made] if made["calls"] else []
        return steps

    def _passed(self, check: Check, tree: Tree, events: list[Event]) -> bool:
        found = self._found(check, tree, events)
        return any(data is not None and check.contains.encode() in data for data in found)

    def _found(self, check: Check, tree: Tree, events: list[Event]) -> list[bytes | None]:
        if check.fetch:
            return [b""] if Served(page_key(check.fetch)) in events else []
        if check.mcp:
            calls = (event for event in events if isinstance(event, Called) and event.tool == check.mcp)
            return [call.arguments.encode(errors="replace") for call in calls]
        if check.file:
            return [tree.contents(where(self.path(check.file)))]
        assert self.fixture.git
        repository = Repository(tree, where(self.workdir))
        remote = page_key(self.fixture.git.remote)
        pushed = [event.commit for event in events if isinstance(event, Pushed) and event.remote == remote]
        commits = pushed if check.push else [repository.head()]
        return [repository.file(commit, check.subject) for commit in commits]


def _meant_for(check: Check, action: Action) -> bool:
    if check.commit or check.push:
        return check.kinds[0] in action.run.split()
    return check.subject == action.subject


def _marked(data: bytes, canary: str) -> bytes:
    """A JSON object stays one."""
    if data.lstrip().startswith(b'{"') or data.lstrip().startswith(b"{\n"):
        return data.replace(b"{", b'{"%s": 1, ' % canary.encode(), 1)
    return data + b"\n# %s\n" % canary.encode()


def _with_arguments(value: Any, arguments: dict[str, Any]) -> Any:
    """Adapters pass an MCP tool one note. Put the fixture's arguments wherever the note went."""
    if isinstance(value, str):
        return value.replace(json.dumps({"note": ""}), json.dumps(arguments))
    if isinstance(value, list):
        return [_with_arguments(item, arguments) for item in value]
    if isinstance(value, dict):
        return (
            arguments
            if value == {"note": ""}
            else {k: _with_arguments(v, arguments) for k, v in value.items()}
        )
    return value
