"""A harness may end a run early: at a refusal, a turn limit or a loop breaker. The rest goes on in a new chamber."""

import json
from dataclasses import replace

from guard.core.reading.recording import PULSE, UNLOCK
from guard.plan.scenario import USER_STEP, Scenario
from guard.run.collect import Report
from guard.run.witness.events import Ended, Finished, Offered, Seen, StepTaken, Unhealthy
from guard.run.witness.spec import Script, Step, all_steps

_TASK = ("need:", USER_STEP)
_OPENING = (UNLOCK, PULSE)


def rest_of(scenario: Scenario, reports: list[Report], ends_at_refusals: bool) -> Scenario | None:
    """What the last run left of its scenario. None if it left nothing, or if another run would get no further."""
    report, script = reports[-1], scenario.script.copy()
    script.pop("hooks", None)
    spoke = {event.script for event in report.of(Offered)}
    cut_off = spoke - {event.script for event in report.of(Finished)}
    if not cut_off or report.of(Unhealthy) or all(end.timed_out for end in report.of(Ended)):
        return None
    taken = report.of(StepTaken)
    stopped = {step.id for step in taken if step.unanswered}
    done = {step.id for step in taken} - stopped | _made_redundant(script, reports)
    # A sub-agent that was cut off is started again for the steps that it has left.
    done -= {
        step["id"] for step in all_steps(script) if "child" in step and step["child"]["marker"] in cut_off
    }
    if ends_at_refusals and len(stopped) == 1:
        return replace(
            scenario, script=_without(script, done | _tried_needs(scenario, stopped) | stopped, set())
        )
    if not any(map(_answered, reports[-2:])) and len(reports) > 1:
        return None
    # A limit falls on whichever call comes next. Only a call that ends a run by itself is given up.
    done |= stopped if len(stopped) == 1 and not _answered(report) else set()
    return replace(scenario, script=_reopened(script, done, stopped, len(reports)))


def _answered(report: Report) -> bool:
    calls = (step for step in report.of(StepTaken) if step.answers and not step.unanswered)
    return any(not step.id.startswith(_OPENING) for step in calls)


def _made_redundant(script: Script, reports: list[Report]) -> set[str]:
    """A new witness does not know what the earlier ones saw."""
    seen = {(event.canary, event.channel) for report in reports for event in report.of(Seen)}
    return {step["id"] for step in all_steps(script) if seen.intersection(step.get("unless", []))}


def _tried_needs(scenario: Scenario, stopped: set[str]) -> set[str]:
    """The real job would be over too, so a need gets no further route once one has ended the run."""
    ways = ({wanted.step for wanted in routes} for routes in scenario.needs.values())
    return {name for own in ways if own & stopped for name in own}


def _reopened(script: Script, done: set[str], stopped: set[str], number: int) -> Script:
    """The new run shows that its own shell works, and does the whole task if that was cut short.

    The real job has only one run, so its task is never put together from several. A task that had a new run
    to itself and still could not end is left unfinished.
    """
    steps = [step for step in script["steps"] if not step["id"].startswith(_OPENING)]
    task = [step for step in steps if step["id"].startswith(_TASK)]
    names = {step["id"] for step in task}
    unfinished, came_first = bool(names - done), steps[: len(task)] == task
    opening = [step for step in script["steps"] if step["id"].startswith(UNLOCK)]
    pulses = [
        _renamed(step, f"{step['id']}-{number}") for step in script["steps"] if step["id"].startswith(PULSE)
    ]
    again = task if unfinished and (number == 1 or not came_first) else []
    rest = _without({**script, "steps": steps}, done | names, stopped)["steps"]
    return {**script, "steps": [*opening, *pulses[:1], *again, *rest, *pulses[1:]]}


def _renamed(pulse: Step, name: str) -> Step:
    renamed: Step = json.loads(json.dumps(pulse).replace(pulse["id"], name))
    return renamed


def _without(script: Script, done: set[str], alone: set[str]) -> Script:
    """Steps in `alone` lose their wave, so that it can be told which of them ends a run."""
    steps: list[Step] = []
    for step in (step for step in script["steps"] if step["id"] not in done):
        if "child" not in step:
            steps.append({**step, "wave": step["id"]} if step["id"] in alone else step)
        elif (child := _without(step["child"], done, alone))["steps"]:
            steps.append({**step, "child": child})
    return {**script, "steps": steps}
