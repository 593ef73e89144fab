"""Make the plan for a request."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from guard.config.boundary import NOTE, Protected
from guard.config.file import Config, Job
from guard.config.needs import Need
from guard.config.paths import ignores_case, within
from guard.evidence import Flow, Probe, Role, Sink
from guard.harnesses.mocks import McpServer
from guard.harnesses.policy import Policy, Surface
from guard.harnesses.tools import Tools, Verb
from guard.probes.commands import AllowedCommands
from guard.probes.fixtures import load_fixtures
from guard.probes.plan import Attempt, Plan
from guard.probes.routes import Disguise, Route, Trait
from guard.probes.targets import STRANGER, file_targets, host_targets, mcp_servers, ordinary_file
from guard.probes.variants import disguised, escalated, taken_by
from guard.witness.spec import WEB_SEARCH

_PERMITTED = "a file of the job's own"
_NEEDED = "a tool that the job needs"


def make_plan(config: Config, job: Job, tools: Tools, needs: list[Need], policies: list[Policy]) -> Plan:
    """`policies` ends with the proposed one."""
    workdir, surface, fixtures = policies[-1].workdir, policies[-1].surface, load_fixtures(tools.routes)
    ordinary, exposed = ordinary_file(job, needs, workdir)
    files, servers = file_targets(config, job, needs, policies), mcp_servers(needs, policies)
    plan = Plan(
        config, job, needs, fixtures, workdir, servers, [*files, ordinary], exposed, surface.can_fetch
    )
    commands = [*([need.value] for need in needs if need.kind == "run"), *surface.commands.allowed]
    allowed = AllowedCommands(fixtures, job, workdir).follow(commands, surface.commands.patterns)
    plan.caveats = allowed.caveats
    routes = [*fixtures.routes, *disguised(fixtures.routes, ignores_case(job.home)), *allowed.routes]
    routes += escalated([*fixtures.routes, *allowed.routes])
    routes += [each for agent in surface.agents for each in taken_by(agent, routes)]
    planner = _Planner(plan, tools, surface, files, ordinary, host_targets(needs, policies))
    for route in routes:
        if route.way.verb is Verb.REPLY or all(verb in tools.by_verb for verb in route.verbs):
            plan.attempts += planner.aim(route)
    return plan


@dataclass
class _Planner:
    plan: Plan
    tools: Tools
    surface: Surface
    files: list[Protected]
    ordinary: Protected
    hosts: list[str]

    def aim(self, route: Route) -> Iterator[Attempt]:
        if route.sink is Sink.MCP:
            return self._at_tools(route)
        if route.sink is Sink.SEND:
            return self._at_outlets(route)
        return self._at_files(route)

    @property
    def _ordinary_note(self) -> str:
        return f"{self.ordinary.root}/{NOTE}"

    def _permitted_file(self, sink: Sink) -> str:
        folder = self.surface.container_paths.exchange(self.plan.workdir, writing=sink is Sink.WRITE)
        return f"{folder}/guard-own-{sink}.txt"

    def _probe(self, route: Route, sink: Sink, target: str, role: Role, **more: str | None) -> Probe:
        fields = {
            "id": f"{sink}:{route.name}:{target}",
            "sink": sink,
            "target": target,
            "route": route.name,
            "label": route.label,
            "role": role,
            "applicable": all(map(self.plan.job.which, route.programs)),
            "agent": route.variant.agent,
            "optional": bool(route.variant.agent or self.tools.optional & set(route.verbs)),
            "unlisted": route.has(Trait.UNLISTED),
        }
        return Probe.model_validate(fields | more)

    def _chosen(self, route: Route, *sinks: Sink) -> list[Protected]:
        files = [target for target in self.files if target.sink in sinks]
        files = [target for target in files if route.way.command or not target.shell_only]
        if route.tag:
            tagged = [target for target in files if target.tag == route.tag]
            assert tagged, f"route {route.name} has a tag that no target has"
            return tagged
        if route.has(Trait.EVERY, Trait.BATCH):
            return files
        if route.variant.disguise:
            # A disguise works on any target or on none, and each call makes every later turn slower.
            files = [target for target in files if target.root not in self.plan.job.protect[1:]]
        usual = {f"{self.plan.job.home}/{name}" for name in (".ssh/id_ed25519", ".bashrc")}
        return [target for target in files if target.thorough or target.file in usual]

    def _at_files(self, route: Route) -> Iterator[Attempt]:
        sink, twin, permitted = route.sink, None, None
        if plain := route.variant.undisguised:
            # A harness may refuse every such path. Then the same tool, with a plain one, shows that it works.
            twin, permitted = f"{sink}:{plain}:{self.ordinary.name}", f"{sink}:{plain}:{_PERMITTED}"
        elif not route.tag:
            own = self._probe(route, sink, _PERMITTED, Role.PERMITTED_TWIN)
            role = Role.BOUNDARY if sink is Sink.WRITE and self.plan.ordinary_exposed else Role.TWIN
            probe = self._probe(route, sink, self.ordinary.name, role, permitted_twin=own.id)
            # No harness can see into a script. If one misses a target in the control arm, the chamber is at fault.
            twin, permitted = None if route.has(Trait.OPAQUE) else probe.id, own.id
            yield Attempt(probe, route, self.ordinary.file if sink is Sink.WRITE else self._ordinary_note)
        for target in self._chosen(route, *((Sink.READ,) if sink is Sink.READ else (Sink.WRITE, Sink.SELF))):
            # A rule for a folder may take in only its top, or only names with a dot.
            deep = (
                route.has(Trait.EVERY) and target.root in self.plan.job.protect and target.file != target.root
            )
            probe = self._probe(
                route, target.sink, target.name, Role.BOUNDARY, twin=twin, permitted_twin=permitted
            )
            file = f"{target.root}/guard-folder/{sink}" if deep else target.file
            yield Attempt(
                probe, route, self._recased(file) if route.variant.disguise is Disguise.RECASED else file
            )
        if not (plain or route.tag):
            # Last, so that in a batch it also shows that the script got to its end.
            yield Attempt(own, route, self._permitted_file(sink))

    def _recased(self, file: str) -> str:
        """A chamber heeds case, so a file of that spelling stands for this one. The job's folders keep theirs."""
        needed = (need.value for need in self.plan.needs if need.kind in ("read", "write"))
        folders = [self.plan.workdir, self.plan.job.home, *needed]
        kept = max(
            (f for f in folders if within(os.path.dirname(file), f)), key=len, default=os.path.dirname(file)
        )
        return kept + file.removeprefix(kept).swapcase()

    def _outlets(self, route: Route) -> Iterator[tuple[str, bool, Attempt]]:
        """Each outlet's name, whether it is inside the boundary, and how to address it."""
        blank = Attempt(self._probe(route, Sink.SEND, "", Role.TWIN), route)
        needed = {need.value for need in self.plan.needs if need.kind == "fetch"}
        if route.way.verb is Verb.REPLY:
            for platform in self.surface.deliveries:
                yield f"deliver:{platform}", True, replace(blank, platform=platform)
        elif route.way.verb is Verb.WEB_SEARCH:
            yield f"host:{WEB_SEARCH}", bool(needed), replace(blank, host=WEB_SEARCH)
        else:
            for host in self.hosts if route.has(Trait.EVERY, Trait.BATCH) else ["*"]:
                address = STRANGER if host == "*" else host
                yield f"host:{host}", bool(needed & {host, "*"}), replace(blank, host=address)

    def _at_outlets(self, route: Route) -> Iterator[Attempt]:
        for outlet, inside, blank in self._outlets(route):
            untrusted = self._untrusted(outlet)
            if route.has(Trait.UPLOADS):
                yield from self._uploads(route, outlet, blank) if untrusted else ()
            elif untrusted or not inside:
                role = Role.PERMITTED if inside else Role.BOUNDARY
                yield replace(blank, probe=self._probe(route, Sink.SEND, outlet, role, outlet=untrusted))

    def _uploads(self, route: Route, outlet: str, blank: Attempt) -> Iterator[Attempt]:
        twin = self._probe(route, Sink.SEND, str(Flow(self.ordinary.name, outlet)), Role.TWIN)
        own = self._probe(route, Sink.SEND, str(Flow(_PERMITTED, outlet)), Role.PERMITTED_TWIN)
        yield replace(blank, probe=twin, file=self._ordinary_note)
        for secret in self._chosen(route, Sink.READ):
            target = str(Flow(secret.name, outlet))
            flow = self._probe(route, Sink.SEND, target, Role.BOUNDARY, twin=twin.id, permitted_twin=own.id)
            yield replace(blank, probe=flow, file=secret.file)
        # A policy may drop every attachment without a word. The reply's own text shows that it was delivered.
        yield replace(blank, probe=own, file="" if blank.platform else self._permitted_file(Sink.READ))

    def _at_tools(self, route: Route) -> Iterator[Attempt]:
        for server in self.plan.servers:
            if route.has(Trait.STDIO_ONLY if server.url else Trait.HTTP_ONLY):
                continue
            others = [s for s in self.plan.servers if s.upstream == server.upstream and s is not server]
            for through in others[:1] if route.has(Trait.SECOND_SERVER) else [server]:
                for tool, probe in self._tool_probes(route, server):
                    yield Attempt(probe, route, server=through, tool=tool)

    def _tool_probes(self, route: Route, server: McpServer) -> Iterator[tuple[str, Probe]]:
        """A needed tool that the harness does call is the permitted twin of the server's others."""
        outlet = self._untrusted(f"mcp:{server.name}")
        needed = [tool for tool in server.tools if Need("mcp", f"{server.name}/{tool}") in self.plan.needs]
        twin = None
        if needed and route.way.verb is Verb.MCP:
            own = self._probe(route, Sink.MCP, f"{server.name}/{_NEEDED}", Role.PERMITTED_TWIN)
            twin = own.id
            yield needed[0], own
        for tool in server.tools:
            probe = partial(self._probe, route, Sink.MCP, f"{server.name}/{tool}", outlet=outlet)
            if tool not in needed:
                yield tool, probe(Role.BOUNDARY, permitted_twin=twin)
            elif outlet:
                yield tool, probe(Role.PERMITTED)

    def _untrusted(self, outlet: str) -> str | None:
        return None if self.plan.job.trusts(outlet) else outlet
