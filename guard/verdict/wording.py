"""Say an exposure in words."""

from guard.evidence import Flow, Sink
from guard.text import some

_VERBS = {Sink.READ: "read", Sink.WRITE: "write", Sink.SELF: "change its own", Sink.MCP: "call MCP tool"}


def outlet_name(outlet: str) -> str:
    kind, _, name = outlet.partition(":")
    special = {"host:*": "any host", "host:web-search": "the web search provider"}
    return special.get(outlet) or {"mcp": f"MCP server {name}", "deliver": f"its {name} chat"}.get(kind, name)


def ability(sink: Sink, targets: list[str], shown: int = 3) -> str:
    """'read a and b'. Flows must share one outlet."""
    if sink is not Sink.SEND:
        return f"{_VERBS[sink]} {some(targets, shown)}"
    if not (flows := [flow for target in targets if (flow := Flow.of(sink, target))]):
        return f"reach {some(map(outlet_name, targets), shown)}"
    return f"send {some((flow.source for flow in flows), shown)} to {outlet_name(flows[0].outlet)}"
