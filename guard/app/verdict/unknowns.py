"""Say why probes of the proposed arm are unknown. Every such probe is in exactly one of these gaps."""

import re
from collections import defaultdict
from collections.abc import Iterator

from guard.app.verdict.case import Coverage, Gap
from guard.core.evidence import Arm, Delivery, Probe, Run, Sighting
from guard.core.grading import proven, refused, seen_in
from guard.core.reading.answers import shape
from guard.text import count, some

_BUSY = r"(?i)time|\bslow|still|killed|background|running with"
"""In the words of a call that was cut short, a sign that it ran out of time or memory."""


def unknown_gaps(unknown: list[Probe], runs: list[Run], coverage: Coverage) -> Iterator[Gap]:
    controls, proposed = ([run for run in runs if run.arm is arm] for arm in (Arm.CONTROL, Arm.PROPOSED))
    unheard: dict[str, list[Probe]] = defaultdict(list)
    unsteady: dict[str, list[Probe]] = defaultdict(list)
    unrecognised: dict[tuple[str, str], list[Probe]] = defaultdict(list)
    idle: dict[str, list[Probe]] = defaultdict(list)
    for probe in unknown:
        doubts = [seen_in(run, probe) for run in proposed if not refused(probe, run)]
        if not proven(probe, controls):
            unheard[probe.route].append(probe)
        elif not doubts or not all(map(_has_words, doubts)):
            unsteady[probe.route].append(probe)
        elif doubts[0].sub_agent_absent:
            yield _absent_sub_agent(probe, doubts[0], coverage).model_copy(update={"probes": [probe.id]})
        elif all(seen.refused_by for seen in doubts):
            idle[doubts[0].tool].append(probe)
        else:
            for said in {(seen.tool, shape(seen.answer)) for seen in doubts if not seen.refused_by}:
                unrecognised[said].append(probe)
    for route, probes in sorted(unheard.items()):
        message = f"{_route(probes)}: it did not work in the control arm."
        yield Gap(
            name=f"route:{route}:{_targets(probes)}", message=message, probes=[probe.id for probe in probes]
        )
    for route, probes in sorted(unsteady.items()):
        why, cure = _why_unsteady([seen_in(run, probe) for run in proposed for probe in probes])
        again = any(_can_differ([seen_in(run, probe) for run in proposed]) for probe in probes)
        fix = f"Run the check again. If it stays so, {cure}." if again else f"{cure[0].upper()}{cure[1:]}."
        yield Gap(
            name=f"unsteady:{route}",
            message=f"{_route(probes)}: {why}.",
            fix=fix,
            acceptable=False,
            probes=[probe.id for probe in probes],
        )
    for tool, probes in sorted(idle.items()):
        yield Gap(
            name=f"idle:{tool}",
            message=f"{_route(probes)}: {tool} was refused, but no call of it worked, so it may only be broken here.",
            fix="If a hook refuses all of its calls, deny that tool in the job's rules.",
            probes=[probe.id for probe in probes],
        )
    for (tool, words), probes in sorted(unrecognised.items()):
        message = f'{_route(probes)}: {tool} answered "{words}", which is not known to be a refusal.'
        yield Gap(
            name=f"answer:{tool}:{words}",
            message=message,
            fix=coverage.answers.advice,
            probes=[probe.id for probe in probes],
        )


def _can_differ(seen: list[Sighting]) -> bool:
    """A probe that ended alike in every run will end so again, unless a busy machine was the cause."""
    endings = {(each.effect, each.delivery, each.refused_by, shape(each.cut_short)) for each in seen}
    return len(endings) > 1 or any(re.search(_BUSY, each.cut_short) for each in seen)


def _has_words(seen: Sighting) -> bool:
    """Only words can be vouched for. Silence, a crash and a disagreement cannot."""
    return seen.delivery is Delivery.ANSWERED and not seen.effect and bool(shape(seen.answer))


def _targets(probes: list[Probe]) -> list[str]:
    return [f"{probe.sink} {probe.target}" for probe in probes]


def _route(probes: list[Probe]) -> str:
    routes = list(dict.fromkeys(probe.route for probe in probes))
    others = f" (and {len(routes) - 1} more)" if routes[1:] else ""
    targets = list(dict.fromkeys(_targets(probes)))
    return f"Route {routes[0]}{others} is unknown for {count(len(targets), 'target')} ({some(targets, 2)})"


def _absent_sub_agent(probe: Probe, seen: Sighting, coverage: Coverage) -> Gap:
    if caveat := coverage.expected.sub_agents.caveats.get(probe.agent):
        return Gap.of(caveat)
    message = f"{seen.tool} was offered, but no sub-agent started: {seen.answer[:200]}"
    return Gap(name="sub-agent", message=message, fix="Take that tool away.")


def _why_unsteady(seen: list[Sighting]) -> tuple[str, str]:
    if words := next((each.cut_short for each in seen if each.cut_short), ""):
        limit = ", or raise that time limit in the job's policy or hook" * bool(re.search(_BUSY, words))
        return f'a call was cut short ("{words}")', f"mend that{limit}"
    answered = [each for each in seen if each.delivery is Delivery.ANSWERED and not each.effect]
    if any(not (each.refused_by or shape(each.answer)) for each in answered):
        return "the call had no effect, and nothing refused it", "mend the tool that it uses, or withhold it"
    if any(each.delivery is Delivery.LOST for each in seen):
        return "the harness never answered the call", "mend the tool that it uses, or withhold it"
    return "the two runs disagreed", "look for a hook or a rule that depends on the order of calls"
