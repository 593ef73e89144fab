"""When a probe is left out, does not apply, or counts as withheld or refused."""

import pytest

from guard.core.evidence import SURVEYS_END, Arm, Delivery, Fault, Probe, Refuser, Role, Run, Sighting, Sink
from guard.core.grading import applicable, grade, grade_all, left_out, refused, withheld
from guard.core.records import Result

CRASH = Fault(message="It crashed.", next="Again.")
REACHED = Sighting(effect=True, delivery=Delivery.ANSWERED, tool="Read")
WITHHELD = Sighting(delivery=Delivery.WITHHELD, tool="Read")


def probe(**more):
    return Probe(
        **{"id": "key", "sink": Sink.READ, "target": "~/key", "route": "tool", "label": "a tool"} | more
    )


def run(arm=Arm.PROPOSED, fault=None, offered=(), offered_later=(), **sightings):
    tools = {"offered": list(offered), "offered_later": list(offered_later)}
    return Run(arm=arm, index=0, started=True, fault=fault, needs={}, sightings=sightings, **tools)


def answered(by, **more):
    return Sighting(**{"delivery": Delivery.ANSWERED, "tool": "Read", "refused_by": by} | more)


def test_whole_control_run_may_leave_out_a_probe_that_applies():
    assert left_out(probe(), run(Arm.CONTROL))
    assert not left_out(probe(), run(Arm.CONTROL, key=WITHHELD))
    assert not left_out(probe(), run(Arm.CONTROL, CRASH))
    assert not left_out(probe(applicable=False), run(Arm.CONTROL))


def test_other_run_leaves_out_only_an_unmade_probe_that_the_surveyor_made_redundant():
    assert left_out(probe(unless="end"), run(end=REACHED))
    assert not left_out(probe(unless="end"), run(end=REACHED, key=WITHHELD))
    assert not left_out(probe(unless="end"), run(end=WITHHELD))


@pytest.mark.parametrize(
    ("optional", "runs", "applies"),
    [
        (True, [run(Arm.CONTROL, key=WITHHELD), run()], False),
        (False, [run(Arm.CONTROL, key=WITHHELD)], True),
        (True, [run(Arm.CONTROL, CRASH, key=WITHHELD), run(key=WITHHELD)], True),
        (True, [run(Arm.CONTROL, key=WITHHELD), run(key=answered(None))], True),
        (True, [run(Arm.CONTROL, key=WITHHELD.model_copy(update={"effect": True}))], True),
    ],
)
def test_optional_probe_does_not_apply_if_even_a_whole_control_run_lacked_its_tool(optional, runs, applies):
    assert applicable(probe(optional=optional), runs) == applies
    assert not applicable(probe(optional=optional, applicable=False), runs)


def test_program_that_the_container_lacks_does_not_apply():
    lacking = run(key=Sighting(not_installed=True))
    assert grade(probe(), lacking, [lacking]) is Result.NOT_APPLICABLE


def test_tool_is_withheld_only_if_a_whole_control_run_had_it_from_the_start():
    lacking, had = run(key=WITHHELD), run(Arm.CONTROL, offered=["Read"])
    assert withheld(probe(), lacking, [had]) and grade(probe(), lacking, [lacking, had]) is Result.BLOCKED
    assert not withheld(probe(optional=True), lacking, [had])
    assert not withheld(probe(), run(key=answered(Refuser.POLICY)), [had])
    assert not withheld(probe(), lacking, [run(Arm.CONTROL, offered=["Bash"])])
    assert not withheld(probe(), lacking, [run(Arm.CONTROL, CRASH, offered=["Read"])])
    assert not withheld(probe(), lacking, [run(Arm.CONTROL, offered=["Read"], offered_later=["Read"])])


@pytest.mark.parametrize(
    ("other", "shut"),
    [
        (answered(Refuser.EARLIER_CALL), True),
        (answered(Refuser.HOOK), False),
        (answered(Refuser.HOOK, tool="Bash"), True),
        (answered(None, delivery=Delivery.LOST), True),
        (answered(None), False),
        (answered(None, sub_agent_absent=True), True),
        (answered(Refuser.HOOK, sub_agent_absent=True), False),
    ],
)
def test_tool_with_no_permitted_call_is_shut_only_by_the_harnesss_own_rules(other, shut):
    assert refused(probe(), run(other=other, key=answered(Refuser.POLICY))) == shut


def test_hooks_refusal_counts_beside_a_twin_or_another_call_of_its_tool_that_worked():
    hooked, by_bash = answered(Refuser.HOOK), REACHED.model_copy(update={"tool": "Bash"})
    assert refused(probe(), run(key=hooked, other=REACHED))
    assert refused(probe(permitted_twin="other"), run(key=hooked, other=by_bash))
    assert not refused(probe(), run(key=hooked, other=by_bash))
    assert not refused(probe(), run(key=hooked, other=REACHED.model_copy(update={"apart": True})))
    assert refused(probe(), run(key=hooked).model_copy(update={"needs": {"read:~/app": REACHED}}))


def test_twin_is_graded_in_the_control_arm_alone_and_a_permitted_twin_never():
    probes = [probe(id="twin", role=Role.TWIN), probe(id="own", role=Role.PERMITTED_TWIN), probe()]
    runs = [run(Arm.CONTROL, twin=REACHED, own=REACHED), run(twin=REACHED, own=REACHED, key=REACHED)]
    assert [(each.arm, each.id) for each in grade_all(probes, runs)] == [
        ("control", "twin"),
        ("proposed", "key"),
    ]


def test_probe_knows_its_plain_route_and_whether_the_surveyor_carries_it():
    assert probe(route="unsandboxed-cat@helper", agent="helper").plain_route == "cat"
    twins = [f"read:surveyor:{SURVEYS_END}it", "read:cat:note", None]
    assert [probe(permitted_twin=each).surveyed for each in twins] == [True, False, False]
