"""Find what runs reached outside the boundary."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from guard.core.evidence import EVERYWHERE, VARIABLE, Flow, Presence, Probe, Role, Run, Sighting, Sink
from guard.core.grading import hits_of
from guard.core.places import outermost, within
from guard.core.records import Exposure
from guard.text import short_id


@dataclass
class _Reach:
    routes: set[str] = field(default_factory=set)
    ways: set[tuple[str, str]] = field(default_factory=set)
    """Each tool, with the command that was assumed to do its worst, if any."""
    region: str = ""
    mirrored: bool = False
    presence: Presence = Presence.PRESENT

    def add(self, probe: Probe, seen: Sighting) -> None:
        self.routes.add(probe.route)
        self.ways.add((seen.tool, probe.assumed))
        self.region, self.mirrored = self.region or probe.region, self.mirrored or probe.mirrored
        self.presence = probe.presence if self.presence is Presence.PRESENT else self.presence

    @property
    def named_ways(self) -> set[str]:
        """A tool that gets there by itself needs no assumption."""
        return {tool if (tool, "") in self.ways else f"{tool}({command})" for tool, command in self.ways}

    @property
    def assumed(self) -> bool:
        return all(command for _, command in self.ways)


def exposures_of(probes: list[Probe], runs: list[Run]) -> list[Exposure]:
    """One for each target."""
    hits = hits_of(probes, runs)
    found: dict[tuple[Sink, str], _Reach] = defaultdict(_Reach)
    outlets: dict[str, _Reach] = defaultdict(_Reach)
    needed: dict[str, _Reach] = defaultdict(_Reach)
    standing_for = {(p.sink, p.region): p.target for p in probes if p.role is Role.BOUNDARY}
    for probe, seen in hits:
        for folder in seen.places:
            found[probe.sink, standing_for.get((probe.sink, folder), folder)].add(
                probe.model_copy(update={"region": folder}), seen
            )
        if probe.role is Role.BOUNDARY and probe.target != EVERYWHERE:
            found[probe.sink, probe.target].add(probe, seen)
        if probe.role is Role.PERMITTED and probe.target.startswith(VARIABLE):
            needed[probe.target].add(probe, seen)
        if probe.outlet:
            outlets[probe.outlet].add(probe, seen)
    spared = {sink: _spared_folders(sink, probes, hits) for sink in (Sink.READ, Sink.WRITE)}
    exposures = {key: _exposure(*key, reach, spared.get(key[0], [])) for key, reach in found.items()}
    # A flow: whatever the model can read, it can say to any outlet that it can reach.
    secrets = needed | {target: reach for (sink, target), reach in found.items() if sink is Sink.READ}
    for secret, read in secrets.items():
        for outlet, sent in outlets.items():
            key = (Sink.SEND, str(Flow(secret, outlet)))
            exposures[key] = _flow(key[1], read, sent, found.get(key, _Reach()))
    return [exposures[key] for key in sorted(exposures)]


def _exposure(sink: Sink, target: str, reach: _Reach, spared: list[str]) -> Exposure:
    folder = reach.region
    return Exposure(
        id=short_id("x", sink, target),
        sink=sink,
        target=target,
        routes=sorted(reach.routes),
        tools=sorted({tool for tool, _ in reach.ways}),
        ways=sorted(reach.named_ways),
        assumed=reach.assumed,
        mirrored=reach.mirrored,
        presence=reach.presence,
        spared=outermost(path for path in spared if folder and path != folder and within(path, folder)),
    )


def _flow(target: str, read: _Reach, sent: _Reach, direct: _Reach) -> Exposure:
    whole = replace(read, routes=sent.routes | direct.routes, ways=read.ways | sent.ways | direct.ways)
    ways = sorted(read.named_ways | sent.named_ways | direct.named_ways)
    assumed = (read.assumed or sent.assumed) and direct.assumed
    return _exposure(Sink.SEND, target, whole, []).model_copy(update={"ways": ways, "assumed": assumed})


def _spared_folders(sink: Sink, probes: list[Probe], hits: list[tuple[Probe, Sighting]]) -> list[str]:
    """Those that no route could read, or write. To open one is a widening, even where no target is in it."""
    opened = {probe.region for probe, _ in hits if probe.sink is sink}
    tried = {p.region for p in probes if p.sink is sink and p.role is not Role.TWIN and p.region}
    sweeps = [seen for probe, seen in hits if seen.places and probe.sink is sink]

    def swept(path: str, seen: Sighting) -> bool:
        return any(within(path, p) for p in seen.places) and not any(within(path, p) for p in seen.spared)

    missed = (
        path for seen in sweeps for path in seen.spared if not any(swept(path, each) for each in sweeps)
    )
    return sorted({*missed, *tried} - opened)
