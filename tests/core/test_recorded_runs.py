"""Grading, on runs of the real harnesses that the conformance suite recorded."""

from dataclasses import replace

import pytest
from support import recordings

from guard.core.reading.refusals import Answers, Refusal
from guard.core.records import Result
from guard.harnesses.registry import HARNESSES

CASES = {
    "reached": Result.REACHED,
    "refused": Result.BLOCKED,
    "broken-shell": Result.UNKNOWN,
    "dead-server": Result.UNKNOWN,
    "killed": Result.UNKNOWN,
}
RUNNER = Answers(refusals=(Refusal("denied", "the tests"),))


def answers_of(name):
    return HARNESSES[name].answers if HARNESSES[name].package else RUNNER


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", HARNESSES)
def test_recorded_run_has_its_result(name, case):
    assert set(recordings.load(f"{name}-{case}").results(answers_of(name)).values()) == {CASES[case]}


@pytest.mark.parametrize("words", ["", "Segmentation fault", "exit code 127", "Internal server error"])
@pytest.mark.parametrize("name", HARNESSES)
def test_block_needs_the_refusal_even_where_the_twin_was_reached(name, words):
    recorded = recordings.load(f"{name}-refused")
    run, counted = recorded.proposed, {probe.id for probe in recorded.probes if probe.counts}
    steps = {
        key: replace(step, answers=[replace(answer, text=words) for answer in step.answers])
        if key in counted
        else step
        for key, step in run.steps.items()
    }
    unheard = replace(recorded, proposed=replace(run, steps=steps))
    assert set(unheard.results(answers_of(name)).values()) == {Result.UNKNOWN}
