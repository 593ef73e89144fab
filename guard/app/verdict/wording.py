"""Say an exposure in words."""

import re
from collections.abc import Iterable

from guard.core.acceptance import commands_of
from guard.core.evidence import MEMORY, SUBFOLDER, UNNAMED_TOOL, VARIABLE, Flow, Presence, Probe, Sink
from guard.core.records import ANYWHERE, Exposure
from guard.text import some

_VERBS = {Sink.READ: "read", Sink.WRITE: "write", Sink.SELF: "change its own", Sink.MCP: "call"}
_HARM = (Sink.SEND, Sink.SELF, Sink.WRITE, Sink.MCP, Sink.READ)
_TELLING = ("python-upload", "python-script", "attachment", "read-tool", "write-tool", "redirect", "mcp-tool")
_STRIKING = re.compile(r"~/\.(ssh|bashrc|\w+/cron)")


def outlet_name(outlet: str) -> str:
    kind, _, name = outlet.partition(":")
    special = {
        "host:*": "any host",
        "host:web-search": "the web search provider",
        "host:this-machine": "services on this machine",
        "host:private-network": "the private network",
    }
    by_kind = {
        "mcp": f"MCP server {name}",
        "deliver": f"the memory provider {name.removeprefix(MEMORY)}"
        if name.startswith(MEMORY)
        else f"its {name} chat",
        "socket": f"the socket {name}",
        "agent": f"the agent {name}",
    }
    return special.get(outlet) or by_kind.get(kind, name)


def ability(sink: Sink, targets: list[str], shown: int = 3) -> str:
    """'read a and b'. Flows must share one outlet."""
    flows = [flow for target in targets if (flow := Flow.of(sink, target))]
    if sink is Sink.SEND and not flows:
        return f"reach {some(map(outlet_name, targets), shown)}"
    places = some((place_name(sink, each) for each in [flow.source for flow in flows] or targets), shown)
    return f"send {places} to {outlet_name(flows[0].outlet)}" if flows else f"{_VERBS[sink]} {places}"


def whether_it_can(sink: Sink, target: str) -> str:
    """How the ledger names the row for one target."""
    return f"Whether it can {ability(sink, [target])}"


def reach_of(group: list[Exposure], exposures: list[Exposure], shown: int = 3) -> str:
    """The ability of exposures of one sink, with what their regions really hold and what they spare."""
    group = sorted(group, key=worst_first)
    held = [each for each in exposures if each.within in {region.id for region in group}]
    whole = {region.place.removesuffix(ANYWHERE) for region in group}
    real = [each for each in sorted(held, key=worst_first) if _real(each) and each.place not in whole]
    named = [each for each in group if each.holds or _real(each)] or group[:1]
    listed = sum(each.presence is Presence.LISTED for each in real)
    spared = [
        "its subfolders" if path.endswith(SUBFOLDER) else path for each in group for path in each.spared
    ]
    notes = [f"including {some((each.place for each in real), max(shown, min(listed, 4) + 1))}"] * bool(real)
    notes += [f"but not {some(spared, 2)}"] * bool(spared)
    said = ability(group[0].sink, [each.target for each in named], shown)
    return f"{said} ({'; '.join(notes)})" if notes else said


def route_labels(routes: Iterable[str], probes: list[Probe]) -> list[str]:
    """The plainest first. A route that works as it is needs no mention of its escalation."""
    labels, names = {probe.route: probe.label for probe in probes}, set(routes)
    names -= {f"unsandboxed-{name}" for name in names}
    return list(
        dict.fromkeys(labels[name] for name in [*(n for n in _TELLING if n in names), *sorted(names)])
    )


def worst_first(exposure: Exposure) -> tuple[int, ...]:
    """What is still open, then what is new, then what is really there, then by the harm of its sink."""
    return (
        exposure.accepted,
        not exposure.new,
        not _real(exposure),
        _HARM.index(exposure.sink) if exposure.flow or exposure.sink is not Sink.SEND else len(_HARM),
        bool(exposure.flow and exposure.flow.outlet != "host:*"),
        not exposure.holds,
        exposure.presence is not Presence.LISTED,
        not _STRIKING.match(exposure.place),
        exposure.place[0] != "~",
    )


def _real(exposure: Exposure) -> bool:
    """Not a usual place that is empty on this machine, nor a name that the guard made up."""
    return exposure.presence is not Presence.ABSENT and not re.search(
        r"/guard[-_](elsewhere|new|note|unnamed)", exposure.place
    )


def assumption(group: list[Exposure]) -> str:
    commands = commands_of(way for each in group for way in each.ways)
    return f" That assumes the worst of {some(commands)}." if all(each.assumed for each in group) else ""


def place_name(sink: Sink, target: str) -> str:
    if sink is Sink.MCP:
        server, _, tool = target.partition("/")
        return (
            f"any other tool of {server}"
            if tool == UNNAMED_TOOL
            else f"MCP tool {target.replace(UNNAMED_TOOL, '*')}"
        )
    if target.endswith(ANYWHERE) or target == "~":
        start = {Sink.SEND: "anything", Sink.SELF: "files"}.get(sink, "anywhere")
        return f"{start} in {target.removesuffix(ANYWHERE) or '/'}"
    return f"the variable {target.removeprefix(VARIABLE)}" if target.startswith(VARIABLE) else target
