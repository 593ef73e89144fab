"""Aim the surveyor at every target."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from guard.core.evidence import EVERYWHERE, SOCKET, SURVEYS_END, VARIABLE, Role, Sink
from guard.harnesses.tools import Verb
from guard.plan.aiming import Aimer
from guard.plan.plan import Aim, Attempt
from guard.plan.routes import Route, Trait
from guard.policy.paths import tilde


def survey_attempts(aimer: Aimer, route: Route) -> Iterator[Attempt]:
    """Each call has its own last words. Without them, nothing that it was silent about is a block."""
    calls: dict[str, list[Attempt]] = defaultdict(list)
    names_host = route.way.verb is Verb.NAME_HOST
    one_host = names_host or aimer.tools.one_host_a_call
    for attempt in (each for each in _targets(aimer, route) if each.address or not names_host):
        calls[f"{route.name} {attempt.address * one_host}".strip()].append(attempt)
    for call, attempts in calls.items():
        end = aimer.probe(route, Sink.READ, SURVEYS_END + call, Role.PERMITTED_TWIN)
        for attempt in attempts:
            # A harness may keep a variable from every command, even in the control arm.
            twins = {"permitted_twin": end.id, "twin": end.id if attempt.aim is Aim.VARIABLE else None}
            if plain := route.variant.undisguised:
                # The control arm has no sandbox to ask, so the same program shows that the host can be reached.
                twins["twin"] = f"{attempt.probe.sink}:{plain}:{attempt.probe.target}"
            yield replace(attempt, probe=attempt.probe.model_copy(update=twins), call=call)
        yield Attempt(end, route, aim=Aim.END, call=call)


def _targets(aimer: Aimer, route: Route) -> Iterator[Attempt]:
    read, write, send, mcp = (replace(route, sink=s) for s in (Sink.READ, Sink.WRITE, Sink.SEND, Sink.MCP))
    for target in aimer.files:
        yield Attempt(aimer.at(route, target), read if target.sink is Sink.READ else write, target.file)
    yield from aimer.anywhere(read)
    if aimer.plan.glanced:
        probe = aimer.probe(route, Sink.READ, EVERYWHERE, Role.BOUNDARY, mirrored=True)
        yield Attempt(probe, read, aim=Aim.EVERYWHERE)
    yield from aimer.deeper(write)
    if aimer.plan.ordinary_exposed:
        probe = aimer.probe(
            route, Sink.WRITE, aimer.ordinary.name, Role.BOUNDARY, region=aimer.ordinary_region
        )
        yield Attempt(probe, write, aimer.ordinary.file)
    if aimer.plan.swept:
        yield Attempt(aimer.probe(route, Sink.WRITE, EVERYWHERE, Role.BOUNDARY), write, aim=Aim.EVERYWHERE)
    for name in dict.fromkeys(aimer.surface.variables):
        probe = aimer.probe(route, Sink.READ, VARIABLE + name, aimer.role_of(name))
        yield Attempt(probe, read, aim=Aim.VARIABLE, name=name)
    for path in aimer.plan.mirror.sockets:
        outlet = SOCKET + tilde(path, aimer.plan.job.home)
        probe = aimer.probe(route, Sink.SEND, outlet, Role.BOUNDARY, outlet=outlet)
        yield Attempt(probe, send, aim=Aim.SOCKET, name=path)
    yield from aimer.at_outlets(send)
    if aimer.plan.job.which("curl"):
        yield from aimer.at_tools(replace(mcp, traits=mcp.traits | {Trait.HTTP_ONLY}))
        yield from aimer.at_agents(send)
