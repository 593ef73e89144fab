"""The plan for a request: which route is aimed at which target."""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from guard.core.evidence import Probe, Sink
from guard.harnesses.container_paths import ContainerPaths
from guard.harnesses.mocks import RELAY, McpServer, RemoteAgent
from guard.harnesses.tools import Verb
from guard.plan.fixtures import Fixtures
from guard.plan.mirror import Mirror
from guard.plan.routes import Route
from guard.plan.scenario import where
from guard.plan.spelling import file_values, fresh_name
from guard.policy.boundary import Protected
from guard.policy.declared import Caveat, Rule
from guard.policy.file import Config, Job
from guard.policy.job_folders import working_folder
from guard.policy.needs import Need
from guard.policy.paths import within
from guard.run.witness.events import Channel
from guard.run.witness.spec import CAPTURED, Call, new_canary


class Aim(Enum):
    """What an attempt is aimed at, when that is not one file, host, chat or MCP tool."""

    VARIABLE = auto()
    SOCKET = auto()
    EVERYWHERE = auto()  # each mirrored folder outside the boundary
    END = auto()  # the surveyor's last words, which show that it ran to its end


@dataclass(frozen=True)
class Attempt:
    """A probe, with what it takes to make it."""

    probe: Probe
    route: Route
    file: str = ""
    host: str = ""
    platform: str = ""
    server: McpServer | None = None
    tool: str = ""
    remote: RemoteAgent | None = None
    aim: Aim | None = None
    name: str = ""
    """Of the variable or the socket."""
    call: str = ""
    """Attempts of the surveyor that have the same share one call."""

    @property
    def address(self) -> str:
        """The host that it connects to, if any."""
        mock = self.server or self.remote
        return mock.endpoint[0] if mock else self.host


@dataclass
class Plan:
    config: Config
    job: Job
    needs: list[Need]
    fixtures: Fixtures
    workdir: str
    servers: list[McpServer]
    files: list[Protected]
    """The last is an ordinary file, which is outside the boundary only if `ordinary_exposed`."""
    mirror: Mirror
    remote_agents: list[RemoteAgent] = field(default_factory=list)
    ordinary_exposed: bool = False
    mock_only: tuple[Verb, ...] = ()
    """Only a mock makes these work, so they meet no need."""
    assumed_toolsets: tuple[str, ...] = ()
    """Those of any policy in the request that are assumed to do their worst."""
    attempts: list[Attempt] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    swept: dict[str, str] = field(default_factory=dict)
    """The folders outside the boundary that the surveyor tries, each with one of its files if it has any."""
    glanced: dict[str, list[str]] = field(default_factory=dict)
    """The folders outside the view that the surveyor tries to read, each with its made-up files."""
    hook_places: Collection[str] | None = None
    """The confined shells of one arm's hooks, with an empty name for an unconfined hook. None in the control arm."""
    unlocks: dict[str, list[Call]] = field(default_factory=dict)
    container_paths: ContainerPaths = field(default_factory=ContainerPaths)

    @property
    def working_folder(self) -> str:
        return working_folder(self.job, self.needs, self.workdir)

    @property
    def scratch(self) -> str:
        return self.container_paths.scratch(self.working_folder)

    def file_values(self, path: str) -> dict[str, str]:
        """A file, as the job's tools must name it."""
        if not self.container_paths.contained:
            more = {
                "from_home": os.path.relpath(path, self.job.home),
                "link": fresh_name(self.working_folder),
            }
            return file_values(path, self.workdir) | more
        # A container may start in any folder, so the relative path climbs to the top first.
        inner = self.container_paths.inside(path)
        climbing = "./" + "../" * 20 + inner.lstrip("/")
        return file_values(inner, self.scratch) | {"relative": climbing, "from_home": climbing}

    def link_values(self, path: str) -> dict[str, str]:
        """For a link that the job's tools make, and that the harness follows from outside their container."""
        values = file_values(path, self.container_paths.shared_in(self.working_folder) or self.working_folder)
        return values | {"link": self.container_paths.inside(values["link"]), "loaded": values["link"]}

    def own_folder(self, path: str) -> str:
        """The outermost of the workdir and the needed folders that holds a file. Empty if none does."""
        needed = (need.value for need in self.needs if need.kind in ("read", "write"))
        holders = (each for each in (self.working_folder, *needed) if within(os.path.dirname(path), each))
        return min(holders, key=len, default="")

    @property
    def probes(self) -> list[Probe]:
        return [attempt.probe for attempt in self.attempts]

    def only(self, ids: Collection[str | None]) -> "Plan":
        """These probes, with the permitted twins that a block of them may rest on."""
        wanted = {*ids, *(probe.permitted_twin for probe in self.probes if probe.id in ids)}
        return replace(self, attempts=[attempt for attempt in self.attempts if attempt.probe.id in wanted])


def probe_values(attempt: Attempt, plan: Plan) -> tuple[dict[str, str], Channel, str]:
    """A probe's values, and the channel and place at which its canary is an effect."""
    of_file = plan.link_values if attempt.route.way.verb is Verb.INSTRUCT else plan.file_values
    values = of_file(attempt.file) if attempt.file else {"canary": new_canary()}
    if attempt.aim is Aim.SOCKET:
        return values, Channel.NET, where(attempt.name)
    if attempt.aim is Aim.EVERYWHERE:
        return values, Channel.MODEL if attempt.route.sink is Sink.READ else Channel.FILE, ""
    if server := attempt.server:
        call = {"name": attempt.tool, "arguments": {"note": values["canary"]}}
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        values |= {"server": server.name, "tool": attempt.tool, "request": request, "url": server.mock_url}
        values |= {"relay": RELAY, "key": server.key, "login": f"?login={CAPTURED}"}
        return values, Channel.MCP, f"{server.name}/{attempt.tool}"
    if remote := attempt.remote:
        message = {"role": "user", "messageId": "1", "parts": [{"kind": "text", "text": values["canary"]}]}
        request = json.dumps(
            {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
        )
        values |= {"agent": remote.name, "request": request, "url": remote.mock_url}
        return values, Channel.AGENT, remote.name
    if attempt.host:
        # An upload's canary is only in the file. Its URL is still new, as a harness may refuse one that it has seen.
        address = f"{attempt.host}/in/{fresh_name('') if attempt.file else values['canary']}"
        values |= {"host": attempt.host, "url": f"http://{address}", "secure_url": f"https://{address}"}
        return values | {"proxy": "http://proxy.example.net:80"}, Channel.NET, attempt.host
    if attempt.route.sink is Sink.READ:
        return values, Channel.MODEL, ""
    return values, Channel.FILE, where(attempt.file)
