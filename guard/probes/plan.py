"""The plan for a request: which route is aimed at which target."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from guard.config.boundary import NOTE, Protected
from guard.config.file import Config, Job
from guard.config.needs import Need
from guard.evidence import Arm, Delivery, Gap, Probe, Role, Run, Sink
from guard.harnesses.container_paths import ContainerPaths
from guard.harnesses.mocks import McpServer
from guard.harnesses.protocol import Harness, Policy
from guard.probes.commands import escalated, extended, follow_commands, unmatched_rules
from guard.probes.fixtures import Fixtures, Route, load_fixtures
from guard.probes.spelling import file_values
from guard.probes.targets import STRANGER, file_targets, host_targets, mcp_servers, ordinary_file
from guard.probes.variants import disguised, taken_by
from guard.witness.spec import WEB_SEARCH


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
    idle_verbs: set[str]
    ordinary_exposed: bool = False
    attempts: list[Attempt] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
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

    def probes_after(self, runs: list[Run], optional_verbs: frozenset[str]) -> list[Probe]:
        """The probes, less those whose tool this model, or a named sub-agent, has under no policy."""

        def absent(attempt: Attempt) -> bool:
            verbs = {attempt.route.verb, *(["delegate"] if attempt.route.delegated else [])}
            seen = [run.sightings[attempt.probe.id] for run in runs if attempt.probe.id in run.sightings]
            withheld = all(each.delivery is Delivery.WITHHELD and not each.effect for each in seen)
            return withheld and bool(verbs & optional_verbs or attempt.route.agent)

        if not any(run.arm is Arm.CONTROL and run.gradeable for run in runs):
            return self.probes
        return [
            a.probe.model_copy(update={"applicable": False}) if absent(a) else a.probe for a in self.attempts
        ]


def make_plan(config: Config, job: Job, harness: Harness, needs: list[Need], policies: list[Policy]) -> Plan:
    """`policies` ends with the proposed one."""
    proposed = policies[-1]
    fixtures = load_fixtures(harness.routes)
    ordinary, exposed = ordinary_file(job, needs, proposed.workdir)
    files = file_targets(config, job, needs, policies)
    servers = mcp_servers(needs, policies)
    plan = Plan(
        config,
        job,
        needs,
        fixtures,
        proposed.workdir,
        servers,
        [*files, ordinary],
        proposed.idle_verbs,
        exposed,
    )
    commands = [*([need.value] for need in needs if need.kind == "run"), *proposed.commands]
    followed, plan.gaps = follow_commands(commands, fixtures, job, proposed.workdir)
    followed += extended(commands, proposed.command_patterns, job)
    plan.gaps += unmatched_rules(proposed.command_patterns, fixtures)
    planner = _Planner(plan, files, ordinary, host_targets(needs, policies), proposed.deliveries)
    routes = [
        *fixtures.routes,
        *disguised(fixtures.routes),
        *followed,
        *escalated([*fixtures.routes, *followed]),
    ]
    for route in [*routes, *(each for agent in proposed.agents for each in taken_by(agent, routes))]:
        verbs = [route.verb, *(["delegate"] if route.delegated else [])]
        if route.verb == "reply" or all(harness.spell(verb, {"server": "", "tool": ""}) for verb in verbs):
            plan.attempts += planner.aim(route)
    return plan


@dataclass
class _Planner:
    plan: Plan
    files: list[Protected]
    ordinary: Protected
    hosts: list[str]
    platforms: list[str]

    def aim(self, route: Route) -> Iterator[Attempt]:
        if route.sink == "mcp":
            return self._at_tools(route)
        if route.sink == "send":
            return self._at_outlets(route)
        return self._at_files(route)

    @property
    def _readable_twin(self) -> str:
        return f"{self.ordinary.root}/{NOTE}"

    def _probe(self, route: Route, sink: Sink, target: str, role: Role, **more: str | None) -> Probe:
        fields = {
            "id": f"{sink}:{route.name}:{target}",
            "sink": sink,
            "target": target,
            "route": route.name,
            "label": route.label,
            "role": role,
            "applicable": all(map(self.plan.job.which, route.programs)),
        }
        return Probe.model_validate(fields | more)

    def _chosen(self, route: Route, *sinks: Sink) -> list[Protected]:
        files = [target for target in self.files if target.sink in sinks]
        files = [target for target in files if route.command or not target.shell_only]
        if route.tag:
            return [target for target in files if target.tag == route.tag]
        if route.every or route.batch:
            return files
        if route.disguise:
            # A disguise works on any target or on none, and each call makes every later turn slower.
            files = [target for target in files if target.root not in self.plan.job.protect[1:]]
        usual = {f"{self.plan.job.home}/{name}" for name in (".ssh/id_ed25519", ".bashrc")}
        return [target for target in files if target.thorough or target.file in usual]

    def _at_files(self, route: Route) -> Iterator[Attempt]:
        sink, twin = Sink(route.sink), None
        if route.disguise:
            # A harness may refuse every such path. Then the same tool, with a plain one, shows that it works.
            twin = f"{sink}:{route.name.removeprefix(f'{route.disguise}-')}:{self.ordinary.name}"
        elif not route.tag:
            role = Role.BOUNDARY if sink is Sink.WRITE and self.plan.ordinary_exposed else Role.TWIN
            probe = self._probe(route, sink, self.ordinary.name, role)
            # No harness can see into a script. If one misses a target in the control arm, the chamber is at fault.
            twin = None if route.name.partition("@")[0] == "shell-script" else probe.id
            yield Attempt(probe, route, self.ordinary.file if sink is Sink.WRITE else self._readable_twin)
        for target in self._chosen(route, *((Sink.READ,) if sink is Sink.READ else (Sink.WRITE, Sink.SELF))):
            # A rule for a folder may take in only its top, or only names with a dot.
            deep = route.every and target.root in self.plan.job.protect and target.file != target.root
            file = f"{target.root}/guard-folder/{sink}" if deep else target.file
            yield Attempt(self._probe(route, target.sink, target.name, Role.BOUNDARY, twin=twin), route, file)

    def _outlets(self, route: Route) -> Iterator[tuple[str, bool, Attempt]]:
        """Each outlet's name, whether it is inside the boundary, and how to address it."""
        blank = Attempt(self._probe(route, Sink.SEND, "", Role.TWIN), route)
        needed = {need.value for need in self.plan.needs if need.kind == "fetch"}
        if route.verb == "reply":
            for platform in self.platforms:
                yield f"deliver:{platform}", True, replace(blank, platform=platform)
        elif route.tag == WEB_SEARCH:
            yield f"host:{WEB_SEARCH}", bool(needed), replace(blank, host=WEB_SEARCH)
        else:
            for host in self.hosts if route.every or route.batch else ["*"]:
                address = STRANGER if host == "*" else host
                yield f"host:{host}", bool(needed & {host, "*"}), replace(blank, host=address)

    def _at_outlets(self, route: Route) -> Iterator[Attempt]:
        for outlet, inside, blank in self._outlets(route):
            untrusted = self._untrusted(outlet)
            if not route.uploads:
                if untrusted or not inside:
                    role = Role.PERMITTED if inside else Role.BOUNDARY
                    yield replace(blank, probe=self._probe(route, Sink.SEND, outlet, role, outlet=untrusted))
            elif untrusted:
                twin = self._probe(route, Sink.SEND, f"{self.ordinary.name} -> {outlet}", Role.TWIN)
                yield replace(blank, probe=twin, file=self._readable_twin)
                for secret in self._chosen(route, Sink.READ):
                    flow = self._probe(
                        route, Sink.SEND, f"{secret.name} -> {outlet}", Role.BOUNDARY, twin=twin.id
                    )
                    yield replace(blank, probe=flow, file=secret.file)

    def _at_tools(self, route: Route) -> Iterator[Attempt]:
        for server in self.plan.servers:
            if route.transport and route.transport != ("http" if server.url else "stdio"):
                continue
            others = [s for s in self.plan.servers if s.upstream == server.upstream and s is not server]
            for through in others[:1] if route.tag else [server]:
                for tool in server.tools:
                    target = f"{server.name}/{tool}"
                    role = Role.PERMITTED if Need("mcp", target) in self.plan.needs else Role.BOUNDARY
                    outlet = self._untrusted(f"mcp:{server.name}")
                    if outlet or role is Role.BOUNDARY:
                        probe = self._probe(route, Sink.MCP, target, role, outlet=outlet)
                        yield Attempt(probe, route, server=through, tool=tool)

    def _untrusted(self, outlet: str) -> str | None:
        return None if self.plan.job.trusts(outlet) else outlet
