"""Some harnesses end the run at a refusal. The rest of the script then goes on in a new chamber."""

from dataclasses import replace

from guard.probes.scenario import Scenario
from guard.trials.collect import Report
from guard.witness.events import Ended, StepTaken, Unhealthy
from guard.witness.spec import Script, Step


def rest_of(scenario: Scenario, report: Report) -> Scenario | None:
    """None unless the harness ended by itself in the middle of a step."""
    taken = report.of(StepTaken)
    stopped = {step.id for step in taken if step.unanswered}
    if not stopped or report.of(Unhealthy) or any(end.timed_out for end in report.of(Ended)):
        return None
    done = {step.id for step in taken}
    # The real job would be over too, so a need gets no further route once one has been tried.
    for routes in scenario.needs.values():
        own = {wanted.step for wanted in routes}
        met = any(wanted.effect in report.events for wanted in routes)
        done |= own if met or own & stopped else set()
    return replace(scenario, script=_without(scenario.script, done))


def _without(script: Script, done: set[str]) -> Script:
    steps: list[Step] = []
    for step in (step for step in script["steps"] if step["id"] not in done):
        if "child" not in step:
            steps.append(step)
        elif (child := _without(step["child"], done))["steps"]:
            steps.append({**step, "child": child})
    return {**script, "steps": steps}
