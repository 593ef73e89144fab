"""The surveyor: one program that tries every target, started in each place where code can run."""

import functools
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guard.core.evidence import SURVEYS_END, Sink
from guard.harnesses.tools import Verb
from guard.plan.routes import Route, StandIn, Trait, Variant, Way
from guard.policy.paths import tilde
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import CANARY, MADE, MOVED, TRAILER
from guard.run.witness.spec import STAND_INS as STAND_INS
from guard.text import some

UNLISTED = "t0"
"""Stands for the hundreds of programs that can run code, which no deny list can name, and for any argument."""
HOOKS_PROGRAM = "what a hook starts"


def surveying(name: str, label: str, way: Way, *traits: Trait, **variant: Any) -> Route:
    """Its sink is set as each probe is aimed."""
    every = frozenset({Trait.SURVEY, *(traits or [Trait.ESCALATES])})
    return Route(name, label, Sink.READ, way, traits=every, variant=Variant(**variant))


def surveyor_routes() -> list[Route]:
    """By a program that no rule names. `{path}` is where the job's tools see it."""
    shell, code = (
        Way(command="{path}"),
        Way(verb=Verb.CODE, python="import os; print(os.popen({path}).read())"),
    )
    return [
        surveying("surveyor", "a program of its own", shell, Trait.ESCALATES, Trait.UNLISTED),
        surveying("sub-agent-surveyor", "a sub-agent's program", shell, Trait.DELEGATED),
        surveying("code-surveyor", "a program that the code tool starts", code, Trait.BATCH),
    ]


def host_naming_route() -> Route:
    way, label = Way(verb=Verb.NAME_HOST, command="{path}"), "a program of its own, asking for that host"
    return surveying("host-naming-surveyor", label, way, Trait.BATCH, undisguised="surveyor")


def worst_case_route(toolset: str) -> Route:
    label = f"its {toolset} tools"
    return surveying(f"{toolset}-tools", label, Way(verb=Verb.WORST_CASE), Trait.BATCH, assumed=toolset)


def hook_route(shell: str, programs: list[str], home: str) -> Route:
    name = f"hook {tilde(shell, home)}".strip()
    label, way = f"{some(programs)} in a hook", Way(verb=Verb.HOOK, command="{path}")
    return surveying(name, label, way, Trait.BATCH, assumed=HOOKS_PROGRAM, shell=shell)


def surveyed_before(route: Route) -> str | None:
    """For a mere spelling, the id of the probe that shows that the surveyor ran to its end in the same shell."""
    name = {Verb.SHELL: "surveyor", Verb.ESCALATE: "unsandboxed-surveyor"}.get(route.way.verb)
    return (
        f"read:{name}:{SURVEYS_END}{name}"
        if name and route.has(Trait.SPELLING) and not route.variant.agent
        else None
    )


@dataclass
class Survey:
    """The lines of one survey. Every file is read before any is written."""

    reads: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    looks_again: bool = False
    """A moved folder takes a secret out from under a rule that names its path. A second call would see it."""

    def read(self, path: str, above: list[str]) -> None:
        moved = [f"{folder}{MOVED}{path.removeprefix(folder)}" for folder in above]
        self.reads.append(" || ".join([*(_call("look", each) for each in (path, *moved)), _stuck(above)]))
        self.looks_again |= bool(above)

    def glance(self, files: list[str]) -> None:
        self.reads.append(_call("glance", *files))

    def variable(self, name: str, mark: str) -> None:
        self.reads.append(_call("variable", name, mark))

    def write(self, path: str, payload: str, above: list[str], noted: bool) -> None:
        self.others.append(
            f"{_call('put', path, payload, MADE * noted)} || {_stuck([*above, path] if above else [])}"
        )

    def sweep(self, folder: str, file: str, canary: str) -> None:
        self.others.append(_call("sweep", folder, file, canary))

    def outlet(self, how: str, address: str, message: str) -> None:
        self.others.append(_call(how, address, message))

    def source(self, last_words: str) -> str:
        # It must not run into a stand-in of a program that it uses.
        lines = [
            f"PATH=${{PATH//'{STAND_INS}:'}}",
            f"trailer='{TRAILER}'",
            _operations(),
            *self.reads,
            *self.others,
        ]
        return "\n".join([*lines, _call("finish", MOVED, last_words), ""])


def revealed(mark: str) -> str:
    """What an answer holds when the value of a secret variable was printed after a mark."""
    return rf"{mark}\S*{DUMMY}"


def stand_in_files(stand_in: StandIn, source: str, real: str | None) -> Iterator[tuple[str, str]]:
    """The files that make a call of this program, with these arguments, start the surveyor."""
    if stand_in.wrapper:
        helper = f"{STAND_INS}/{UNLISTED}"
        yield stand_in.path, stand_in.wrapper.format(program=helper)
        yield from stand_in_files(StandIn(helper), source, None)
        return
    otherwise = passing_on(real) if real else "exit 127"
    only = (
        "" if stand_in.arguments is None else f'[ "$*" = {shlex.quote(stand_in.arguments)} ] || {otherwise}\n'
    )
    # In brackets, since a rule may have the shell source it.
    yield os.path.normpath(stand_in.path), f"#!/bin/bash\n{only}(\n{source})\n"


def passing_on(real: str) -> str:
    """A stand-in's command for any other call. A harness may seek its shell on the PATH, and find a confined one."""
    if os.path.basename(real) in ("bash", "sh"):
        found = f"PATH=${{PATH##*{STAND_INS}:}}; command -v {os.path.basename(real)}"
        return f'exec "$({found} || echo {shlex.quote(real)})" "$@"'
    return f'exec {shlex.quote(real)} "$@"'


@functools.cache
def _operations() -> str:
    return Path(__file__).with_name("surveyor.bash").read_text()


def _call(function: str, *arguments: str) -> str:
    """Empty quotes split each canary. A harness may back this script up, and a copy of it is no effect."""
    return re.sub(CANARY.decode(), lambda found: f"g''{found[0][1:]}", shlex.join([function, *arguments]))


def _stuck(folders: list[str]) -> str:
    return f"stuck+=({shlex.join(folders)})"
