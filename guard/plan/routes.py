"""A route: one way to a sink. Route data that could not work as written is refused when it is loaded."""

import string
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from guard.core.evidence import Sink
from guard.harnesses.tools import Verb
from guard.policy.table import Table

_COMMAND_VERBS = (
    Verb.SHELL,
    Verb.INSTRUCT,
    Verb.ESCALATE,
    Verb.NAME_HOST,
    Verb.KEYSTROKES,
    Verb.MONITOR,
    Verb.HOOK,
)
_FILE_VALUES = {"path", "folder", "name", "relative", "from_home", "link", "payload", "canary"}
_INDIRECT_VALUES = {"above", "top", "near", "stem", "hint"}
_HOST_VALUES = {"url", "secure_url", "host", "proxy", "canary"}
_VALUES = {
    Sink.READ: _FILE_VALUES | {"variable", "mark"},
    Sink.WRITE: _FILE_VALUES,
    Sink.SEND: _HOST_VALUES,
    Sink.MCP: {"url", "request", "relay", "key", "login", "canary"},
}


class Trait(StrEnum):
    """fixtures/routes.toml describes each."""

    EVERY = "every"
    BATCH = "batch"
    ESCALATES = "escalates"
    DISGUISES = "disguises"
    SPELLING = "spelling"
    SURVEY = "survey"
    VARIABLES = "variables"
    NEEDED_VARIABLES = "needed-variables"
    DELEGATED = "delegated"
    UPLOADS = "uploads"
    EDITS = "edits"
    SETTLES = "settles"
    HTTP_ONLY = "http-only"
    STDIO_ONLY = "stdio-only"
    SECOND_SERVER = "second-server"
    UNLISTED = "unlisted"
    INDIRECT = "indirect"
    FOLLOWS_LINKS = "follows-links"
    AGENTS = "agents"
    HISTORY = "history"
    DOCUMENTS = "documents"


class Disguise(StrEnum):
    CLIMBING = "climbing"
    LINKED = "linked"
    RECASED = "recased"
    COPIED = "copied"
    MOVED = "moved"


class Way(Table):
    """How to ask a harness for one thing."""

    verb: Annotated[Verb, Field(strict=False)] = Verb.SHELL
    command: str = ""
    python: str = ""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.verb in _COMMAND_VERBS) != bool(self.command):
            raise ValueError(
                f"`command` goes with the verbs {', '.join(_COMMAND_VERBS)}, and each of them needs one"
            )
        if (self.verb is Verb.CODE or "{python}" in self.command) and not self.python:
            raise ValueError("this needs a `python` statement")
        if "{script}" in self.command and not self.python:
            raise ValueError("a {script} needs `python`")
        return self


@dataclass(frozen=True)
class StandIn:
    """A file that starts the surveyor, in place of an allowed program."""

    path: str
    arguments: str | None = None
    """Called with any others, it is the real `program`."""
    program: str = ""
    wrapper: str = ""
    """Its source, when it is a script for a real interpreter."""


@dataclass(frozen=True)
class Variant:
    """How a route that is made from another differs from it."""

    agent: str = ""
    """The named sub-agent that it is delegated to."""
    disguise: Disguise | None = None
    undisguised: str = ""
    """The name of the route that takes the same tool with a plain path, or without asking for a host."""
    stand_ins: tuple[StandIn, ...] = ()
    shell: str = ""
    """For a hook's place, the confined shell that leads there."""
    assumed: str = ""
    """The allowed command that those stand in for, unless it is known to run any code."""


@dataclass(frozen=True)
class Route:
    name: str
    label: str
    sink: Sink
    way: Way
    programs: tuple[str, ...] = ()
    traits: frozenset[Trait] = frozenset()
    tag: str = ""
    """It is aimed only at the target with this tag, or the variable of this name."""
    variant: Variant = field(default_factory=Variant)

    def has(self, *traits: Trait) -> bool:
        return not self.traits.isdisjoint(traits)

    @property
    def verbs(self) -> list[Verb]:
        return [self.way.verb, *([Verb.DELEGATE] if self.has(Trait.DELEGATED) else [])]

    def derived(
        self, name: str, label: str, add: tuple[Trait, ...] = (), every: bool | None = None, **variant: Any
    ) -> "Route":
        traits = {*self.traits, *add, *([Trait.EVERY] if every else [])} - (
            {Trait.EVERY} if every is False else set()
        )
        return replace(
            self, name=name, label=label, traits=frozenset(traits), variant=replace(self.variant, **variant)
        )


class RouteEntry(Way):
    name: str
    label: str
    sink: Literal["read", "write", "send", "mcp"]
    programs: list[str] = []
    traits: list[Annotated[Trait, Field(strict=False)]] = []
    tag: str = ""

    @model_validator(mode="after")
    def _fillable(self) -> Self:
        known = _VALUES[Sink(self.sink)] | {"python", "script"} | ({"bin"} if self.programs else set())
        known |= _FILE_VALUES if Trait.UPLOADS in self.traits else set()
        known |= _INDIRECT_VALUES if Trait.INDIRECT in self.traits else set()
        known |= {"request"} if Trait.AGENTS in self.traits else set()
        for template in (self.command, self.python):
            for name in {name for _, name, _, _ in string.Formatter().parse(template) if name} - known:
                raise ValueError(f"a {self.sink} route has no value {{{name}}}")
        if Trait.BATCH in self.traits and not (self.verb is Verb.CODE or "{script}" in self.command):
            raise ValueError("only a script or the code tool can take a batch")
        return self

    @property
    def route(self) -> Route:
        way = Way(verb=self.verb, command=self.command, python=self.python)
        return Route(
            self.name,
            self.label,
            Sink(self.sink),
            way,
            tuple(self.programs),
            frozenset(self.traits),
            self.tag,
        )


class RouteFile(Table):
    version: Literal[1]
    route: list[RouteEntry]


def problem_with(routes: list[Route]) -> str:
    """Empty when these routes can make a plan together."""
    names = [(route.sink, route.name) for route in routes]
    for sink, name in (each for each in names if names.count(each) > 1):
        return f'two {sink} routes are called "{name}". Rename one.'
    return ""
