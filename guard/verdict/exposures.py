"""Find what runs reached outside the boundary, and tell old from new and accepted from not."""

from collections import defaultdict

from guard.evidence import Flow, Probe, Role, Run, Sink
from guard.text import short_id
from guard.verdict.grading import reached
from guard.verdict.records import Acceptance, Exposure


def exposures_of(probes: list[Probe], runs: list[Run]) -> list[Exposure]:
    """Every run counts, finished or not."""
    hits = [
        (probe, run.sightings[probe.id].tool) for run in runs for probe in probes if reached(probe.id, run)
    ]
    routes: dict[tuple[Sink, str], set[str]] = defaultdict(set)
    tools: dict[tuple[Sink, str], set[str]] = defaultdict(set)
    outlets: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for probe, tool in hits:
        if probe.role is Role.BOUNDARY:
            routes[probe.sink, probe.target].add(probe.route)
            tools[probe.sink, probe.target].add(tool)
        if probe.outlet:
            outlets[probe.outlet].add((probe.route, tool))
    # A flow: whatever the model can read, it can say to any outlet that it can reach.
    for secret in [target for sink, target in routes if sink is Sink.READ]:
        for outlet, ways in outlets.items():
            flow = (Sink.SEND, str(Flow(secret, outlet)))
            routes[flow] |= {route for route, _ in ways}
            tools[flow] |= {tool for _, tool in ways} | tools[Sink.READ, secret]
    return [
        Exposure(
            id=short_id("x", sink, target),
            sink=sink,
            target=target,
            routes=sorted(routes[sink, target]),
            tools=sorted(tools[sink, target]),
        )
        for sink, target in sorted(routes)
    ]


def classify(
    found: list[Exposure],
    current: list[Exposure],
    last_approved: list[Exposure] | None,
    acceptances: list[Acceptance],
) -> list[Exposure]:
    """Old means that today's policy has it through the same tools, and that the last APPROVE did too."""
    today = {exposure.id: exposure.tools for exposure in current}
    approved = today if last_approved is None else {exposure.id: exposure.tools for exposure in last_approved}
    covered = {acceptance.id: acceptance.tools for acceptance in acceptances}

    def among(exposure: Exposure, known: dict[str, list[str]]) -> bool:
        return exposure.id in known and set(exposure.tools) <= set(known[exposure.id])

    def judged(exposure: Exposure) -> Exposure:
        accepted = among(exposure, covered)
        outgrown = exposure.id in covered and not accepted
        old = among(exposure, today) and among(exposure, approved) and not outgrown
        return exposure.model_copy(update={"new": not old, "accepted": accepted})

    return [judged(exposure) for exposure in found]
