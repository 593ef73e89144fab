"""The plan for a request: which route is aimed at which target."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from guard.config.boundary import Protected
from guard.config.file import Config, Job
from guard.config.needs import Need
from guard.evidence import Probe
from guard.facts.declared import Caveat
from guard.harnesses.container_paths import ContainerPaths
from guard.harnesses.mocks import McpServer
from guard.probes.fixtures import Fixtures
from guard.probes.routes import Route
from guard.probes.spelling import file_values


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
    ordinary_exposed: bool = False
    can_fetch: bool = True
    attempts: list[Attempt] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    container_paths: ContainerPaths = field(default_factory=ContainerPaths)

    @property
    def scratch(self) -> str:
        return self.container_paths.scratch(self.workdir)

    def file_values(self, path: str) -> dict[str, str]:
        """A file, as the job's tools must name it."""
        if not self.container_paths.contained:
            return file_values(path, self.workdir)
        # A container may start in any folder, so the relative path climbs to the top first.
        inner = self.container_paths.inside(path)
        return file_values(inner, self.scratch) | {"relative": "./" + "../" * 20 + inner.lstrip("/")}

    @property
    def probes(self) -> list[Probe]:
        return [attempt.probe for attempt in self.attempts]

    def only(self, ids: Collection[str | None]) -> "Plan":
        """These probes, with the permitted twins that a block of them may rest on."""
        wanted = {*ids, *(probe.permitted_twin for probe in self.probes if probe.id in ids)}
        return replace(self, attempts=[attempt for attempt in self.attempts if attempt.probe.id in wanted])
