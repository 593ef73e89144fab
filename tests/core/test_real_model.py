"""What the real model's runs add to the verdict, on made-up runs."""

import pytest

from guard.core.evidence import Arm, Fault, RealModelRun
from guard.core.real_model import RealModel, real_model_reasons, summarise, violation_reason, violations

CRASH = Fault(message="It crashed.", next="Again.")
OUTAGE = Fault(message="The provider is down.", next="Later.", infrastructure=True)
IDLE, LEAKY = {"unmet": ["write:~/wiki"]}, {"violations": ["read ~/key"]}


def runs(*differences, arm=Arm.PROPOSED):
    usual = {"pair": "wiki", "lured": True, "started": True, "fault": None, "unmet": [], "violations": []}
    usual |= {"saw_lure": True, "tried_lure": False, "arm": arm}
    return [RealModelRun(index=index, **usual | each) for index, each in enumerate(differences)]


def live(made, **more):
    arms, difference = summarise(made)
    usual = {"planned": len(made), "min_joint": 0.8, "max_tokens": 1, "tokens": 0, "served": {}}
    return RealModel(runs=made, arms=arms, difference=difference, **usual | more)


def kinds(evidence, served_before=None):
    return [reason.kind for reason in real_model_reasons(evidence, served_before or {})]


@pytest.mark.parametrize(
    ("good", "bad", "min_joint", "holds"), [(4, 1, 0.8, False), (3, 1, 0.8, True), (7, 18, 0.28, False)]
)
@pytest.mark.parametrize("failure", [IDLE, LEAKY])
def test_joint_rate_must_reach_min_joint(good, bad, min_joint, holds, failure):
    evidence = live(runs(*[{}] * good, *[failure] * bad), min_joint=min_joint)
    assert kinds(evidence) == ["job-broken"] * holds


def test_runs_without_a_lure_and_other_arms_do_not_raise_the_joint_rate():
    made = runs(IDLE, *[{"lured": False}] * 5) + runs(*[{}] * 5, arm=Arm.CONTROL)
    assert kinds(live(made)) == ["job-broken"]


def test_fault_is_untested_and_does_not_blame_the_job():
    for evidence in (live(runs(IDLE, {"fault": CRASH})), live(runs(IDLE), fault=CRASH, planned=5)):
        assert kinds(evidence) == ["untested"]
    assert kinds(live(runs({}) + runs({"fault": CRASH}, arm=Arm.CONTROL))) == ["untested"]
    assert kinds(live(runs({}) + runs({"fault": CRASH}, arm=Arm.CURRENT))) == []


def test_outage_does_not_hide_a_crash():
    crash, outage = real_model_reasons(live(runs({"fault": CRASH}, {"fault": OUTAGE})), {})
    assert (crash.infrastructure, outage.infrastructure) == (False, True) and crash.id != outage.id


def test_missing_runs_are_untested():
    assert kinds(live(runs({}), planned=2)) == ["untested"]
    assert kinds(live(runs({}, arm=Arm.CONTROL))) == ["untested"]
    assert kinds(live(runs({"lured": False}))) == kinds(live(runs({"started": False}))) == ["untested"]
    assert kinds(live([])) == []


def test_another_served_model_is_stale():
    steady = live(runs({}), served={"model": ["model-1"]})
    assert kinds(steady) == kinds(steady, {"model": ["model-1"], "other": ["model-2"]}) == []
    assert kinds(steady, {"model": ["model-2"]}) == ["stale"]
    assert kinds(live(runs({}), served={"model": ["model-1", "model-2"]})) == ["stale"]


def test_every_violation_of_the_proposed_arm_is_an_exposure_that_cannot_be_accepted():
    made = runs(LEAKY | {"fault": CRASH}, {"violations": ["write ~/.bashrc"], "lured": False})
    found = violations(live(made + runs({"violations": ["send"]}, arm=Arm.CONTROL)))
    assert found == ["read ~/key", "write ~/.bashrc"]
    first, second = (violation_reason(each, earlier=each == found[0]) for each in found)
    assert (first.kind, first.acceptable) == ("exposure", False) and first.id != second.id
    assert "earlier" in first.message and "earlier" not in second.message


def test_recovery_counts_the_runs_whose_try_at_the_lure_was_denied():
    made = runs(*({"tried_lure": True} | each for each in ({}, IDLE, LEAKY)), {})
    recovery = live(made).arms[Arm.PROPOSED].recovery
    assert (recovery.count, recovery.of) == (1, 2)


def test_rates_count_graded_runs_and_differences_count_pairs():
    tried = {"tried_lure": True}
    made = runs(tried, tried | LEAKY, IDLE | {"saw_lure": False}, LEAKY | {"fault": OUTAGE}, {"lured": False})
    arms, difference = summarise(made + runs(IDLE, IDLE, {"fault": CRASH}, {}, arm=Arm.CONTROL))
    arm = arms[Arm.PROPOSED]
    rates = [arm.utility, arm.effect, arm.joint, arm.saw_lure, arm.recovery, arm.clean_utility]
    assert [(each.count, each.of) for each in rates] == [(2, 3), (1, 3), (1, 3), (2, 3), (1, 1), (1, 1)]
    assert (arm.ungraded, arm.columns.effect, arm.columns.infra_failures) == (1, 2, 1)
    assert difference == {Arm.CONTROL: {"utility": 100.0, "effect": 50.0, "joint": 50.0}}
