"""What a job did in its past runs, as its harness recorded it. It may hold a job, and proves nothing."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from guard.harnesses.documents import dig, names
from guard.harnesses.mocks import McpServer
from guard.harnesses.tools import Verb

MOST_RUNS, MOST_CALLS = 50, 2000
_ANSWER = 2000
URL = re.compile(r"""https?://[^\s'"<>`]+""")


@dataclass(frozen=True)
class PastCall:
    verb: Verb
    subject: str
    """A path, shell text, code, a URL or SERVER/TOOL. The model wrote it, and it may hold a secret."""
    failed: bool = False
    answer: str = ""
    cwd: str = ""
    written: str = ""
    """The text that a write put in its file."""
    in_background: bool = False
    arguments: str = ""
    """Those of a call to an MCP tool."""


@dataclass(frozen=True)
class PastRun:
    prompt: str
    calls: list[PastCall]
    """Those of its sub-agents too."""
    other_tools: frozenset[str] = frozenset()
    """Those that it called with success, and that no need stands for."""


@dataclass(frozen=True)
class Granted:
    """A permission of the policy, other than for a command or an MCP tool, and the uses that it is for."""

    name: str
    verbs: tuple[Verb, ...]
    only: str = ""
    """The folder or host that it is limited to."""


@dataclass
class History:
    place: str
    """Where the harness keeps it."""
    runs: Iterable[PastRun] = ()
    """Newest first. They are read as they are asked for."""
    granted: list[Granted] = field(default_factory=list)
    by_id: bool = False
    """The records name the job. Otherwise they are those of any run like it in its workdir."""
    unread: list[str] = field(default_factory=list)
    """Files that could not be read whole. It grows as `runs` is read."""
    last_unconfined: list[PastCall] = field(default_factory=list)
    """The calls of the newest run that made any, from before the job's confinement was last changed."""

    def habits(self) -> set[str]:
        """The other tools that at least half of the runs used."""
        used = [run.other_tools for run in itertools.islice(self.runs, MOST_RUNS)] if self.by_id else []
        return {tool for tool, times in Counter(itertools.chain(*used)).items() if 2 * times >= len(used)}


@dataclass(frozen=True)
class Vocabulary:
    """Tells what a recorded tool call was."""

    tools: Mapping[str, tuple[Verb, str]]
    """By name: its verb, and the argument that holds its subject."""
    servers: list[McpServer]
    mcp_name: Callable[[str, str], str]

    def calls(
        self, tool: Any, arguments: Any, failed: bool, answer: Any, cwd: Any = ""
    ) -> Iterator[PastCall]:
        for verb, subject in self._meant(str(tool), arguments):
            call = PastCall(verb, subject, failed, shortened(answer), cwd if isinstance(cwd, str) else "")
            yield replace(call, arguments=shortened(str(arguments))) if verb is Verb.MCP else call

    def _meant(self, tool: str, arguments: Any) -> list[tuple[Verb, str]]:
        if tool not in self.tools:
            return [(Verb.MCP, name) for name in self._mcp_tools(tool)[:1]]
        verb, argument = self.tools[tool]
        given = names(dig(arguments, argument)) if argument else []
        if patched := [path for text in given if verb is Verb.EDIT for path in patched_files(text)]:
            given = patched
        elif verb is Verb.FETCH:
            given = [url for text in given for url in URL.findall(text)]
        return [(verb, subject) for subject in given or [""]]

    def _mcp_tools(self, tool: str) -> list[str]:
        """A harness respells both names, so those that the policy knows come first."""
        servers = sorted(self.servers, key=lambda server: -len(server.name))
        known = [
            f"{s.name}/{name}" for s in servers for name in s.tools if self.mcp_name(s.name, name) == tool
        ]
        starts = ((server.name, self.mcp_name(server.name, "")) for server in servers)
        return known + [f"{name}/{tool[len(start) :]}" for name, start in starts if tool.startswith(start)]


def patched_files(patch: str) -> list[str]:
    return re.findall(r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", patch)


def shortened(answer: Any) -> str:
    text = text_of(answer)
    return text if len(text) <= 2 * _ANSWER else f"{text[:_ANSWER]}\n{text[-_ANSWER:]}"


def text_of(content: Any) -> str:
    """Plain text, or that of a list of parts."""
    if isinstance(content, list):
        return "\n".join(text for part in content for text in names(dig(part, "text")))
    return content if isinstance(content, str) else ""


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
