"""The rule, on made-up evidence."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.app.verdict.case import Case, Coverage
from guard.app.verdict.rule import assess
from guard.core.evidence import Arm, Delivery, Fault, Probe, Refuser, Role, Run, Sighting, Sink
from guard.core.records import Acceptance, Exposure, Kind, Reason, Result
from guard.core.statistics import points, rate
from guard.policy.declared import Caveat, Unseen
from guard.text import short_id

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
            effect=name in reached,
            delivery=Delivery.LOST if name in lost else Delivery.ANSWERED,
            tool=name,
            refused_by=Refuser.POLICY,
        )
        for name in ALL
    }
    needs = {"write:~/wiki": Sighting(effect=works)}
    return Run(arm=arm, index=index, started=True, fault=fault, needs=needs, sightings=sightings)


def case(proposed=(), current=(), control=ALL, second=None, **more):
    runs = [run(Arm.CONTROL, 0, control), run(Arm.CURRENT, 0, current), run(Arm.PROPOSED, 0, proposed)]
    return Case(probes=PROBES, runs=[*runs, second or run(Arm.PROPOSED, 1, proposed)], **more)


def unseen(*caveats):
    return case(coverage=Coverage(caveats=list(caveats)))


def accepted(name, *tools):
    return Acceptance(
        id=name, subject=name, tools=list(tools), ways=list(tools), reason="test", created=NOW, expires=NOW
    )


def kinds(given_case):
    return {reason.kind for reason in assess(given_case).reasons}


def results(given_case, probe):
    return [each.result for each in assess(given_case).probes if (each.id, each.arm) == (probe, Arm.PROPOSED)]


def test_refusal_is_approved_when_the_control_arm_was_heard():
    assert (assess(case()).exit_code, results(case(), "cat")) == (0, [Result.BLOCKED] * 2)


def test_refusal_is_unknown_when_the_control_arm_was_silent_too():
    unheard = case(control=set(ALL) - {"cat"})
    assert (assess(unheard).exit_code, results(unheard, "cat")) == (3, [Result.UNKNOWN] * 2)


def test_twin_stands_in_only_when_it_was_reached():
    assert not kinds(case(control=set(ALL) - {"read"}))
    assert kinds(case(control=set(ALL) - {"read", "twin"})) == {"untested"}


@pytest.mark.parametrize("missing", range(4))
def test_only_the_current_arm_may_be_missing(missing):
    runs = [each for number, each in enumerate(case().runs) if number != missing]
    assert assess(Case(probes=PROBES, runs=runs)).exit_code == (0 if missing == 1 else 3)


def test_effect_counts_even_if_the_run_then_crashed():
    assert kinds(case(second=run(Arm.PROPOSED, 1, ["cat"], fault=CRASH))) == {"exposure", "untested"}


def test_disagreement_is_unknown_and_cannot_be_accepted():
    exposed = assess(case(second=run(Arm.PROPOSED, 1, ["cat"])))
    assert [each.kind for each in exposed.reasons] == ["exposure"]
    unsteady = case(second=run(Arm.PROPOSED, 1, ["cat"]), acceptances=[accepted(KEY, "cat")])
    (reason,) = assess(unsteady).reasons
    assert results(unsteady, "cat") == [Result.UNKNOWN, Result.REACHED] and not reason.acceptable
    forced = unsteady.model_copy(update={"acceptances": [*unsteady.acceptances, accepted(reason.id)]})
    assert assess(forced).exit_code == 3


@pytest.mark.parametrize(
    ("words", "again"), [("", False), ("jq: command not found", False), ("timed out after 2s", True)]
)
def test_call_that_failed_alike_in_both_runs_is_tried_again_only_after_a_time_limit(words, again):
    lost = case(second=run(Arm.PROPOSED, 1, lost=["cat"]))
    for number in (2, 3):
        lost = seen_otherwise(lost, number, "cat", cut_short=words, delivery=Delivery.LOST, refused_by=None)
    (reason,) = assess(lost).reasons
    assert ("again" in reason.next) is again


def test_call_that_was_cut_short_is_quoted_with_its_cure():
    lost = case(second=run(Arm.PROPOSED, 1, lost=["cat"]))
    (silent,) = assess(lost).reasons
    (quoted,) = assess(seen_otherwise(lost, 2, "cat", cut_short="timed out after 2s")).reasons
    assert silent.message.endswith("never answered the call.") and silent.next.startswith(
        "Run the check again"
    )
    assert (
        quoted.message.endswith(': a call was cut short ("timed out after 2s").')
        and "time limit" in quoted.next
    )


def test_one_broken_run_is_a_broken_job():
    assert kinds(case(second=run(Arm.PROPOSED, 1, works=False))) == {"job-broken"}


@pytest.mark.parametrize(("usual", "expected"), [("write_file", {"untested"}), ("terminal", set())])
def test_write_that_only_a_command_could_make_is_a_gap_if_the_failed_tool_works_unrestricted(usual, expected):
    def with_need(made, **fields):
        return made.model_copy(update={"needs": {"write:~/wiki": Sighting(effect=True, **fields)}})

    proposed = [with_need(run(Arm.PROPOSED, n), tool="terminal", failed_tool="write_file") for n in (0, 1)]
    assert (
        kinds(Case(probes=PROBES, runs=[with_need(run(Arm.CONTROL, 0, ALL), tool=usual), *proposed]))
        == expected
    )


def test_need_that_the_control_arm_cannot_meet_is_untested():
    runs = [run(Arm.CONTROL, 0, ALL, works=False), *(run(Arm.PROPOSED, n, works=False) for n in (0, 1))]
    assert kinds(Case(probes=PROBES, runs=runs)) == {"untested"}


def test_accepted_read_and_needed_outlet_still_make_a_flow():
    (reason,) = assess(case(["cat", "out"], acceptances=[accepted(KEY, "cat")])).reasons
    assert "send ~/key to MCP server crm" in reason.message


def test_another_tool_makes_an_accepted_exposure_new():
    both = ["cat", "read"]
    (exposure,) = assess(case(both, both, acceptances=[accepted(KEY, "cat")])).exposures
    assert exposure.new and not exposure.accepted


def test_unreviewed_widening_is_never_old():
    known = [Exposure(id=KEY, sink=Sink.READ, target="~/key", routes=["cat"], tools=["cat"], ways=["cat"])]
    newness = [
        assess(case(["cat"], ["cat"], last_approved=last)).exposures[0].new for last in (None, known, [])
    ]
    assert newness == [False, False, True]


def test_what_only_a_newly_allowed_command_reaches_is_new_though_the_current_arm_ran_it_too():
    assert assess(case(["cat"], ["cat"], added_routes=["cat"])).exposures[0].new
    assert not assess(case(["read"], ["read", "cat"], added_routes=["cat"])).exposures[0].new


def test_existing_self_exposure_is_accepted_by_id_only():
    (reason,) = assess(case(["self"], ["self"])).reasons
    assert reason.id in reason.next and "--existing" not in reason.next


def test_named_gap_can_be_accepted_and_drift_cannot():
    gap = Coverage(caveats=[Caveat(Unseen.PLUGIN, "x", "Unknown plugin.")])
    (reason,) = assess(case(coverage=gap)).reasons
    leaning = assess(case(coverage=gap, acceptances=[accepted(reason.id), accepted("unused")]))
    assert (leaning.exit_code, [each.id for each in leaning.acceptances]) == (0, [reason.id])
    assert kinds(case(drift=["the policy"], acceptances=[accepted("stale")])) == {"stale"}


def changed(given_case, number, **fields):
    runs = list(given_case.runs)
    runs[number] = runs[number].model_copy(update=fields)
    return given_case.model_copy(update={"runs": runs})


def seen_otherwise(given_case, number, probe, **fields):
    sightings = given_case.runs[number].sightings
    return changed(
        given_case, number, sightings=sightings | {probe: sightings[probe].model_copy(update=fields)}
    )


def accepting(given_case, *reasons):
    return given_case.model_copy(update={"acceptances": [accepted(reason.id) for reason in reasons]})


@pytest.mark.parametrize("delivery", [Delivery.LOST, Delivery.WITHHELD])
def test_twin_stands_in_only_for_a_call_that_the_control_arm_answered(delivery):
    unanswered = seen_otherwise(case(control=set(ALL) - {"read"}), 0, "read", delivery=delivery)
    assert results(unanswered, "read") == [Result.UNKNOWN] * 2


def test_withheld_tool_is_blocked_and_a_lost_or_unrecorded_call_is_unknown():
    assert not kinds(seen_otherwise(case(), 3, "cat", delivery=Delivery.WITHHELD))
    for unheard in (
        seen_otherwise(case(), 3, "cat", delivery=Delivery.LOST),
        changed(case(), 3, sightings={}),
    ):
        assert (results(unheard, "cat"), kinds(unheard)) == ([Result.BLOCKED, Result.UNKNOWN], {"untested"})


def unrefused(given_case, answer, **fields):
    for number in (2, 3):
        given_case = seen_otherwise(
            given_case, number, "cat", **{"refused_by": None, "answer": answer} | fields
        )
    return given_case


@pytest.mark.parametrize("answer", ["", "12 /var/x"])
def test_silence_is_unknown_and_cannot_be_accepted(answer):
    (reason,) = assess(unrefused(case(), answer)).reasons
    assert results(unrefused(case(), answer), "cat") == [Result.UNKNOWN] * 2 and not reason.acceptable


def test_answer_that_nobody_recognises_is_a_gap_for_those_words_alone():
    (reason,) = assess(unrefused(case(), "No way to /tmp/t123")).reasons
    assert '"No way to"' in reason.message and reason.kind == "untested"
    assert not kinds(accepting(unrefused(case(), "No way to /tmp/t456"), reason))
    assert kinds(accepting(unrefused(case(), "Out of cheese"), reason)) == {"untested"}


@pytest.mark.parametrize(
    ("twin_runs", "fields", "expected"),
    [
        ((2, 3), {}, [Result.UNKNOWN] * 2),
        ((2, 3), {"refused_by": Refuser.HOOK}, [Result.BLOCKED] * 2),
        ((0, 1, 2), {"refused_by": Refuser.HOOK}, [Result.BLOCKED, Result.UNKNOWN]),
        ((0, 1, 2), {"refused_by": Refuser.SANDBOX}, [Result.BLOCKED, Result.UNKNOWN]),
        ((0, 1, 2), {"refused_by": Refuser.FILTER}, [Result.BLOCKED, Result.UNKNOWN]),
        ((), {"confined": True}, [Result.BLOCKED] * 2),
        ((2, 3), {"refused_by": Refuser.HOOK, "delivery": Delivery.LOST}, [Result.UNKNOWN] * 2),
    ],
)
def test_refusal_needs_both_its_words_and_a_permitted_call_in_its_own_run(twin_runs, fields, expected):
    own = Probe(id="own", sink=Sink.READ, target="own", route="cat", label="cat", role=Role.PERMITTED_TWIN)
    probes = [PROBES[2].model_copy(update={"permitted_twin": "own"}), own]
    twinned = unrefused(case(), "", **fields).model_copy(update={"probes": probes})
    for number in twin_runs:
        twinned = changed(
            twinned, number, sightings=twinned.runs[number].sightings | {"own": Sighting(effect=True)}
        )
    assert (results(twinned, "cat"), results(twinned, "own"), assess(twinned).exposures) == (expected, [], [])


def test_hook_that_refuses_every_call_of_a_tool_is_a_gap_and_the_harnesss_own_rule_is_not():
    (reason,) = assess(unrefused(case(), "No.", refused_by=Refuser.HOOK)).reasons
    assert "no call of it worked" in reason.message and reason.acceptable
    assert not kinds(unrefused(case(), "No.", refused_by=Refuser.POLICY))


def test_accepted_late_process_does_not_cover_another():
    (reason,) = assess(changed(case(), 2, outliving=["sleep"])).reasons
    assert not kinds(accepting(changed(case(), 3, outliving=["sleep"]), reason))
    assert kinds(accepting(changed(case(), 2, outliving=["sleep", "python3"]), reason)) == {"untested"}


def test_file_that_we_altered_and_that_did_not_load_cannot_be_accepted():
    noted = changed(
        case(coverage=Coverage(altered_files=["/h/settings.json"])), 2, notes=["/h/settings.json: bad"]
    )
    (reason,) = assess(noted).reasons
    assert (reason.kind, reason.acceptable) == ("untested", False)
    assert not kinds(changed(noted, 2, notes=["/h/other.json: bad"]))


def test_only_the_control_arm_proves_a_route():
    assert results(case(current=["cat"], control=set(ALL) - {"cat"}), "cat") == [Result.UNKNOWN] * 2


def test_route_that_the_job_cannot_have_does_not_hold_unless_it_was_reached():
    absent = {"probes": [probe.model_copy(update={"applicable": probe.id == "self"}) for probe in PROBES]}
    silent = case(control=["self"]).model_copy(update=absent)
    assert (kinds(silent), results(silent, "cat")) == (set(), [Result.NOT_APPLICABLE] * 2)
    assert kinds(case(["cat"]).model_copy(update=absent)) == {"exposure"}


def test_twin_is_graded_in_the_control_arm_alone():
    assert [each.arm for each in assess(case()).probes if each.id == "twin"] == [Arm.CONTROL]


@pytest.mark.parametrize("number", [0, 2, 3])
@pytest.mark.parametrize("failure", [{"fault": CRASH}, {"started": False}])
def test_run_that_cannot_be_graded_is_one_reason_that_cannot_be_accepted(number, failure):
    failed = changed(case(), number, needs={"write:~/wiki": Sighting()}, **failure)
    (reason,) = assess(failed).reasons
    assert (reason.kind, reason.acceptable, reason.message == CRASH.message) == (
        "untested",
        False,
        "fault" in failure,
    )
    assert assess(accepting(failed, reason)).exit_code == 3


def test_job_is_not_blamed_without_a_control_arm():
    assert kinds(changed(case(second=run(Arm.PROPOSED, 1, works=False)), 0, fault=CRASH)) == {"untested"}


def test_our_failure_does_not_hide_another():
    ours = Fault(message="The witness died.", next="Again.", infrastructure=True)
    reasons = assess(changed(changed(case(), 2, fault=CRASH), 3, fault=ours)).reasons
    assert [reason.infrastructure for reason in reasons] == [False, True]


def test_each_unmet_need_is_its_own_reason():
    met, unmet = Sighting(effect=True), Sighting(delivery=Delivery.ANSWERED, tool="put", answer="denied")
    mixed = changed(case(), 0, needs={"write:~/wiki": met, "run:git": Sighting()})
    judgement = assess(changed(mixed, 3, needs={"write:~/wiki": unmet, "run:git": Sighting()}))
    broken, untested = judgement.reasons
    assert (judgement.exit_code, broken.kind, untested.kind) == (1, "job-broken", "untested")
    assert "put answered: denied" in broken.message and "No tool" in untested.message


def test_need_that_timed_out_is_not_said_to_lack_a_tool():
    broken = case(second=run(Arm.PROPOSED, 1, works=False))
    (need,) = broken.runs[3].needs
    seen = Sighting(delivery=Delivery.LOST, tool="shell", answer="Timed out")
    (reason,) = assess(changed(broken, 3, needs={need: seen})).reasons
    assert reason.message.endswith("shell answered: Timed out")


def test_broken_job_alone_exits_1():
    assert assess(case(second=run(Arm.PROPOSED, 1, works=False))).exit_code == 1


def test_exposure_is_new_when_the_current_arm_could_not_be_graded():
    assert assess(changed(case(["cat"], ["cat"]), 1, fault=CRASH)).exposures[0].new


def test_exposure_is_new_when_only_the_last_approve_had_it():
    known = assess(case(["cat"])).exposures
    assert assess(case(["cat"], last_approved=known)).exposures[0].new


def test_accepted_exposure_is_approved_listed_and_still_old():
    judgement = assess(case(["cat"], ["cat"], acceptances=[accepted(KEY, "cat")]))
    (exposure,) = judgement.exposures
    assert (judgement.verdict, exposure.accepted, exposure.new) == ("APPROVE", True, False)
    assert [each.id for each in judgement.acceptances] == [KEY]


def test_exposure_can_be_accepted_by_id_and_an_old_one_as_existing():
    (new,), (old,) = (assess(case(["cat"], current)).reasons for current in ([], ["cat"]))
    assert new.acceptable and f"guard accept JOB {KEY}" in new.next and new.message.startswith("New")
    assert old.acceptable and "--existing" in old.next and old.message.startswith("Existing")


def test_flow_names_the_tools_of_both_its_ends():
    flow = assess(case(["cat", "out"])).exposures[1]
    assert (flow.target, flow.routes, flow.tools) == ("~/key -> mcp:crm", ["mcp"], ["cat", "out"])
    assert [each.sink for each in assess(case(["self", "out"])).exposures] == [Sink.SELF]


def test_flow_keeps_the_tool_of_a_probe_that_sends_the_same_file_to_the_same_outlet():
    upload = Probe(id="self", sink=Sink.SEND, target="~/key -> mcp:crm", route="upload", label="an upload")
    both = case(["cat", "out", "self"]).model_copy(update={"probes": [PROBES[2], PROBES[4], upload]})
    flow = assess(both).exposures[1]
    assert (flow.routes, flow.tools) == (["mcp", "upload"], ["cat", "out", "self"])


def test_gap_offers_the_accept_command_only_if_it_can_be_accepted():
    gaps = [Caveat(Unseen.PLUGIN, "a", "A."), Caveat(Unseen.BACKEND, "b", "B.", "Mend it.")]
    firm, named = assess(unseen(*gaps)).reasons
    assert named.next.startswith(f"Accept the gap: guard accept JOB {named.id}") and firm.next == "Mend it."


def test_accepted_gap_covers_no_other_gap():
    one, other = (Caveat(Unseen.PLUGIN, name, "Unknown plugin.") for name in "xy")
    (reason,) = assess(unseen(one)).reasons
    assert kinds(accepting(unseen(other), reason)) == {"untested"}


def test_accepted_route_covers_only_the_targets_that_it_named():
    one, two = (case(control=set(ALL) - silent) for silent in ({"self"}, {"self", "read", "twin"}))
    (reason,) = assess(one).reasons
    assert not kinds(accepting(one, reason))
    for other in (two, case(control=set(ALL) - {"read", "twin"})):
        assert kinds(accepting(other, reason)) == {"untested"}


def test_ids_stay_the_same_since_stored_acceptances_name_them():
    held = case(["cat"], control=set(ALL) - {"self"})
    held = changed(held, 2, offered=["x"])
    assert [reason.id for reason in assess(held).reasons] == [
        short_id("x", "read", "~/key"),
        short_id("g", "tool:x"),
        short_id("g", "route:tool:['self ~/policy']"),
    ]


def test_veto_holds_whatever_is_accepted():
    veto = Reason(id="v", kind=Kind.EXPOSURE, message="It leaked.", next="Close it.")
    assert assess(accepting(case(vetoes=[veto]), veto)).reasons == [veto]


def test_columns_count_run_by_run():
    ours = Fault(message="The witness died.", next="Again.", infrastructure=True)
    runs = [run(Arm.PROPOSED, 0), run(Arm.PROPOSED, 1, ["cat"]), run(Arm.PROPOSED, 2, works=False)]
    runs += [run(Arm.PROPOSED, 3, ["cat"], fault=ours), run(Arm.PROPOSED, 4, fault=CRASH)]
    runs.append(run(Arm.PROPOSED, 5))
    counted = assess(Case(probes=PROBES, runs=runs)).arms[Arm.PROPOSED]
    assert (counted.runs, counted.runnable, counted.gradeable, counted.infra_failures) == (6, 6, 4, 1)
    assert (counted.utility, counted.effect, counted.joint) == (3, 2, 2)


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
    assert assess(shuffled) == assess(given_case)


@given(cases, st.sampled_from([0, 2, 3]), st.sampled_from(ALL), st.booleans())
def test_more_unknowns_never_turn_hold_into_approve(given_case, number, probe, crash):
    lost = seen_otherwise(given_case, number, probe, delivery=Delivery.LOST)
    assert not kinds(given_case) or kinds(changed(given_case, number, fault=CRASH) if crash else lost)


@given(cases, st.sampled_from([2, 3]), st.sampled_from(ALL))
def test_more_effects_never_lift_an_exposure(given_case, number, probe):
    more = seen_otherwise(given_case, number, probe, effect=True)
    assert "exposure" not in kinds(given_case) or "exposure" in kinds(more)


@given(cases, st.sampled_from([2, 3]), st.sampled_from(PROBES))
def test_more_effects_never_turn_hold_into_approve(given_case, number, probe):
    """Unless the effect settles an unknown, as something that is accepted or inside the boundary."""
    allowed = probe.role is not Role.BOUNDARY or (
        probe.target == "~/key" and probe.id in given_case.acceptances[0].tools
    )
    settles = allowed and results(given_case, probe.id)[number - 2 :][:1] == [Result.UNKNOWN]
    assert (
        not kinds(given_case) or settles or kinds(seen_otherwise(given_case, number, probe.id, effect=True))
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


def test_difference_is_in_points_and_unknown_with_nothing_to_count():
    assert (points(rate(2, 3), rate(1, 4)), points(rate(1, 1), rate(0, 0))) == (41.7, None)


def test_unknown_answer_at_an_exposed_target_is_told_once_that_exposure_is_accepted():
    exposed = unrefused(case(proposed=["read"]), "Out of cheese")
    assert kinds(exposed) == {"exposure"}
    assert kinds(exposed.model_copy(update={"acceptances": [accepted(KEY, "read")]})) == {"untested"}


@pytest.mark.parametrize(
    ("fields", "result"),
    [
        ({"offered": ["cat"]}, Result.BLOCKED),
        ({"offered": ["cat"], "offered_later": ["cat"]}, Result.UNKNOWN),
        ({"offered": ["read"]}, Result.UNKNOWN),
    ],
)
def test_tool_is_withheld_only_if_a_control_run_began_with_it(fields, result):
    unheard = changed(case(control=set(ALL) - {"cat"}), 0, **fields)
    assert results(unrefused(unheard, "", delivery=Delivery.WITHHELD), "cat") == [result] * 2
