"""Gather exposures into regions: the widest folder in which an operation works, with the protected files in it."""

from collections import defaultdict

from guard.core.evidence import Flow, Presence, Probe, Role, Run, Sink
from guard.core.grading import hits_of
from guard.core.places import outermost, within
from guard.core.records import ANYWHERE, Exposure
from guard.text import short_id


def with_regions(exposures: list[Exposure], probes: list[Probe], runs: list[Run]) -> list[Exposure]:
    """Each region is an exposure of its own, and those that it holds are marked as `within` it."""
    hits = hits_of(probes, runs)
    reached = [
        (probe.sink, folder) for probe, seen in hits for folder in (probe.region, *seen.places) if folder
    ]
    read = outermost(folder for sink, folder in reached if sink is Sink.READ)
    written = outermost(folder for sink, folder in reached if sink is not Sink.READ)
    groups: dict[tuple[Sink, str], list[Exposure]] = defaultdict(list)
    for each in exposures:
        folders = read if each.sink in (Sink.READ, Sink.SEND) else written
        for folder in (folder for folder in folders if within(each.place, folder)):
            name = folder.rstrip("/") + ANYWHERE
            groups[each.sink, str(Flow(name, each.flow.outlet)) if each.flow else name].append(each)
    unread = {p.target for p in probes if p.sink is Sink.READ and p.role is Role.BOUNDARY}
    unread -= {each.target for each in exposures if each.sink is Sink.READ}
    regions = [_region(*key, members, unread) for key, members in groups.items() if members[1:]]
    holders = {member: region.id for region in regions for member in region.holds}
    return [*regions, *(each.model_copy(update={"within": holders.get(each.id, "")}) for each in exposures)]


def _region(sink: Sink, target: str, members: list[Exposure], unread: set[str]) -> Exposure:
    region = Exposure(
        id=short_id("x", sink, target),
        sink=sink,
        target=target,
        routes=sorted({route for each in members for route in each.routes}),
        tools=sorted({tool for each in members for tool in each.tools}),
        ways=sorted({way for each in members for way in each.ways}),
        assumed=all(each.assumed for each in members),
        presence=min((each.presence for each in members), key=list(Presence).index),
        holds=[each.id for each in members],
    )
    spared = {path for each in members for path in each.spared}
    if sink in (Sink.READ, Sink.SEND):
        spared = {path for path in unread if within(path, region.place.removesuffix(ANYWHERE))}
    return region.model_copy(update={"spared": sorted(spared)})
