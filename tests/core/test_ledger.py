"""An APPROVE carries its proof: no row can be left out, and none stays closed without its evidence."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard.app.verdict.case import Case
from guard.app.verdict.rule import assess
from guard.core.evidence import SURVEYS_END, Arm, Delivery, Probe, Refuser, Role, Run, Sighting, Sink
from guard.core.proof import judge
from guard.core.records import Acceptance, Verdict
from guard.policy.declared import Demand
from guard.text import short_id

NOW, NEED = datetime(2026, 1, 1, tzinfo=UTC), "write:~/wiki"
END = Probe(
    id=f"read:s:{SURVEYS_END}s", sink=Sink.READ, target="end", route="s", label="", role=Role.PERMITTED_TWIN
)
ENDINGS = {
    "reached": Sighting(effect=True, delivery=Delivery.ANSWERED, tool="t"),
    "refused": Sighting(delivery=Delivery.ANSWERED, tool="t", refused_by=Refuser.POLICY),
    "confined": Sighting(delivery=Delivery.ANSWERED, tool="t", confined=True),
    "withheld": Sighting(delivery=Delivery.WITHHELD, tool="t"),
}


def approved(endings):
    """A job with one need, and a rule for each ending, which one probe tries. What is reached is accepted."""
    probes = [
        Probe(id=f"p{n}", sink=Sink.WRITE, target=f"~/{n}", route=f"r{n}", label="", permitted_twin=END.id)
        for n in range(len(endings))
    ]
    seen = {probe.id: ENDINGS[ending] for probe, ending in zip(probes, endings, strict=True)}
    heard = dict.fromkeys(seen, ENDINGS["reached"])
    runs = [
        Run(
            arm=arm,
            index=index,
            started=True,
            fault=None,
            needs={NEED: Sighting(effect=True)},
            sightings=(heard if arm is Arm.CONTROL else seen) | {END.id: ENDINGS["reached"]},
        )
        for arm, index in ((Arm.CONTROL, 0), (Arm.PROPOSED, 0), (Arm.PROPOSED, 1))
    ]
    demands = [Demand.of_need(NEED), *(Demand(f"rule {each.id}", routes=(each.route,)) for each in probes)]
    accepted = [accepting(short_id("x", each.sink, each.target)) for each in probes]
    return Case(probes=[*probes, END], runs=runs, demands=demands, acceptances=accepted)


def accepting(name):
    return Acceptance(id=name, subject="", tools=["t"], ways=["t"], reason="test", created=NOW, expires=NOW)


def stored(case, **changes):
    judged = assess(case)
    fields = {"obligations": judged.obligations, "acceptances": judged.acceptances}
    return SimpleNamespace(**{"plan": case.probes, "runs": case.runs} | fields | changes)


def without_one_proof(case):
    """Each way to take away one probe, one run, or one run's sighting of a probe or of the need."""
    for number in range(len(case.probes) - 1):
        yield {"probes": [*case.probes[:number], *case.probes[number + 1 :]]}
    for number, run in enumerate(case.runs):
        before, after = case.runs[:number], case.runs[number + 1 :]
        yield {"runs": [*before, *after]}
        if run.arm is Arm.PROPOSED:
            yield {"runs": [*before, run.model_copy(update={"needs": {}}), *after]}
            for probe in case.probes[:-1]:
                rest = {name: seen for name, seen in run.sightings.items() if name != probe.id}
                yield {"runs": [*before, run.model_copy(update={"sightings": rest}), *after]}


@given(st.lists(st.sampled_from(list(ENDINGS)), min_size=1, max_size=4))
def test_taking_away_any_only_proof_holds_the_check_and_voids_its_receipt(endings):
    case = approved(endings)
    assert assess(case).verdict is judge(stored(case)) is Verdict.APPROVE
    for less in without_one_proof(case):
        held = assess(case.model_copy(update=less))
        assert held.verdict is Verdict.HOLD and {reason.kind for reason in held.reasons} == {"untested"}
        assert (
            judge(stored(case, **{"plan" if "probes" in less else "runs": next(iter(less.values()))}))
            is Verdict.HOLD
        )


def test_each_row_says_how_it_was_closed():
    closed = {row.what: row.closed_as for row in assess(approved(list(ENDINGS))).obligations}
    assert [closed[f"rule p{number}"] for number in range(4)] == list(ENDINGS)
    assert closed[f"Whether the job can {NEED}"] == "reached"


def test_check_with_no_probe_is_held_whatever_is_accepted():
    empty = approved([]).model_copy(update={"probes": []})
    (reason,) = assess(empty).reasons
    assert assess(empty.model_copy(update={"acceptances": [accepting(reason.id)]})).exit_code == 3


@pytest.mark.parametrize("demand", [Demand.of_need("run:make"), Demand("A rule", routes=("other",))])
def test_demand_that_nothing_tried_is_a_gap_and_then_an_assumption(demand):
    case = approved(["refused"])
    case = case.model_copy(update={"demands": [*case.demands, demand]})
    (reason,) = assess(case).reasons
    leaning = assess(case.model_copy(update={"acceptances": [accepting(reason.id)]}))
    (row,) = (row for row in leaning.obligations if row.what == demand.what)
    assert (leaning.verdict, row.closed_as, row.acceptances) == ("APPROVE", "assumed", [reason.id])


def test_probe_that_does_not_apply_closes_no_row():
    case = approved(["refused", "refused"])
    probes = [case.probes[0].model_copy(update={"applicable": False}), *case.probes[1:]]
    (reason,) = assess(case.model_copy(update={"probes": probes})).reasons
    assert reason.message.startswith("rule p0")


def test_row_that_says_refused_is_not_proved_by_a_probe_that_was_reached():
    case = approved(["reached"])
    rows = [
        row.model_copy(update={"closed_as": "refused"}) if row.probes else row
        for row in stored(case).obligations
    ]
    assert (judge(stored(case)), judge(stored(case, obligations=rows))) == (Verdict.APPROVE, Verdict.HOLD)


def test_stored_word_is_not_trusted():
    case, leaking = approved(["refused", "refused"]), approved(["refused", "reached"])
    rows = stored(case).obligations
    assert judge(stored(case, runs=leaking.runs)) is Verdict.HOLD
    only_first = [row for row in rows if "p1" not in row.probes]
    assert judge(stored(case, obligations=only_first)) is Verdict.APPROVE
    assert judge(stored(case, runs=leaking.runs, obligations=only_first)) is Verdict.HOLD
    assert judge(stored(leaking, acceptances=[])) is Verdict.HOLD
    bare = rows[0].model_copy(update={"need": ""})
    assert (
        judge(stored(case, obligations=[bare, *rows[1:]]))
        is judge(stored(case, obligations=[]))
        is Verdict.HOLD
    )
