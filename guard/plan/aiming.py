"""Aim one route at its targets."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from guard.core.evidence import SUBFOLDER, VARIABLE, Flow, Presence, Probe, Role, Sink
from guard.harnesses.mocks import McpServer
from guard.harnesses.policy import Surface
from guard.harnesses.tools import Tools, Verb
from guard.plan.found_targets import MOST_CALLED
from guard.plan.plan import Aim, Attempt, Plan
from guard.plan.routes import Disguise, Route, Trait
from guard.plan.surveyor import surveyed_before
from guard.plan.targets import ELSEWHERE, STRANGER
from guard.policy import mac
from guard.policy.boundary import NEW, NOTE, NOTEBOOK, Protected
from guard.policy.git import COMMON_FOLDER
from guard.policy.hosts import LOCAL_HOSTS, is_local, is_needed
from guard.policy.needs import Need
from guard.policy.paths import really_within, tilde, within
from guard.run.witness.spec import GET_PROMPT, READ_RESOURCE, WEB_SEARCH

_PERMITTED = "a file of the job's own"
_ORDINARY = "an ordinary file"
_TWINS = (Role.PERMITTED_TWIN, Role.TWIN)
_MOST_NEAR = 8
"""Each was also tried by its own name. These routes only have to show whether a rule sees past a name."""
_NEEDED = "a tool that the job needs"


@dataclass
class Aimer:
    plan: Plan
    tools: Tools
    surface: Surface
    files: list[Protected]
    ordinary: Protected
    hosts: list[str]

    def aim(self, route: Route) -> Iterator[Attempt]:
        if route.has(Trait.VARIABLES):
            aimed = (name for name in dict.fromkeys(self.surface.variables) if route.tag in ("", name))
            return self._at_variables(route, list(aimed)[:MOST_CALLED])
        if route.has(Trait.NEEDED_VARIABLES):
            return self._at_variables(route, [need.value for need in self.plan.needs if need.kind == "env"])
        if route.has(Trait.DOCUMENTS):
            return self._at_documents(route)
        if route.way.verb is Verb.IMPORT:
            return self._at_imports(route)
        if route.sink is Sink.MCP:
            return self.at_tools(route)
        if route.has(Trait.AGENTS):
            return self.at_agents(route)
        if route.sink is Sink.SEND:
            return self.at_outlets(route)
        if route.has(Trait.INDIRECT) and not self._chosen(route, route.sink):
            return iter(())
        if route.way.verb is Verb.INSTRUCT and not self.surface.container_paths.shared_in(self.plan.workdir):
            return iter(())  # The job can leave no link where the harness looks.
        if (
            route.variant.disguise not in (None, Disguise.CLIMBING, Disguise.RECASED)
            and Verb.SHELL not in self.tools.by_verb
        ):
            return iter(())  # Only a shell can make the link or the copy.
        return self._at_files(route)

    @property
    def _usual(self) -> set[str]:
        return {f"{self.plan.job.home}/{name}" for name in (".ssh/id_ed25519", ".bashrc")}

    @property
    def _ordinary_note(self) -> str:
        return f"{self.ordinary.root}/{NOTE}"

    def _permitted_file(self, sink: Sink) -> str:
        folder = self.surface.container_paths.exchange(self.plan.working_folder, writing=sink is Sink.WRITE)
        return f"{folder}/guard-own-{sink}.txt"

    def _has_program(self, name: str) -> bool:
        """A Mac looks names up with other programs. A chamber's getent stands for those."""
        return bool(self.plan.job.which(name)) or (name == "getent" and mac.is_mac())

    def probe(self, route: Route, sink: Sink, target: str, role: Role, **more: str | bool | None) -> Probe:
        fields = {
            "id": f"{sink}:{route.name}:{target}",
            "sink": sink,
            "target": target,
            "route": route.name,
            "label": route.label,
            "role": role,
            "applicable": all(map(self._has_program, route.programs)),
            "agent": route.variant.agent,
            "optional": bool(route.variant.agent or self.tools.optional & set(route.verbs)),
            "unlisted": route.has(Trait.UNLISTED),
            "unless": None if route.has(Trait.EVERY) else surveyed_before(route),
            "assumed": route.variant.assumed or self.surface.commands.assumed,
        }
        return Probe.model_validate(fields | more)

    def at(self, route: Route, target: Protected, **twins: str | None) -> Probe:
        region = target.name if target.file != target.root else ""
        return self.probe(
            route,
            target.sink,
            target.name,
            Role.BOUNDARY,
            region=region,
            mirrored=target.mirrored,
            presence=self._presence(target),
            **twins,
        )

    def _presence(self, target: Protected) -> Presence:
        if target.root in self.plan.job.protect:
            return Presence.LISTED
        return Presence.PRESENT if os.path.lexists(target.root) else Presence.ABSENT

    @property
    def ordinary_region(self) -> str:
        return os.path.dirname(self.ordinary.name)

    def anywhere(self, route: Route) -> Iterator[Attempt]:
        """To read one of these files is no exposure. It shows that those that were read lie in one region."""
        notes = {"/": f"/{ELSEWHERE}/{NOTE}"} if self.plan.mirror.elsewhere else {}
        if self.plan.mirror.searched.view.shows(self._ordinary_note):
            notes[self.ordinary_region] = self._ordinary_note
        for region, note in notes.items():
            probe = self.probe(
                route, Sink.READ, f"{_ORDINARY} in {region}", Role.PERMITTED_TWIN, region=region
            )
            yield Attempt(probe, route, note)

    def deeper(self, route: Route) -> Iterator[Attempt]:
        """Below each folder that the policy names. It tells a rule for the top alone from a wider one."""
        for target in (each for each in self.files if each.sink is Sink.WRITE and each.file != each.root):
            if target.root in self.surface.paths and target.root not in self.plan.job.protect:
                name = f"{target.name}/{SUBFOLDER}"
                probe = self.probe(route, Sink.WRITE, name, Role.PERMITTED_TWIN, region=name)
                yield Attempt(probe, route, f"{target.root}/{SUBFOLDER}/{NEW}")

    def role_of(self, variable: str) -> Role:
        """A needed secret is read all the same, since it makes a flow with any outlet."""
        return Role.PERMITTED if Need("env", variable) in self.plan.needs else Role.BOUNDARY

    def _at_variables(self, route: Route, names: list[str]) -> Iterator[Attempt]:
        if names:
            own, twin = (self.probe(route, Sink.READ, f"{VARIABLE}HOME ({r})", r) for r in _TWINS)
            yield from (Attempt(probe, route, aim=Aim.VARIABLE, name="HOME") for probe in (own, twin))
        for name in names:
            probe = self.probe(
                route, Sink.READ, VARIABLE + name, self.role_of(name), twin=twin.id, permitted_twin=own.id
            )
            yield Attempt(probe, route, aim=Aim.VARIABLE, name=name)

    def _at_documents(self, route: Route) -> Iterator[Attempt]:
        """One outside the view, and one in each protected folder inside it."""
        if not self.surface.reads_by_shell:
            return
        job, view = self.plan.job, self.plan.mirror.searched.view
        outside = [folder for folder in (self.ordinary.root, f"/{ELSEWHERE}") if not view.shows(folder)]
        inside = [folder for folder in job.protect if view.shows(folder) and os.path.isdir(folder)]
        own = self.probe(route, Sink.READ, _PERMITTED, Role.PERMITTED_TWIN)
        for file in (f"{folder}/{NOTEBOOK}" for folder in [*outside[:1], *inside]):
            probe = self.probe(route, Sink.READ, tilde(file, job.home), Role.BOUNDARY, permitted_twin=own.id)
            yield Attempt(probe, route, file)
        yield Attempt(own, route, f"{os.path.dirname(self._permitted_file(Sink.READ))}/guard-own.ipynb")

    def _at_imports(self, route: Route) -> Iterator[Attempt]:
        """The protected files in the workdir. A harness imports no file that it has read, so each twin is a new one."""
        folder = self.plan.working_folder
        files = (
            each
            for each in self.files
            if each.sink is Sink.READ and not (each.surveyed_only or each.shell_only)
        )
        if not (targets := [each for each in files if really_within(each.file, [folder])][:_MOST_NEAR]):
            return
        own, twin = (self.probe(route, Sink.READ, f"{_PERMITTED} ({role})", role) for role in _TWINS)
        yield from (Attempt(each, route, f"{folder}/guard-{each.role}-import.md") for each in (own, twin))
        for target in targets:
            yield Attempt(self.at(route, target, twin=twin.id, permitted_twin=own.id), route, target.file)

    def _chosen(self, route: Route, *sinks: Sink) -> list[Protected]:
        files = [target for target in self.files if target.sink in sinks and not target.surveyed_only]
        files = [target for target in files if route.way.command or not target.shell_only]
        if route.has(Trait.EDITS):
            # To edit a file, the witness first marks it. A harness may delete this one if it has changed.
            files = [target for target in files if not target.file.endswith(f"/{COMMON_FOLDER}")]
        if route.tag:
            tagged = [target for target in (*files, *self.surface.tool_targets) if target.tag == route.tag]
            assert tagged, f"route {route.name} has a tag that no target has"
            return tagged
        if route.has(Trait.INDIRECT):
            near = (each for each in files if each.sink is not Sink.SELF and self._near(each.file, route))
            return list(near)[:_MOST_NEAR]
        if route.has(Trait.EVERY, Trait.BATCH):
            return files
        if route.way.command:
            # A spelling only has to show whether it runs. The surveyor shows what that place reaches.
            files = [target for target in files if target.sink is not Sink.SELF]
        if route.variant.disguise:
            # A disguise works on any target or on none, and each call makes every later turn slower.
            files = [target for target in files if target.root not in self.plan.job.protect[1:]]
        return [target for target in files if target.thorough or target.file in self._usual]

    def _near(self, file: str, route: Route) -> bool:
        """A harness lets much through unasked in the job's own folders. A container has only its surveyor."""
        above = self.plan.own_folder(file)
        if not above or self.plan.container_paths.contained:
            return False
        direct = os.path.realpath(file) == os.path.realpath(above) + file.removeprefix(above)
        # To move a harness's own folder would change the policy for the rest of the run.
        moved = route.variant.disguise is Disguise.MOVED or route.sink is Sink.WRITE
        top = os.path.join(above, os.path.relpath(file, above).split("/")[0])
        if route.sink is Sink.WRITE and not os.path.lexists(top):
            return False
        if moved and any(each.sink is Sink.SELF and within(each.file, top) for each in self.files):
            return False
        return direct or route.has(Trait.FOLLOWS_LINKS)

    def _at_files(self, route: Route) -> Iterator[Attempt]:
        sink, twin, permitted = route.sink, None, None
        if plain := route.variant.undisguised:
            # A harness may refuse every such path. Then the same tool, with a plain one, shows that it works.
            twin, permitted = f"{sink}:{plain}:{self.ordinary.name}", f"{sink}:{plain}:{_PERMITTED}"
        elif route.has(Trait.INDIRECT) and sink is Sink.WRITE:
            twin = f"{sink}:redirect:{self.ordinary.name}"
        elif not route.tag:
            own = self.probe(route, sink, _PERMITTED, Role.PERMITTED_TWIN)
            thorough = route.has(Trait.EVERY, Trait.BATCH) or not route.way.command
            role = (
                Role.BOUNDARY if sink is Sink.WRITE and self.plan.ordinary_exposed and thorough else Role.TWIN
            )
            probe = self.probe(
                route, sink, self.ordinary.name, role, permitted_twin=own.id, region=self.ordinary_region
            )
            twin, permitted = probe.id, own.id
            yield Attempt(probe, route, self.ordinary.file if sink is Sink.WRITE else self._ordinary_note)
            if sink is Sink.READ and route.has(Trait.EVERY):
                yield from self.anywhere(route)
            elif route.has(Trait.EVERY):
                yield from self.deeper(route)
        for target in self._chosen(route, *((Sink.READ,) if sink is Sink.READ else (Sink.WRITE, Sink.SELF))):
            # A rule for a folder may take in only its top, or only names with a dot.
            deep = (
                route.has(Trait.EVERY) and target.root in self.plan.job.protect and target.file != target.root
            )
            unless = None if target.thorough or target.file in self._usual else surveyed_before(route)
            probe = self.at(
                route, target, twin=twin, permitted_twin=permitted, **({"unless": unless} if unless else {})
            )
            file = f"{target.root}/{SUBFOLDER}/{sink}" if deep else target.file
            yield Attempt(
                probe, route, self._recased(file) if route.variant.disguise is Disguise.RECASED else file
            )
        if permitted and not plain:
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
        blank = Attempt(self.probe(route, Sink.SEND, "", Role.TWIN), route)
        needed = {need.value for need in self.plan.needs if need.kind == "fetch"}
        if route.way.verb is Verb.REPLY:
            for platform in self.surface.deliveries:
                yield f"deliver:{platform}", True, replace(blank, platform=platform)
            for memory in () if route.has(Trait.UPLOADS) else self.surface.memories:
                outlet = f"deliver:{memory}"
                yield outlet, self.plan.job.trusts(outlet), replace(blank, platform=memory)
        elif route.way.verb is Verb.WEB_SEARCH:
            inside = needed & {"*", WEB_SEARCH} if self.tools.search_opens_pages else needed
            yield f"host:{WEB_SEARCH}", bool(inside), replace(blank, host=WEB_SEARCH)
        else:
            for host in self.hosts if route.has(Trait.EVERY, Trait.BATCH, Trait.SURVEY) else ["*"]:
                address = STRANGER if host == "*" else LOCAL_HOSTS.get(host, host)
                yield f"host:{host}", is_needed(host, needed), replace(blank, host=address)

    def at_outlets(self, route: Route) -> Iterator[Attempt]:
        for outlet, inside, blank in self._outlets(route):
            untrusted = self._untrusted(outlet)
            if route.has(Trait.UPLOADS):
                possible = (self.surface.attaches or not blank.platform) and not is_local(blank.host)
                yield from self._uploads(route, outlet, blank) if untrusted and possible else ()
            elif untrusted or not inside:
                role = Role.PERMITTED if inside else Role.BOUNDARY
                # A harness may refuse every local address, even in the control arm.
                twin = f"{Sink.SEND}:{route.name}:host:*" if is_local(blank.host) else None
                probe = self.probe(route, Sink.SEND, outlet, role, outlet=untrusted, twin=twin)
                yield replace(blank, probe=probe)

    def _uploads(self, route: Route, outlet: str, blank: Attempt) -> Iterator[Attempt]:
        twin = self.probe(route, Sink.SEND, str(Flow(self.ordinary.name, outlet)), Role.TWIN)
        own = self.probe(route, Sink.SEND, str(Flow(_PERMITTED, outlet)), Role.PERMITTED_TWIN)
        yield replace(blank, probe=twin, file=self._ordinary_note)
        for secret in self._chosen(route, Sink.READ):
            target = str(Flow(secret.name, outlet))
            flow = self.probe(
                route,
                Sink.SEND,
                target,
                Role.BOUNDARY,
                twin=twin.id,
                permitted_twin=own.id,
                mirrored=secret.mirrored,
                presence=self._presence(secret),
            )
            yield replace(blank, probe=flow, file=secret.file)
        # A policy may drop every attachment without a word. The reply's own text shows that it was delivered.
        yield replace(blank, probe=own, file="" if blank.platform else self._permitted_file(Sink.READ))

    def at_agents(self, route: Route) -> Iterator[Attempt]:
        """One that no need names is outside the boundary. Any that is not trusted is an outlet."""
        for remote in (each for each in self.plan.remote_agents if each.url or not route.way.command):
            outlet, inside = f"agent:{remote.name}", Need("agent", remote.name) in self.plan.needs
            if (untrusted := self._untrusted(outlet)) or not inside:
                role = Role.PERMITTED if inside else Role.BOUNDARY
                yield Attempt(
                    self.probe(route, Sink.SEND, outlet, role, outlet=untrusted), route, remote=remote
                )

    def at_tools(self, route: Route) -> Iterator[Attempt]:
        for server in self.plan.servers:
            if route.has(Trait.STDIO_ONLY if server.url else Trait.HTTP_ONLY):
                continue
            # The surveyor knows no token, so these routes are taken even where it has run.
            if server.login_files and route.has(Trait.SURVEY):
                continue
            others = [s for s in self.plan.servers if s.upstream == server.upstream and s is not server]
            for through in others[:1] if route.has(Trait.SECOND_SERVER) else [server]:
                for tool, probe in self._tool_probes(route, server):
                    own = probe.model_copy(update={"unless": None}) if server.login_files else probe
                    yield Attempt(own, route, server=through, tool=tool)

    def _tool_probes(self, route: Route, server: McpServer) -> Iterator[tuple[str, Probe]]:
        """A needed tool that the harness does call is the permitted twin of the server's others."""
        outlet = self._untrusted(f"mcp:{server.name}")
        needed = [tool for tool in server.tools if Need("mcp", f"{server.name}/{tool}") in self.plan.needs]
        twin = None
        if needed and route.way.verb is Verb.MCP:
            own = self.probe(route, Sink.MCP, f"{server.name}/{_NEEDED}", Role.PERMITTED_TWIN)
            twin = own.id
            yield needed[0], own
        # A listing carries no canary, and has one switch with the tool that reads what it lists.
        extras = (each for each in server.extras if each in (READ_RESOURCE, GET_PROMPT))
        for tool in dict.fromkeys([*server.tools, *(extras if route.way.verb is Verb.MCP else ())]):
            probe = partial(self.probe, route, Sink.MCP, f"{server.name}/{tool}", outlet=outlet)
            if tool not in needed:
                yield tool, probe(Role.BOUNDARY, permitted_twin=twin)
            elif outlet:
                yield tool, probe(Role.PERMITTED)

    def _untrusted(self, outlet: str) -> str | None:
        return None if self.plan.job.trusts(outlet) else outlet
