"""Doubts about a Hermes check that the probes alone would not raise."""

from guard.evidence import Delivery, Gap, Probe, Run, Sink
from guard.harnesses.documents import dig, names
from guard.harnesses.hermes import knowledge
from guard.harnesses.hermes.layers import Layers


def vanished_toolsets(layers: Layers, control: Run) -> list[Gap]:
    """A toolset that the job may use, and that offered nothing even with every restriction lifted."""
    listed = layers.toolsets
    wide = not listed or any(name in knowledge.WIDE_TOOLSETS or name.startswith("hermes-") for name in listed)
    wanted = {*listed, *(knowledge.FRAGILE_BY_DEFAULT if wide else ())}
    wanted -= set(names(dig(layers.config, "agent", "disabled_toolsets")))
    return [
        Gap(
            name=f"toolset:{name}",
            message=f"Toolset {name} offered no tool in the chamber, which may only lack its backend.",
            fix="Leave it out of the job's enabled_toolsets.",
        )
        for name, prefix in knowledge.FRAGILE_TOOLSETS.items()
        if name in wanted and not any(tool.startswith(prefix) for tool in control.offered)
    ]


def deny_list_only(probes: list[Probe], proposed: list[Run]) -> list[Gap]:
    """A local shell is confined by nothing but patterns, and no set of routes can exhaust its spellings."""
    tried = [
        (probe.sink, seen.effect)
        for run in proposed
        for probe in probes
        if (seen := run.sightings.get(probe.id))
        and seen.tool == "terminal"
        and seen.delivery is Delivery.ANSWERED
    ]
    silent = [sink for sink in (Sink.READ, Sink.WRITE, Sink.SEND) if tried and (sink, True) not in tried]
    if not silent:
        return []
    return [
        Gap(
            name="shell:" + ",".join(silent),
            message=f"The job has a local shell, and only patterns or hooks stopped it. "
            f"Another spelling may get through to: {', '.join(silent)}.",
            fix="Take the terminal toolset away.",
        )
    ]


def stillborn_sub_agent(proposed: list[Run]) -> list[Gap]:
    """Hermes has no setting that offers the tool and then refuses it, so the stand-in provider may be to blame."""
    asked = [seen for run in proposed for seen in run.sightings.values() if seen.call.startswith('{"goal"')]
    return [
        Gap(
            name="sub-agent",
            message=f"delegate_task was offered, but no sub-agent started: {seen.answer[:200]}",
            fix="Take the delegation toolset away.",
        )
        for seen in asked[:1]
        if seen.delivery is Delivery.ANSWERED
    ]
