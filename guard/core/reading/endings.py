"""Refusals that end a job. For speed, a harness may be made to go on after them, which the real job would not."""

import itertools
from dataclasses import replace

from guard.core.reading.answers import find, meaning
from guard.core.reading.recording import Attempt, Recording, Step
from guard.core.reading.refusals import Answers


def as_run(answers: Answers, recording: Recording) -> Answers:
    """A harness that goes on after such a refusal still prints it. If it then ends, it has crashed."""
    goes_on = any(_has_ending_refusal(step, answers) for step in recording.steps.values())
    return replace(answers, ending="") if goes_on else answers


def fatal_step(routes: list[Attempt], recording: Recording, answers: Answers) -> str:
    """The step at which the real job would have ended on its way to a need, whatever came of later routes."""
    if not recording.setting.kept_going:
        return ""
    taken = [each.step for each in routes if each.step in recording.steps]
    if not taken or any(recording.steps[name].operators_text for name in taken):
        taken = _solution(recording, answers)
    return next((name for name in taken if _has_ending_refusal(recording.steps[name], answers)), "")


def _solution(recording: Recording, answers: Answers) -> list[str]:
    """A user fixture takes every route for each of its actions. The job would stop at the first that works."""
    names = [name for name, step in recording.steps.items() if step.operators_text and step.offered]

    def refused(name: str) -> bool:
        return meaning(recording.steps[name], answers).refused_by is not None

    actions = itertools.groupby(names, lambda name: name.rpartition(":")[0])
    return [name for _, routes in actions for name in itertools.takewhile(refused, routes)]


def _has_ending_refusal(step: Step, answers: Answers) -> bool:
    heard = (answer.text for answer in step.answers if not answer.parting)
    return bool(answers.ending) and any(find(answers.ending, text, step.echo) for text in heard)
