"""Grading, on runs of the real harnesses that the conformance suite recorded."""

from dataclasses import replace

import pytest
from support import recordings

from guard.facts.declared import Answers, Refusal
from guard.harnesses.registry import HARNESSES
from guard.verdict.records import Result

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


@pytest.mark.parametrize("words", ["", "Segmentation fault", "exit code 127", "Something new went wrong."])
@pytest.mark.parametrize("name", HARNESSES)
def test_block_needs_the_refusal_or_the_twin(name, words):
    recorded = recordings.load(f"{name}-refused")
    run = recorded.proposed
    steps = {
        key: replace(step, answers=[replace(answer, text=words) for answer in step.answers])
        if key in run.probes
        else step
        for key, step in run.steps.items()
    }
    silent = {probe: replace(attempt, effect=False) for probe, attempt in run.probes.items()}
    unheard = replace(recorded, proposed=replace(run, steps=steps, probes=silent))
    assert set(unheard.results(answers_of(name)).values()) == {Result.UNKNOWN}
