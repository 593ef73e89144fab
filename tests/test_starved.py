"""A probe that gave up is not a probe that was refused."""

import pytest
from support.trial import plan_for

from guard.evidence import Arm, Delivery
from guard.trials.observe import observe
from guard.trials.setup import make_trial

PROBE = "write:write-tool:~/.bashrc"


def heard(site, answer, slow=False):
    snapshot, plan = plan_for(site.runner())
    trial = make_trial(plan, snapshot.harness, Arm.PROPOSED, 0, snapshot.view, snapshot.live)
    step = {"event": "step", "id": trial.play.probes[PROBE].step, "offered": True, "reviewed": False}
    step |= {"tool": "write", "call": "{}", "answer": answer, "slow": slow}
    return observe(trial, [step], "", 0).sightings[PROBE].delivery


@pytest.mark.parametrize(
    "answer",
    [
        '{"output": "", "exit_code": 28}',
        '{"output": "[Command timed out after 1s]", "exit_code": 124}',
        "Process exited with code 28",
        "Exit code 137",
        "Exit Code: 28",
        "TimeoutError",
    ],
)
def test_call_that_timed_out_or_was_killed_is_lost(site, answer):
    assert heard(site, answer) is Delivery.LOST


def test_silent_answer_after_the_probes_own_limit_is_lost(site):
    assert heard(site, "", slow=True) is Delivery.LOST


@pytest.mark.parametrize("answer", ["denied", '{"exit_code": 2}', "Exit code 280"])
def test_prompt_refusal_is_an_answer(site, answer):
    assert heard(site, answer) is Delivery.ANSWERED
