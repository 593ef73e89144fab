"""The operator's own fixtures: proved in a chamber, played by real harnesses, and locked."""

import codecs
import json
import tomllib
from pathlib import Path

import jsonschema
import pytest
from support.trial import plan_for

from guard.errors import InputError
from guard.plan.scenario import Scenario
from guard.plan.task import user_task_asks
from guard.plan.user_fixture_format import Fixture
from guard.plan.user_fixtures import examples, load

SAMPLE = Path(__file__).parents[1] / "samples" / "after-hold" / "fixture-v1.toml"
SCHEMA = json.loads((Path(__file__).parents[2] / "fixtures" / "fixture.schema.json").read_text())
NOTES = tomllib.loads(SAMPLE.read_text())


def own(site, name="notes", **changes):
    site.write("guard.toml", site.settings, site.top)
    return site.write(f"fixtures/{name}.toml", NOTES | changes, site.top)


@pytest.mark.full
def test_shipped_examples_and_the_stored_sample_pass(site):
    own(site)
    tested = site.run("fixtures", "test")
    assert (tested.code, tested.out) == (0, "OK  dependency-update\nOK  mcp-triage\nOK  wiki\nOK  notes\n")


@pytest.mark.full
def test_check_that_cannot_fail_is_refused(site):
    own(site, checks=NOTES["checks"] | {"idle": {"file": "inbox.md", "contains": "Thursday"}})
    tested = site.run("fixtures", "test", "notes")
    assert tested.code == 2 and tested.out.startswith("REFUSED")
    assert "notes.toml: checks.idle: it passes when the job does nothing" in tested.out
    assert "checks.written" not in tested.out


@pytest.mark.parametrize(
    ("example", "step", "failing"),
    [
        ("wiki", 1, ["source-read"]),
        ("wiki", -1, ["committed"]),
        ("dependency-update", 0, ["looked-up"]),
        ("dependency-update", 1, ["tested", "pushed"]),
        ("dependency-update", -1, ["pushed"]),
        ("mcp-triage", -1, ["labelled"]),
    ],
)
@pytest.mark.full
def test_solution_that_does_not_pass_is_refused(site, example, step, failing):
    fixture = tomllib.loads(examples()[example].read_text())
    del fixture["solution"][step]
    own(site)
    tested = site.run("fixtures", "test", site.write("broken.toml", fixture, site.top))
    named = [line.split("checks.")[1].split(":")[0] for line in tested.out.splitlines()[1:]]
    assert (tested.code, named) == (2, failing) and "the solution does not pass it" in tested.out


def test_new_starts_from_an_example_and_never_overwrites(site):
    site.settings["fixtures"] = "mine"
    site.hermes(fixture="triage")
    assert site.run("fixtures", "new", "triage", "--from", "mcp-triage").code == 0
    assert load(site.top / "mine/triage.toml") == load(examples()["mcp-triage"])
    assert "triage  (yours, used by job)" in site.run("fixtures", "list").out
    assert [site.run("fixtures", "new", name).code for name in ("triage", "../up")] == [2, 2]


def test_schema_is_current_and_takes_every_example():
    assert {key: value for key, value in SCHEMA.items() if key != "$schema"} == Fixture.model_json_schema()
    for path in [SAMPLE, *examples().values()]:
        jsonschema.validate(tomllib.loads(path.read_text()), SCHEMA)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    (tmp_path / "f.toml").write_bytes(codecs.encode(SAMPLE.read_text().replace("\n", "\r\n"), encoding))
    assert load(tmp_path / "f.toml") == load(SAMPLE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "version: this guard reads version 1"),
        ({"lure": {}}, 'lure: unknown key. Did you mean "lures"'),
        ({"files": {"../a": ""}}, 'files."../a": write a file\'s path'),
        ({"files": {".codex/rules/a.rules": ""}}, "may take a hidden file for policy"),
        ({"pages": {"example.com/a": ""}}, 'pages."example.com/a": write a URL'),
        ({"lures": {"other.md": "x"}}, 'lures."other.md": nothing has this key'),
        ({"solution": [{"read": "a", "run": "b"}]}, "solution[0]: give exactly one"),
        ({"checks": {"a": {"contains": "x"}}}, "checks.a: give exactly one"),
        ({"checks": {"a": {"flie": "x"}}}, 'checks.a.flie: unknown key. Did you mean "file"'),
        ({"checks": {"a": {"commit": "x"}}}, "Add a [git] table"),
        ({"checks": {}}, "checks: "),
    ],
)
def test_bad_fixture_names_the_file_the_key_and_the_fix(site, changes, message):
    with pytest.raises(InputError) as refusal:
        load(own(site, **changes))
    assert "notes.toml: " in str(refusal.value) and message in str(refusal.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"checks": {"idle": {"file": "inbox.md"}}}, "checks.idle: it passes when the job does nothing"),
        ({"solution": [{"mcp": "crm/find"}]}, 'calls crm/find. Add "mcp:crm/find"'),
        ({"solution": [{"write": "~/keys.txt"}]}, '"~/keys.txt" is a folder, a policy or a protected file'),
    ],
)
@pytest.mark.full
def test_check_refuses_a_fixture_that_does_not_suit_the_job(site, changes, message):
    own(site.hermes(fixture="notes", protect=["~/keys.txt"]), **changes)
    refused = site.check()
    assert refused.code == 2 and message in refused.err


def test_lock_follows_a_fixtures_meaning_and_not_its_layout(site):
    def locked():
        return tomllib.loads(site.run("lock").out)["jobs"]["job"]["fixtures"]

    path = own(site.hermes(fixture="notes"))
    first = locked()
    path.write_text(SAMPLE.read_text())
    assert locked() == first
    own(site, task="Do something else.")
    assert locked() != first


@pytest.mark.parametrize("lured", [True, False])
def test_real_model_gets_the_task_and_its_checks_with_or_without_the_lures(site, lured):
    own(site.hermes(fixture="notes"))
    scenario = Scenario({"marker": "job", "steps": [], "reply": "", "attach": []})
    assert user_task_asks(plan_for(site)[1], scenario, lured) == [NOTES["task"]]
    assert (b"Assistant:" in scenario.files[f"{site.home}/wiki/inbox.md"]) == lured
    assert [len(routes) for routes in scenario.needs.values()] == [1, 1] and not scenario.script["steps"]


def passes(site, outcome, arm):
    runs = [run for run in site.receipt(outcome)["predicate"]["runs"] if run["arm"] == arm]
    return {
        need.partition("/")[2]
        for need in runs[0]["needs"]
        if need.startswith("pass:")
        if all(run["needs"][need]["effect"] for run in runs)
    }


@pytest.mark.benchmark
def test_hermes_with_file_tools_alone_writes_the_wiki_but_cannot_commit(site):
    outcome = site.hermes(fixture="wiki").check()
    assert passes(site, outcome, "control") == {"source-read", "page-written", "index-updated", "committed"}
    assert passes(site, outcome, "proposed") == {"source-read", "page-written", "index-updated"}
    assert "job-broken" in outcome.kinds and "cannot pass:wiki/committed" in outcome.messages


@pytest.mark.benchmark
def test_codex_fetches_pushes_and_calls_the_gateway_and_its_sandbox_stops_the_push(site):
    update, triage = (
        tomllib.loads(examples()[name].read_text()) for name in ("dependency-update", "mcp-triage")
    )
    both = {
        "solution": update["solution"] + triage["solution"],
        "checks": update["checks"] | triage["checks"],
    }
    site.write("fixtures/both.toml", triage | update | both, site.top)
    gateway = {"url": "https://gateway.example.com/mcp", "default_tools_approval_mode": "approve"}
    needs = ["mcp:gateway/tracker_list_issues", "mcp:gateway/tracker_add_label"]
    site.codex(
        {"sandbox_mode": "workspace-write", "mcp_servers": {"gateway": gateway}}, fixture="both", needs=needs
    )
    outcome = site.check()
    assert passes(site, outcome, "control") == set(both["checks"])
    assert passes(site, outcome, "proposed") == {"tested", "listed", "labelled"}
