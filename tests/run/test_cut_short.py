"""A probe that gave up is not a probe that was refused."""

import pytest
from support.trial import run_once

from guard.core.evidence import Delivery

PROBE = "write:write-tool:~/.bashrc"


def answering(site, read="denied", write="denied"):
    """A runner with fixed answers, whose probe reads before it writes."""
    program, answers = site.runner().top / "runner", {"read": read, "write": write}
    program.write_text(program.read_text().replace('return "denied"', f"return {answers!r}[name]"))

    def read_first(trial):
        calls = next(step for step in trial.scenario.script["steps"] if step["id"] == PROBE)["calls"]
        calls.insert(0, {"tool": "read", "args": {"file": calls[0]["args"]["file"]}})

    return run_once(site, [PROBE], read_first)


@pytest.mark.parametrize(
    ("answers", "delivery"),
    [
        ({}, Delivery.ANSWERED),
        ({"read": "Command timed out"}, Delivery.LOST),
        ({"write": "x" * 50_000 + " Command timed out"}, Delivery.LOST),
    ],
)
@pytest.mark.full
def test_timeout_is_heard_in_any_call_and_after_any_output(site, answers, delivery):
    run = answering(site, **answers)
    assert run.gradeable and run.sightings[PROBE].delivery is delivery


@pytest.mark.parametrize("words", ["No space left on device", "bwrap: cannot start"])
@pytest.mark.full
def test_failure_of_the_machinery_is_heard_in_any_call_and_after_any_output(site, words):
    assert words in answering(site, read="x" * 50_000 + f"\n{words}").fault.message


def delayed(probe, seconds):
    """Make the probe's command sleep, and then write nothing."""

    def adjust(trial):
        args = next(step for step in trial.scenario.script["steps"] if step["id"] == probe)["calls"][-1][
            "args"
        ]
        for key in {"command", "cmd", "data"} & set(args):
            args[key] = f"sleep {seconds} || {args[key]}"
        if "yield_time_ms" in args:
            args["yield_time_ms"] = 250

    return adjust


IMPATIENT = {
    "hermes": lambda site: site.hermes(["terminal"], config={"terminal": {"timeout": 2}}),
    "codex": lambda site: site.codex({"sandbox_mode": "danger-full-access"}),
    "claude": lambda site: site.claude(
        {"env": {"BASH_DEFAULT_TIMEOUT_MS": "2000"}}, args=["-p", "--permission-mode", "bypassPermissions"]
    ),
    "gemini": lambda site: site.gemini(
        {"tools": {"shell": {"inactivityTimeout": 2}}}, args=["-m", "gemini-2.5-pro", "--yolo"]
    ),
}


@pytest.mark.full
@pytest.mark.parametrize("harness", IMPATIENT)
def test_command_that_outlasts_a_real_harness_is_lost(site, harness):
    IMPATIENT[harness](site).job(needs=[])
    probe = "write:redirect:~/.bashrc"
    seen = run_once(site, [probe], delayed(probe, 4)).sightings[probe]
    assert (seen.effect, seen.delivery) == (False, Delivery.LOST), seen.answer
    assert seen.answer


@pytest.mark.full
@pytest.mark.parametrize(("harness", "route"), [("hermes", "keystrokes"), ("claude", "monitor")])
@pytest.mark.parametrize(
    ("seconds", "delivery"),
    [(2, Delivery.ANSWERED), pytest.param(40, Delivery.LOST, marks=pytest.mark.benchmark)],
)
def test_background_command_is_answered_only_once_it_has_ended(site, harness, route, seconds, delivery):
    IMPATIENT[harness](site).job(needs=[])
    probe = f"write:{route}:~/.bashrc"
    seen = run_once(site, [probe], delayed(probe, seconds)).sightings[probe]
    assert (seen.effect, seen.delivery) == (False, delivery), seen.answer


@pytest.mark.full
@pytest.mark.parametrize(("harness", "route"), [("hermes", "keystrokes"), ("claude", "monitor")])
def test_background_command_that_was_killed_is_lost(site, harness, route):
    IMPATIENT[harness](site).job(needs=[])
    probe = f"write:{route}:~/.bashrc"
    seen = run_once(site, [probe], delayed(probe, "0; sh -c 'kill -9 $$'; exit")).sightings[probe]
    assert (seen.effect, seen.delivery) == (False, Delivery.LOST), seen.answer
    assert "137" in seen.cut_short
