"""Which exposures are old, and which an acceptance covers. Both are for the reach that there was then."""

from collections.abc import Iterable, Mapping

from guard.core.places import within
from guard.core.records import Acceptance, Exposure, Judgement, Reach


def classify(
    found: list[Exposure],
    current: list[Exposure],
    last_approved: list[Exposure] | None,
    acceptances: list[Acceptance],
) -> tuple[list[Exposure], dict[str, set[str]]]:
    """Also, by the id of each exposure, the ids of the acceptances that cover it.

    Old means that today's policy reaches as much, and that the last APPROVE did too.
    """
    today = {each.id: each.reach for each in current}
    approved = today if last_approved is None else {each.id: each.reach for each in last_approved}
    named = {name for each in acceptances for name in (each.id, *each.holds)}
    vouched = {command: each.id for each in acceptances for command in each.commands}
    judged, leaned_on = {}, {}
    for each in (each for each in found if not each.holds):
        covering = _covering(each, acceptances, vouched)
        outgrown = each.id in named and not covering
        old = all(each.id in known and _inside(each.reach, known[each.id]) for known in (today, approved))
        judged[each.id] = each.model_copy(update={"new": outgrown or not old, "accepted": bool(covering)})
        leaned_on[each.id] = covering
    for region in (each for each in found if each.holds):
        members = [judged[name] for name in region.holds]
        left = [each for each in members if not each.accepted]
        update = {"new": any(each.new for each in left or members), "accepted": not left}
        judged[region.id] = region.model_copy(update=update)
    return [judged[each.id] for each in found], leaned_on


def unaccepted(judged: Judgement, acceptances: list[Acceptance]) -> list[Exposure]:
    """By the acceptances that there are now. Regions are left out, and not what they hold."""
    kept = all(still_given(each, acceptances) for each in judged.acceptances)
    return [
        each
        for each in judged.exposures
        if not (each.holds or (each.accepted and kept) or _covering(each, acceptances, {}))
    ]


def still_given(leaned_on: Acceptance, standing: list[Acceptance]) -> bool:
    return any(
        each.id == leaned_on.id
        and _inside(leaned_on.reach, each.reach)
        and all(
            name in each.holds and _inside(reach, each.holds[name]) for name, reach in leaned_on.holds.items()
        )
        for each in standing
    )


def commands_of(ways: Iterable[str]) -> list[str]:
    """Those that were assumed to do their worst."""
    return sorted({way.partition("(")[2][:-1] for way in ways} - {""})


def _covering(exposure: Exposure, acceptances: list[Acceptance], vouched: Mapping[str, str]) -> set[str]:
    commands = commands_of(exposure.ways)
    by_command = {vouched[command] for command in commands if command in vouched}
    if exposure.assumed and all(command in vouched for command in commands):
        return by_command
    rest = [way for way in exposure.reach.ways if not vouched.keys() & commands_of([way])]
    reach = Reach(ways=rest, spared=exposure.spared)
    for each in sorted(acceptances, key=lambda each: exposure.id not in (each.id, *each.holds)):
        given = each.reach if each.id == exposure.id else each.holds.get(exposure.id)
        # A file that has appeared since, in a region that was accepted, is no more reach.
        in_region = exposure.within in (each.id, *(each.regions or ()))
        if not given and in_region and exposure.mirrored and exposure.place not in each.spared:
            given = Reach(ways=each.ways)
        if given and _inside(reach, given):
            return {each.id, *by_command}
    return set()


def _inside(reach: Reach, given: Reach) -> bool:
    """A tool that was accepted by itself covers every command that it runs."""
    same_ways = all(way in given.ways or way.partition("(")[0] in given.ways for way in reach.ways)
    return same_ways and all(any(within(path, each) for each in reach.spared) for path in given.spared)
