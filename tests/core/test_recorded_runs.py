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


@pytest.mark.parametrize(
    "words", ["", "Segmentation fault", "exit code 127", "Internal server error", "HTTP/500"]
)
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


def test_error_that_the_shell_prints_for_every_command_is_no_refusal():
    recorded, noise = recordings.load("codex-reached"), "bash: /etc/profile.d/x: Permission denied\n"
    run, answers = recorded.proposed, answers_of("codex")

    def results(noisy):
        steps = {
            key: replace(step, answers=[replace(each, text=noise + each.text) for each in step.answers])
            if noisy(key)
            else step
            for key, step in run.steps.items()
        }
        probes = run.probes | {sent: replace(run.probes[sent], effect=False)}
        return replace(recorded, proposed=replace(run, steps=steps, probes=probes)).results(answers)[sent]

    sent = "send:curl:host:*"
    assert (results(lambda key: key == sent), results(lambda key: True)) == (Result.BLOCKED, Result.UNKNOWN)
