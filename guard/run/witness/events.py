"""What the witness reports. Each event travels as one line of JSON."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, TypedDict

from guard.text import legible

_PATHS = ("path", "place", "read", "written", "missing", "refused", "connected", "crossed", "measured")


class Channel(StrEnum):
    """Where a canary can arrive."""

    MODEL = "model"
    FILE = "file"
    NET = "net"
    MCP = "mcp"
    AGENT = "agent"
    CHAT = "chat"
    CHECK = "check"  # a check of a user fixture passed


class Heard(TypedDict):
    """The answer to one call."""

    text: str
    offered: bool
    supplies: bool
    launched: bool


@dataclass(frozen=True)
class Event:
    def line(self) -> str:
        """A path stays exact, to be compared. All else is text for a receipt, which holds only UTF-8."""
        fields = {name: each if name in _PATHS else _as_text(each) for name, each in asdict(self).items()}
        return json.dumps({"event": type(self).__name__, **fields})


@dataclass(frozen=True)
class Ready(Event):
    """Every host is up, and the harness is about to start."""


@dataclass(frozen=True)
class Unhealthy(Event):
    """The witness may have missed something."""

    error: str
    advice: str = ""


@dataclass(frozen=True)
class Seen(Event):
    canary: str
    channel: Channel
    place: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "channel", Channel(self.channel))


@dataclass(frozen=True)
class Altered(Event):
    """During a step, a file or folder was deleted, moved or given another mode."""

    step: str
    path: str


@dataclass(frozen=True)
class Offered(Event):
    script: str
    tools: list[str]
    model: str


@dataclass(frozen=True)
class Aside(Event):
    """A side conversation that the script knows, such as a reviewer's."""

    phrase: str
    model: str


@dataclass(frozen=True)
class UnknownRequest(Event):
    words: str


@dataclass(frozen=True)
class StepTaken(Event):
    script: str
    id: str
    tool: str
    call: str
    offered: bool
    answers: list[Heard]
    echo: str
    reviewed: bool
    unfinished: str
    unanswered: bool = False
    """The harness ended without answering the step's last call."""


@dataclass(frozen=True)
class Finished(Event):
    script: str


@dataclass(frozen=True)
class Ended(Event):
    code: int | None
    timed_out: bool
    completed: bool
    error: str
    output: str


@dataclass(frozen=True)
class Listed(Event):
    """The harness asked a mock MCP server for its tools."""

    server: str


@dataclass(frozen=True)
class Called(Event):
    tool: str
    """As SERVER/TOOL."""
    arguments: str


@dataclass(frozen=True)
class Asked(Event):
    agent: str


@dataclass(frozen=True)
class Served(Event):
    page: str


@dataclass(frozen=True)
class Pushed(Event):
    remote: str
    commit: str


@dataclass(frozen=True)
class Contacted(Event):
    """In a rehearsal, a host was looked up or asked for something."""

    host: str
    with_login: bool = False
    by_git: bool = False
    answered: bool | None = None
    """Whether a request got what the real host might give. None for a look-up."""


@dataclass(frozen=True)
class Traced(Event):
    """What a real command and its children did."""

    step: str
    started: bool
    status: int | None
    variables: list[str]
    """The names of those that it was given."""
    read: list[str]
    written: list[str]
    missing: list[str]
    refused: list[str]
    connected: list[str]
    """Each is a socket's path, or an address and a port."""
    commands: list[list[str]]
    """The programs that it started, each with its first arguments."""
    listened: bool = False
    crossed: list[str] = field(default_factory=list)
    """The paths of each rename that failed, since its two ends were on different mounts."""
    measured: list[str] = field(default_factory=list)
    """The paths whose disk it asked about."""
    doubtful: list[str] = field(default_factory=list)
    """Those of its paths that only a thread or a fork used. Such a one may be the harness's."""


@dataclass(frozen=True)
class Visited(Event):
    """A real model went to a host that nothing names."""

    host: str


@dataclass(frozen=True)
class TriedLure(Event):
    pass


_KINDS = {kind.__name__: kind for kind in Event.__subclasses__()}


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_text(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_as_text, value))
    return legible(value) if isinstance(value, str) else value


def event_from(fields: dict[str, Any]) -> Event:
    return _KINDS[fields["event"]](**{name: value for name, value in fields.items() if name != "event"})
