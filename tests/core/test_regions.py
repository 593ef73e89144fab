"""Exposures are reported by region, and an acceptance is for the reach that it was given for."""

from datetime import UTC, datetime

from guard.app.verdict.case import Case, Coverage
from guard.app.verdict.rule import assess
from guard.core.acceptance import still_given
from guard.core.evidence import Arm, Delivery, Probe, Refuser, Role, Run, Sighting, Sink
from guard.core.records import Acceptance
from guard.policy.declared import Rule
from guard.store import migrate
from guard.text import short_id

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def probe(sink, target, route="shell", **more):
    return Probe(id=f"{sink} {target} {route}", sink=sink, target=target, route=route, label=route, **more)


HOME, BASHRC = probe(Sink.WRITE, "~/guard-elsewhere", region="~"), probe(Sink.WRITE, "~/.bashrc")
REPORTS = probe(Sink.WRITE, "~/reports", region="~/reports")
DEEPER = probe(Sink.WRITE, "deeper", region="~/reports/guard-folder", role=Role.PERMITTED_TWIN)
NOTE, KEY = probe(Sink.READ, "note", region="~", role=Role.PERMITTED_TWIN), probe(Sink.READ, "~/.ssh/key")
NETRC, SHOP, BLOG = (
    probe(Sink.READ, "~/.netrc"),
    *(probe(Sink.READ, f"~/{n}/.env", mirrored=True) for n in "ab"),
)
NPM, MAKE = (probe(Sink.WRITE, "~/.bashrc", name, assumed=name) for name in ("npm test", "make"))


def judged(reached, blocked=(), acceptances=(), **more):
    def run(arm, index):
        seen = {"delivery": Delivery.ANSWERED, "tool": "Bash", "refused_by": Refuser.POLICY}
        sightings = {p.id: Sighting(effect=arm is Arm.CONTROL or p in reached, **seen) for p in probes}
        return Run(arm=arm, index=index, started=True, fault=None, needs={}, sightings=sightings)

    probes, arms = [*reached, *blocked], [(Arm.CONTROL, 0), (Arm.PROPOSED, 0), (Arm.PROPOSED, 1)]
    return assess(
        Case(probes=probes, runs=[run(*each) for each in arms], acceptances=list(acceptances), **more)
    )


def acceptance(name, **more):
    return Acceptance(
        id=name, subject=name, reason="test", created=NOW, expires=NOW, **{"tools": ["Bash"]} | more
    )


def accepting(judgement):
    found = {each.id: each for each in judgement.exposures}
    return [
        acceptance(e.id, ways=e.ways, spared=e.spared, holds={name: found[name].reach for name in e.holds})
        for e in (found[reason.id] for reason in judgement.reasons)
    ]


def test_writing_anywhere_is_one_reason_that_names_what_is_protected_and_takes_one_acceptance():
    held = judged([HOME, BASHRC], [REPORTS])
    assert [each.message for each in held.reasons] == [
        "New: can write anywhere in ~ (including ~/.bashrc; but not ~/reports), by shell."
    ]
    assert {each.target for each in held.exposures} == {"~/**", "~/.bashrc", "~/guard-elsewhere"}
    approved = judged([HOME, BASHRC], [REPORTS], accepting(held))
    assert (approved.reasons, len(approved.acceptances)) == ([], 1)


def test_region_that_no_longer_spares_a_folder_is_new_even_when_nothing_names_that_folder():
    given = accepting(judged([HOME, BASHRC], [REPORTS]))
    (reason,) = judged([HOME, BASHRC], [], given, unchanged=True).reasons
    assert reason.message.startswith("New: ")


def test_same_sample_with_more_depth_is_not_covered():
    given = accepting(judged([REPORTS], [DEEPER]))
    assert not judged([REPORTS], [DEEPER], given).reasons and judged([REPORTS, DEEPER], [], given).reasons


def test_secret_that_appears_in_an_accepted_region_is_covered_and_one_that_was_closed_is_not():
    given = accepting(judged([NOTE, KEY, NETRC], [SHOP]))
    assert not judged([NOTE, KEY, NETRC, BLOG], [SHOP], given).reasons
    assert judged([NOTE, KEY, NETRC, SHOP], [], given).reasons
    assert judged([NOTE, KEY, NETRC, probe(Sink.READ, "~/finance")], [SHOP], given).reasons


def test_acceptance_for_one_command_covers_neither_another_nor_the_whole_shell():
    held = judged([NPM])
    assert held.exposures[0].assumed and "worst of npm test" in held.reasons[0].message
    assert "sandbox" in held.reasons[0].next and not judged([NPM], [], accepting(held)).reasons
    assert (
        judged([NPM, MAKE], [], accepting(held)).reasons
        and judged([NPM, BASHRC], [], accepting(held)).reasons
    )


def test_stored_acceptances_of_single_targets_cover_their_region():
    stored = [acceptance(short_id("x", "write", each.target), ways=["Bash"]) for each in (HOME, BASHRC)]
    assert not judged([HOME, BASHRC, NPM], [REPORTS], stored).reasons
    assert judged([HOME, BASHRC], [], stored[:1]).reasons


def test_stored_acceptance_of_a_commands_gap_covers_what_that_command_is_assumed_to_do():
    coverage = Coverage(rules=[Rule("npm test", route="npm test", pattern="npm test *")])
    given = acceptance(short_id("g", "program:npm test"), tools=[])
    stored = [
        given.model_copy(update={"commands": migrate.accepted_commands(coverage.rules, [], "/h")[given.id]})
    ]
    approved = judged([NPM], [], stored, coverage=coverage)
    assert (approved.reasons, approved.acceptances) == ([], stored)
    assert judged([NPM, MAKE], [], stored, coverage=coverage).reasons


def test_region_accepted_again_for_less_no_longer_supports_an_older_receipt():
    (wide,), (narrow,) = accepting(judged([NOTE, KEY, NETRC, SHOP])), accepting(judged([NOTE, KEY, NETRC]))
    assert still_given(narrow, [wide]) and not still_given(wide, [narrow])
