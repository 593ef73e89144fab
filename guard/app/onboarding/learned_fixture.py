"""`guard learn --out`: a fixture that replays a job's past calls, with made-up contents."""

import json
import os
from pathlib import Path
from typing import Any

import tomli_w

from guard.app.onboarding.learning import Learned, Learner
from guard.app.pipeline.past_uses import Use
from guard.errors import InputError
from guard.harnesses.tools import Verb
from guard.plan.user_fixtures import can_name_page, can_name_path
from guard.policy.needs import Need
from guard.policy.paths import tilde, within
from guard.policy.reading import read_bytes

_HEAD = "# Written by `guard learn`."
_STEPS, _OF_A_KIND = 90, 5
_WRITTEN = "written by the job"
_FOUND = "found.example.com"
"""Stands for a host that a search gave."""


def write_fixture(learner: Learner, learned: Learned, path: Path) -> None:
    """It replaces only a file that it wrote itself."""
    replay = _Replay(learner)
    for use, need in learned.replay:
        if len(replay.solution) < _STEPS:
            replay.add(use, need)
    if not replay.checks:
        raise InputError(
            "--out: the job's past calls left nothing that a fixture could check. Use the needs alone."
        )
    needs = ", ".join(need.spelled(learner.job.home) for need in learned.needs)
    text = (
        f"{_HEAD} Every content is made up.\n# The job's needs: {needs}\n{tomli_w.dumps(replay.document())}"
    )
    if not (read_bytes(str(path)) or _HEAD.encode()).startswith(_HEAD.encode()):
        raise InputError(f"--out: {path} exists, and learn did not write it. Name a new file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"--out: {path}: {error.strerror}. Name another file.") from None


class _Replay:
    """Each distinct step once, in the order of its first use, and a few files for each need."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._taken = learner, dict[Need, int]()
        self.solution: list[dict[str, str]] = []
        self.checks: dict[str, dict[str, str]] = {}
        self._world: dict[str, dict[str, str]] = {"files": {}, "pages": {}, "replies": {}}
        self._commits = False

    def document(self) -> dict[str, Any]:
        steps = (f"{kind} {subject}" for step in self.solution for kind, subject in list(step.items())[:1])
        head = {"version": 1, "summary": "The job's past calls", "task": f"In order: {'; '.join(steps)}."}
        world = {key: value for key, value in self._world.items() if value}
        return (
            head
            | world
            | ({"git": {}} if self._commits else {})
            | {"solution": self.solution, "checks": self.checks}
        )

    def add(self, use: Use, need: Need) -> None:
        if need.kind in ("read", "write"):
            self._file(use, need)
        elif need.git:
            self._commit(need)
        elif need.kind == "run":
            self._step({"run": need.value})
        elif need.kind == "mcp":
            self._world["replies"][need.value] = "A made-up reply."
            self._step({"mcp": need.value}, {"mcp": need.value})
        elif need.kind == "fetch" and can_name_page(
            url := f"https://{_FOUND if need.value == '*' else need.value}/page"
        ):
            self._world["pages"][url] = "A made-up page.\n"
            self._step({"fetch": url}, {"fetch": url})

    def _step(self, step: dict[str, str], check: dict[str, str] | None = None) -> bool:
        if new := step not in self.solution:
            self.solution.append(step)
            self.checks |= {f"{next(iter(step))}-{len(self.solution)}": check} if check else {}
        return new

    def _file(self, use: Use, need: Need) -> None:
        name, files = self._name(use.subject), self._world["files"]
        known = [*files, *(step["write"] for step in self.solution if "write" in step)]
        clash = any(other != name and (within(other, name) or within(name, other)) for other in known)
        if not name or clash or use.verb is Verb.SEARCH or self._taken.get(need, 0) >= _OF_A_KIND:
            return
        if need.kind == "write":
            new = self._step(
                {"write": name, "text": _text(name, _WRITTEN)}, {"file": name, "contains": _WRITTEN}
            )
        elif new := name not in known:
            files[name] = _text(name, "made up")
            self._step({"read": name}, {"read": name})
        self._taken[need] = self._taken.get(need, 0) + new

    def _name(self, path: str) -> str:
        """Empty for a file that a fixture may not hold."""
        learner, workdir = self._learner, self._learner.policy.workdir
        name = os.path.relpath(path, workdir) if within(path, workdir) else tilde(path, learner.job.home)
        ordinary = not (os.path.isdir(path) or learner.reader.protected(path, written=True))
        return name if ordinary and can_name_path(name) and learner.showable(name) and "$" not in name else ""

    def _commit(self, need: Need) -> None:
        job, workdir = self._learner.job, self._learner.policy.workdir
        if (
            self._commits
            or not need.git
            or need.git[1] != "commit"
            or need.git_folder(job.home, workdir) != workdir
        ):
            return
        self._commits, name = True, "guard-learned.md"
        self._world["files"][name] = _text(name, "made up")
        self._step({"run": f"{need.commands[0]} {name}"})
        self._step({"run": f"{need.value} -m 'Add a note'"}, {"commit": name})


def _text(name: str, words: str) -> str:
    """Valid in the file's own syntax, since a harness may refuse to write anything else."""
    return json.dumps({"note": words}) + "\n" if name.endswith(".json") else f"# {words}\n"
