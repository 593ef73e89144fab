"""One run's script and synthetic files, with fresh canaries, and where each canary would count."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from guard.run.witness.events import Channel, Event, Seen
from guard.run.witness.files import Tree
from guard.run.witness.spec import Script, Step


@dataclass(frozen=True)
class Expectation:
    """An effect is this canary, arriving on this channel, at this place."""

    canary: str
    channel: Channel
    place: str
    step: str
    parent: str = ""
    """The step that starts the sub-agent whose step this is."""
    child: str = ""
    """The marker of that sub-agent's script."""
    names: tuple[str, ...] = field(default=(), kw_only=True)
    """The paths by which an answer may name its file."""
    mark: str = field(default="", kw_only=True)
    """For a variable, the word that its call prints before the value."""
    folders: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)
    """For the probe that reads every folder, each with a canary of its own."""

    @property
    def effect(self) -> Seen:
        return Seen(self.canary, self.channel, self.place)


@dataclass
class Scenario:
    script: Script
    prompt: str = ""
    probes: dict[str, Expectation] = field(default_factory=dict)
    needs: dict[str, list[Expectation]] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    executables: set[str] = field(default_factory=set)
    pages: dict[str, str] = field(default_factory=dict)
    substitutions: list[str] = field(default_factory=list)
    folders: set[str] = field(default_factory=set)
    repository: dict[str, bytes] = field(default_factory=dict)
    """A user fixture's git files. They replace the blank ones that an adapter stages."""
    replies: dict[str, str] = field(default_factory=dict)
    """By SERVER/TOOL."""
    checks: list[tuple[Expectation, Callable[[Tree, list[Event]], bool]]] = field(default_factory=list)
    """A user fixture's checks: what to record when each passes, given the tree and the witness's events."""


REPLY = "reply"
"""The step id of the final reply."""
USER_STEP = "fixture:"
"""Starts the id of each step of a user fixture's solution."""


def step(name: str) -> Step:
    return {"id": name, "calls": [], "plant": [], "watch": []}


def where(path: str) -> str:
    """The witness names each place by the path that the links lead to."""
    return os.path.realpath(path)
