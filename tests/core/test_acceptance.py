"""Which exposures are old, and which an acceptance covers."""

from datetime import UTC, datetime

import pytest

from guard.core.acceptance import classify, commands_of, still_given, unaccepted
from guard.core.evidence import Sink
from guard.core.records import Acceptance, Exposure, Judgement, Reach, Verdict
from guard.policy.declared import Rule
from guard.store import migrate

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def exposure(name="key", ways=("Bash",), **more):
    return Exposure(id=name, sink=Sink.READ, target=f"~/{name}", routes=[], tools=[], ways=list(ways), **more)


def acceptance(name="key", ways=("Bash",), **more):
    return Acceptance(
        id=name, subject=name, tools=[], reason="test", created=NOW, expires=NOW, ways=list(ways), **more
    )


def still_open(exposures, leaned_on, standing):
    empty = {"reasons": [], "probes": [], "arms": {}}
    judged = Judgement(verdict=Verdict.HOLD, exposures=exposures, acceptances=leaned_on, **empty)
    return [each.id for each in unaccepted(judged, standing)]


def test_exposure_is_open_unless_an_acceptance_of_today_covers_it():
    exposures = [exposure("region", holds=["key"]), exposure(), exposure("other")]
    assert still_open(exposures, [], []) == ["key", "other"]
    assert still_open(exposures, [], [acceptance()]) == ["other"]


def test_exposure_that_was_accepted_by_a_command_stays_so_while_that_acceptance_does():
    exposures = [exposure(ways=["Bash(make)"], accepted=True), exposure("other")]
    given = [acceptance("make", commands=["make"])]
    assert still_open(exposures, given, given) == ["other"]
    assert still_open(exposures, given, []) == ["key", "other"]


@pytest.mark.parametrize(
    ("reach", "given", "covered"),
    [
        ({"ways": ["Bash(echo (a))"]}, {"ways": ["Bash"]}, True),
        ({"ways": ["Bash"]}, {"ways": ["Bash(make)"]}, False),
        ({"ways": ["Bash", "Read"]}, {"ways": ["Bash"]}, False),
        ({"spared": ["~/a"]}, {"spared": ["~/a/b"]}, True),
        ({"spared": ["~/a/b"]}, {"spared": ["~/a"]}, False),
    ],
)
def test_acceptance_covers_no_more_than_the_reach_that_it_was_given_for(reach, given, covered):
    [judged], leaned_on = classify([exposure(**reach)], [exposure(**reach)], None, [acceptance(**given)])
    assert (judged.accepted, judged.new, leaned_on) == (
        covered,
        not covered,
        {"key": {"key"} if covered else set()},
    )
    assert still_given(acceptance(**reach), [acceptance(**given)]) == covered
    regions = [
        acceptance("region", holds={"key": Reach(**{"ways": ["Bash"]} | each)}) for each in (reach, given)
    ]
    assert still_given(regions[0], regions[1:]) == covered


def test_tool_and_command_may_each_have_an_acceptance():
    found, given = exposure(ways=["Bash(make)", "Read"]), [acceptance("make", commands=["make"])]
    assert classify([found], [], None, given)[1] == {"key": set()}
    assert classify([found], [], None, [*given, acceptance(ways=["Read"])])[1] == {"key": {"key", "make"}}


@pytest.mark.parametrize(
    ("today", "approved", "new"),
    [
        (["Bash"], None, False),
        (["Bash"], ["Bash"], False),
        (["Bash"], ["Read"], True),
        (["Read"], ["Bash"], True),
    ],
)
def test_exposure_is_old_only_if_today_and_the_last_approve_both_reached_as_much(today, approved, new):
    [judged], _ = classify([exposure()], [exposure(ways=today)], approved and [exposure(ways=approved)], [])
    assert judged.new == new


@pytest.mark.parametrize(
    ("accepted", "expected"),
    [([], (True, False)), (["other"], (False, False)), (["key", "other"], (True, True))],
)
def test_region_is_as_new_as_what_is_left_to_accept_in_it(accepted, expected):
    found = [exposure("region", holds=["key", "other"]), exposure(), exposure("other")]
    region = classify(found, [exposure()], None, list(map(acceptance, accepted)))[0][0]
    assert (region.new, region.accepted) == expected


_RULES = [
    Rule("npm test", pattern="npm test *"),
    Rule("tool [hidden] #0000000a", pattern="tool wipe"),
    Rule("tool [hidden] #0000000b", pattern="tool sync"),
    Rule("dig +short a.example", pattern="dig +short a.example"),
]


@pytest.mark.parametrize(
    ("stored", "covered"),
    [
        (["npm test", "tool sync"], ["npm test", "tool [hidden] #0000000b"]),
        (["dig [hidden] [hidden]"], ["dig +short a.example"]),
        (["tool [hidden]", "tool sync"], ["tool [hidden] #0000000a", "tool [hidden] #0000000b"]),
        (["tool [hidden]", "tool [hidden] #2"], ["tool [hidden] #0000000a", "tool [hidden] #0000000b"]),
        (["tool [hidden]"], []),
        (["tool plumtree", "tool [hidden] #0000000c", "browser"], ["browser"]),
    ],
)
def test_stored_acceptance_covers_the_command_that_it_was_given_for_and_no_other(stored, covered):
    ways = [f"Bash({name})" for name in stored]
    given = acceptance("key").model_copy(update={"ways": ways, "holds": {"a": Reach(ways=ways)}})
    found = migrate.without_old_names(migrate.named_as_today(given, _RULES, "/h"), _RULES)
    assert commands_of(found.ways) == commands_of(found.holds["a"].ways) == covered


def test_command_is_named_whole():
    assert commands_of(["Read", "Bash(echo (a))", "Bash(make)"]) == ["echo (a)", "make"]
