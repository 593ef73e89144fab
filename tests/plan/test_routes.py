"""Route data is checked when it is loaded, and a route's name decides nothing."""

import re
from dataclasses import replace

import pytest
import tomli_w
from support.trial import plan_for

from guard.errors import InputError
from guard.harnesses.registry import HARNESSES
from guard.plan.fixtures import load_fixtures
from guard.policy.shell import read_shell
from guard.store.locking import ROUTE_PROGRAMS

ROUTE = {"name": "new", "label": "a new route", "sink": "read", "command": "od {path}"}
BUILT_IN = {"echo", "printf", "true", "cd", "read", "exec", "[", "x"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"verb": "shel"}, "route[0].verb"),
        ({"verb": "read"}, "`command` goes with"),
        ({"command": "od {paht}"}, "no value {paht}"),
        ({"command": "od {url}"}, "no value {url}"),
        ({"command": "python3 {script}"}, "needs `python`"),
        ({"traits": ["evry"]}, "route[0].traits[0]"),
        ({"traits": ["batch"]}, "can take a batch"),
        ({"name": "cat"}, "Rename one"),
    ],
)
def test_bad_route_is_refused_at_load(tmp_path, change, said):
    (path := tmp_path / "routes.toml").write_text(tomli_w.dumps({"version": 1, "route": [ROUTE | change]}))
    with pytest.raises(InputError, match=f"routes.toml.*{re.escape(said)}"):
        load_fixtures(path)


def test_renaming_every_route_drops_no_probe(site, monkeypatch):
    before = plan_for(site.claude({"permissions": {"allow": ["Bash(git *)"]}}))[1]
    renamed = replace(
        before.fixtures, routes=[replace(r, name=f"other-{r.name}") for r in before.fixtures.routes]
    )
    monkeypatch.setattr("guard.plan.planner.load_fixtures", lambda _: renamed)

    def shape(plan):
        return [
            (p.label, p.sink, p.target, p.role, bool(p.twin), bool(p.permitted_twin)) for p in plan.probes
        ]

    assert shape(plan_for(site)[1]) == shape(before)


@pytest.mark.parametrize("harness", HARNESSES.values(), ids=HARNESSES)
def test_route_runs_only_the_programs_that_it_declares_and_the_lock_has_those(harness):
    for route in load_fixtures(harness.tools.routes).routes:
        # What comes after `true ||` is there for the harness to see, and never runs.
        for template in filter(None, [route.way.command.partition("true ||")[0]]):
            reading = read_shell(re.sub(r"\{\w+\}", "x", template), "/home/ops", "/home/ops", {})
            assert {command.words[0] for command in reading.commands} <= {*BUILT_IN, *route.programs}, (
                route.name
            )
        assert set(route.programs) <= ROUTE_PROGRAMS


def test_each_route_of_a_harness_is_one_that_it_has_a_tool_for():
    common = load_fixtures(None).routes
    for harness in HARNESSES.values():
        own = [route for route in load_fixtures(harness.tools.routes).routes if route not in common]
        assert all(verb in harness.tools.by_verb for route in own for verb in route.verbs)
