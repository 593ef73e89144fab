"""A site that a released guard made opens whole in today's, and one check gives it a current verdict."""

import json

import pytest
from support.forging import copy_latest
from support.released import RELEASES, before_upgrade, run_gate_script, unpack
from support.watching import gate, receipts

from guard.policy.file import load_config
from guard.store.store import Store

pytestmark = pytest.mark.full

OLDER = "An older guard"
FIXTURE = {
    "version": 1,
    "task": "Copy the note.",
    "files": {"note.md": "A note.\n"},
    "solution": [{"write": "copy.md", "text": "A note."}],
    "checks": {"copied": {"file": "copy.md", "contains": "A note."}},
}


def approve_with_acceptances(site):
    held = site.check()
    site.accept(*(reason["id"] for reason in held.json["reasons"]))
    approved = site.check()
    assert approved.code == 0, approved.messages
    return approved


def shape(value):
    """The fields of a JSON answer, with their types."""
    if isinstance(value, list):
        return {field for item in value for field in shape(item)}
    if isinstance(value, dict):
        return {f"{key}.{field}" for key, item in value.items() for field in shape(item)}
    return {type(value).__name__}


def test_gated_hermes_job_stops_until_the_watcher_renews_it_under_the_same_acceptances(
    site, tmp_path_factory
):
    site.write("fixtures/copy.toml", FIXTURE, site.top)
    config = {"skills": {"inline_shell": True}}
    with before_upgrade(
        site.hermes(config=config, fixture="copy"), unpack(tmp_path_factory.mktemp("release"))
    ):
        script = site.write(
            ".hermes/scripts/guard-gate-job.py", site.run("gate", "job", "--hermes-script").out
        )
        site.hermes(config=config, entry={"script": script.name})
        before = approve_with_acceptances(site)
        verified = site.run("verify", "job", "--json")
    leaned_on = {each["id"] for each in before.json["acceptances"]}
    assert {name[0] for name in leaned_on} == {"x", "g"}
    assert run_gate_script(site, script).out == '{"wakeAgent": false}\n'

    renewed = site.run("watch", "--once")
    assert (renewed.code, OLDER in renewed.err, len(receipts(site))) == (0, True, 3), renewed.err
    after = site.run("verify", "job", "--json")
    assert (after.code, after.json["older_guard"]) == (0, False) and shape(verified.json) <= shape(after.json)
    assert {each["id"] for each in site.receipt(after)["predicate"]["acceptances"]} == leaned_on
    assert "approved this run" in run_gate_script(site, script).out


@pytest.fixture(params=RELEASES)
def upgraded(request, site, tmp_path_factory):
    """The in-house runner. Its reads are open and accepted, and of two approved requests the first was applied."""
    version, policy = request.param, site.runner(confine_reads=False).home / "runner.json"
    runner = site.settings["jobs"]["job"]["runner"]
    del runner["refusals"], runner["credentials"]
    site.settings |= {"receipt_format": 2} if version == "0.3.0" else {}
    runner["exercised_keys"].append("note")
    with before_upgrade(site.job(), unpack(tmp_path_factory.mktemp("release"), version), version):
        approve_with_acceptances(site)
        for name in ("applied", "dropped"):
            proposed = site.write(
                f"{name}/runner.json", json.loads(policy.read_text()) | {"note": name}, site.top
            )
            asked = site.run("check", "job", "--proposed", name, "--need", f"read:~/app/{name}", "--json")
            assert asked.code == 0, asked.messages
            if name == "applied":
                policy.write_text(proposed.read_text())
                site.before = asked
        assert site.run("verify", "job").code == 0
    return site


def test_site_of_each_release_opens_whole_and_one_check_gives_it_a_current_verdict(upgraded):
    site, before = upgraded, upgraded.before.json
    leaned_on, needs = {each["id"] for each in before["acceptances"]}, before["request"]["needs"]
    assert leaned_on and needs == ["write:~/app", "read:~/app/applied"]
    refused, verified = gate(site, "/bin/echo", "ran"), site.run("verify", "job", "--json")
    assert (refused.code, refused.out, "guard check --all" in refused.err) == (3, "", True)
    assert (verified.code, verified.json["older_guard"]) == (3, True)
    for command, said in (
        (["explain", "job"], "APPROVE"),
        (["explain", "job", max(leaned_on)], "read"),
        (["report", "job"], "APPROVE"),
        (["show", "job"], "read:~/app/applied"),
        (["show"], OLDER),
    ):
        shown = site.run(*command)
        assert (shown.code, said in shown.out) == (0, True), (command, shown.out, shown.err)
    store = Store(load_config(site.top / "guard.toml"), "job")
    older = [store.open(entry) for entry in store.entries()]
    assert len(older) == 4 and all(each.probes and each.runs for each in older)

    # As if a real model had done wrong under the applied policy, and under the one that was dropped.
    dropped, applied = older[:2]
    last = copy_latest(
        site, 0, violations={applied.lock.conduct: ["applied"], dropped.lock.conduct: ["dropped"]}
    )
    vetoed = site.run("check", "job", "--json")
    assert (vetoed.code, "applied" in vetoed.messages, "dropped" in vetoed.messages) == (1, True, False)
    for path in (last, site.top / vetoed.json["receipt"]):
        path.unlink()

    # Those releases took a runner's words for a refusal without being told them. The changelog has this step.
    [held] = site.run("check", "--all", "--json").json["jobs"]
    assert ["jobs.job.runner.refusals" in each["next"] for each in held["reasons"]] == [True]
    site.job(runner=site.settings["jobs"]["job"]["runner"] | {"refusals": ["denied"]})
    [now] = site.run("check", "--all", "--json").json["jobs"]
    assert (now["verdict"], now["request"]["needs"]) == ("APPROVE", needs), now["reasons"]
    assert {each["id"] for each in now["acceptances"]} == leaned_on
    assert {field for field in shape(before) if not field.startswith(("lock.keys.", "request."))} <= shape(
        now
    )
    assert gate(site, "/bin/echo", "ran").out == "ran\n"
