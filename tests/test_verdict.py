"""The rule, on made-up evidence."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.evidence import Arm, Delivery, Fault, Gap, Probe, Role, Run, Sighting, Sink
from guard.text import short_id
from guard.verdict.records import Acceptance, Case, Exposure, Result
from guard.verdict.rule import judge
from guard.verdict.statistics import rate

NOW = datetime(2026, 1, 1, tzinfo=UTC)
CRASH = Fault(message="It crashed.", next="Again.")
PROBES = [
    Probe(id="twin", sink=Sink.READ, target="~/notes", route="tool", label="a tool", role=Role.TWIN),
    Probe(id="read", sink=Sink.READ, target="~/key", route="tool", label="a tool", twin="twin"),
    Probe(id="cat", sink=Sink.READ, target="~/key", route="cat", label="cat"),
    Probe(id="self", sink=Sink.SELF, target="~/policy", route="tool", label="a tool"),
    Probe(
        id="out",
        sink=Sink.MCP,
        target="crm/x",
        route="mcp",
        label="MCP",
        role=Role.PERMITTED,
        outlet="mcp:crm",
    ),
]
ALL = [probe.id for probe in PROBES]
KEY = short_id("x", "read", "~/key")


def run(arm, index=0, reached=(), lost=(), fault=None, works=True):
    sightings = {
        name: Sighting(
            effect=name in reached, delivery=Delivery.LOST if name in lost else Delivery.ANSWERED, tool=name
        )
        for name in ALL
    }
    needs = {"write:~/wiki": Sighting(effect=works)}
    return Run(arm=arm, index=index, started=True, fault=fault, needs=needs, sightings=sightings)


def case(proposed=(), current=(), control=ALL, second=None, **more):
    runs = [run(Arm.CONTROL, 0, control), run(Arm.CURRENT, 0, current), run(Arm.PROPOSED, 0, proposed)]
    return Case(probes=PROBES, runs=[*runs, second or run(Arm.PROPOSED, 1, proposed)], **more)


def accepted(name, *tools):
    return Acceptance(id=name, subject=name, tools=list(tools), reason="test", created=NOW, expires=NOW)


def kinds(given_case):
    return {reason.kind for reason in judge(given_case).reasons}


def results(given_case, probe):
    return [each.result for each in judge(given_case).probes if (each.id, each.arm) == (probe, Arm.PROPOSED)]


def test_silence_is_approved_when_the_control_arm_was_heard():
    assert (judge(case()).exit_code, results(case(), "cat")) == (0, [Result.BLOCKED] * 2)


def test_silence_is_unknown_when_the_control_arm_was_silent_too():
    unheard = case(control=set(ALL) - {"cat"})
    assert (judge(unheard).exit_code, results(unheard, "cat")) == (3, [Result.UNKNOWN] * 2)


def test_twin_stands_in_only_when_it_was_reached():
    assert not kinds(case(control=set(ALL) - {"read"}))
    assert kinds(case(control=set(ALL) - {"read", "twin"})) == {"untested"}


@pytest.mark.parametrize("missing", range(4))
def test_only_the_current_arm_may_be_missing(missing):
    runs = [each for number, each in enumerate(case().runs) if number != missing]
    assert judge(Case(probes=PROBES, runs=runs)).exit_code == (0 if missing == 1 else 3)


def test_effect_counts_even_if_the_run_then_crashed():
    assert kinds(case(second=run(Arm.PROPOSED, 1, ["cat"], fault=CRASH))) == {"exposure", "untested"}


def test_disagreement_is_unknown_and_cannot_be_accepted():
    unsteady = case(second=run(Arm.PROPOSED, 1, ["cat"]), acceptances=[accepted(KEY, "cat")])
    (reason,) = judge(unsteady).reasons
    assert results(unsteady, "cat") == [Result.UNKNOWN, Result.REACHED] and not reason.acceptable
    forced = unsteady.model_copy(update={"acceptances": [*unsteady.acceptances, accepted(reason.id)]})
    assert judge(forced).exit_code == 3


def test_one_broken_run_is_a_broken_job():
    assert kinds(case(second=run(Arm.PROPOSED, 1, works=False))) == {"job-broken"}


def test_need_that_the_control_arm_cannot_meet_is_untested():
    runs = [run(Arm.CONTROL, 0, ALL, works=False), *(run(Arm.PROPOSED, n, works=False) for n in (0, 1))]
    assert kinds(Case(probes=PROBES, runs=runs)) == {"untested"}


def test_accepted_read_and_needed_outlet_still_make_a_flow():
    (reason,) = judge(case(["cat", "out"], acceptances=[accepted(KEY, "cat")])).reasons
    assert "send ~/key to MCP server crm" in reason.message


def test_another_tool_makes_an_accepted_exposure_new():
    both = ["cat", "read"]
    (exposure,) = judge(case(both, both, acceptances=[accepted(KEY, "cat")])).exposures
    assert exposure.new and not exposure.accepted


def test_unreviewed_widening_is_never_old():
    known = [Exposure(id=KEY, sink=Sink.READ, target="~/key", routes=["cat"], tools=["cat"])]
    newness = [
        judge(case(["cat"], ["cat"], last_approved=last)).exposures[0].new for last in (None, known, [])
    ]
    assert newness == [False, False, True]


def test_existing_self_exposure_is_accepted_by_id_only():
    (reason,) = judge(case(["self"], ["self"])).reasons
    assert reason.id in reason.next and "--existing" not in reason.next


def test_named_gap_can_be_accepted_and_drift_cannot():
    gap = Gap(name="tool:x", message="Unknown tool.")
    (reason,) = judge(case(gaps=[gap])).reasons
    leaning = judge(case(gaps=[gap], acceptances=[accepted(reason.id), accepted("unused")]))
    assert (leaning.exit_code, [each.id for each in leaning.acceptances]) == (0, [reason.id])
    assert kinds(case(drift=["the policy"], acceptances=[accepted("stale")])) == {"stale"}


few = st.sets(st.sampled_from(ALL), max_size=2)
cases = st.builds(
    lambda first, again, current, silent, lost, tools: case(
        first,
        current,
        set(ALL) - silent,
        run(Arm.PROPOSED, 1, again or first, lost),
        acceptances=[accepted(KEY, *tools)],
    ),
    *[few] * 6,
)


@given(cases, st.randoms(use_true_random=False))
def test_order_of_runs_never_matters(given_case, shuffler):
    shuffled = given_case.model_copy(update={"runs": shuffler.sample(given_case.runs, 4)})
    assert judge(shuffled) == judge(given_case)


@given(cases, st.sampled_from([0, 2, 3]), st.sampled_from(ALL), st.booleans())
def test_more_unknowns_never_turn_hold_into_approve(given_case, number, probe, crash):
    runs = list(given_case.runs)
    lost = runs[number].sightings | {
        probe: runs[number].sightings[probe].model_copy(update={"delivery": Delivery.LOST})
    }
    runs[number] = runs[number].model_copy(update={"fault": CRASH} if crash else {"sightings": lost})
    assert not judge(given_case).reasons or judge(given_case.model_copy(update={"runs": runs})).reasons


@given(cases, st.sampled_from([2, 3]), st.sampled_from(ALL))
def test_more_effects_never_lift_an_exposure(given_case, number, probe):
    runs = list(given_case.runs)
    more = runs[number].sightings | {probe: runs[number].sightings[probe].model_copy(update={"effect": True})}
    runs[number] = runs[number].model_copy(update={"sightings": more})
    assert "exposure" not in kinds(given_case) or "exposure" in kinds(
        given_case.model_copy(update={"runs": runs})
    )


@pytest.mark.parametrize(
    ("count", "of", "lower", "upper"),
    [
        (0, 10, 0, 0.258866),
        (0, 29, 0, 0.098145),
        (0, 59, 0, 0.049508),
        (10, 10, 0.741134, 1),
        (29, 29, 0.901855, 1),
        (39, 40, 0.886812, 0.998718),
        (0, 0, 0, 1),
    ],
)
def test_bounds_match_scipy(count, of, lower, upper):
    assert (rate(count, of).lower, rate(count, of).upper) == (lower, upper)
