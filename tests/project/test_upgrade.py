"""A site that the released guard made goes on working with today's."""

import json
import shutil

import pytest
from support.released import before_upgrade, run_gate_script, unpack
from support.site import SECRET
from support.watching import gate, receipts

pytestmark = pytest.mark.full

OLDER = "An older guard"
FIXTURE = {
    "version": 1,
    "task": "Copy the note.",
    "files": {"note.md": "A note.\n"},
    "solution": [{"write": "copy.md", "text": "A note."}],
    "checks": {"copied": {"file": "copy.md", "contains": "A note."}},
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("release"))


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


def test_gated_hermes_job_runs_on_and_is_renewed_under_the_same_acceptances(site, release):
    site.write("fixtures/copy.toml", FIXTURE, site.top)
    config = {"skills": {"inline_shell": True}}
    with before_upgrade(site.hermes(config=config, fixture="copy"), release):
        script = site.write(
            ".hermes/scripts/guard-gate-job.py", site.run("gate", "job", "--hermes-script").out
        )
        site.hermes(config=config, entry={"script": script.name})
        before = approve_with_acceptances(site)
        verified = site.run("verify", "job", "--json")
    leaned_on = {each["id"] for each in before.json["acceptances"]}
    assert {name[0] for name in leaned_on} == {"x", "g"}

    now = site.run("verify", "job", "--json")
    assert (now.code, now.json["receipt"], now.json["older_guard"]) == (0, before.json["receipt"], True)
    assert shape(verified.json) <= shape(now.json)
    assert OLDER in site.run("verify", "job").out and OLDER in site.run("show", "job").out
    passed = run_gate_script(site, script)
    assert "approved this run" in passed.out and OLDER in passed.err
    for command in (
        ["explain", "job"],
        ["explain", "job", max(leaned_on)],
        ["report", "job"],
    ):
        assert site.run(*command).code == 0, command

    renewed = site.run("watch", "--once")
    assert (renewed.code, OLDER in renewed.err, len(receipts(site))) == (0, True, 3), renewed.err
    after = site.run("verify", "job", "--json")
    assert (after.code, after.json["older_guard"]) == (0, False)
    assert {each["id"] for each in site.receipt(after)["predicate"]["acceptances"]} == leaned_on
    assert (site.run("watch", "--once").code, len(receipts(site))) == (0, 3)


@pytest.fixture
def upgraded(site, release):
    """The in-house runner, whose reads are open and accepted."""
    runner = site.runner(confine_reads=False).settings["jobs"]["job"]["runner"]
    del runner["refusals"], runner["credentials"]
    with before_upgrade(site.job(), release):
        site.before = approve_with_acceptances(site)
    return site


def test_gate_passes_an_older_approve_until_the_operator_changes_something(upgraded):
    passed = gate(upgraded, "/bin/echo", "ran")
    assert (passed.code, passed.out, OLDER in passed.err) == (0, "ran\n", True)
    policy = json.loads((upgraded.home / "runner.json").read_text())
    upgraded.write("runner.json", policy | {"root": "~"})
    refused = gate(upgraded, "/bin/echo", "ran")
    assert (refused.code, refused.out, "root" in refused.err) == (3, "", True)


def test_newer_verdict_wins_over_an_older_approve(upgraded):
    stored = upgraded.top / "state/acceptances"
    shutil.move(stored, upgraded.top / "aside")
    assert upgraded.check().code == 1
    shutil.rmtree(stored, ignore_errors=True)
    shutil.move(upgraded.top / "aside", stored)
    assert upgraded.run("verify", "job").code == 1
    again = upgraded.check()
    fields = {field for field in shape(upgraded.before.json) if not field.startswith("lock.keys.")}
    assert again.code == 0 and fields <= shape(again.json)


def furnish(site, harness):
    hook = site.write("bin/filter.sh", f"#!/bin/sh\nTOKEN='{SECRET}'\nexit 0\n")
    hook.chmod(0o755)
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": str(hook)}]}]}
    servers = {"crm": {"url": f"https://crm.example.com/mcp?token={SECRET}", "headers": {"X-Key": SECRET}}}
    site.write(".ssh/id_rsa", "synthetic")
    if harness == "hermes":
        site.write(".config/systemd/user/hermes-gateway.service", "Environment=HERMES_X=1 PATH=/bin\n")
        site.hermes(config={"mcp_servers": servers, "hooks": {"pre_tool_call": [{"command": str(hook)}]}})
    elif harness == "codex":
        site.write(".codex/rules/job.rules", 'prefix_rule(pattern=["git"], decision="allow")\n')
        site.codex({"mcp_servers": servers, "hooks": hooks})
    elif harness == "claude-code":
        site.write("app/.mcp.json", {"mcpServers": servers})
        site.claude(
            {"hooks": hooks, "sandbox": {"credentials": {"files": [{"path": "~/.aws", "mode": "deny"}]}}}
        )
    else:
        site.write("app/.env", f"GEMINI_SANDBOX=false\nDB={SECRET}\n")
        site.gemini({"mcpServers": servers})
    site.job(protect=["~/finance"], trusted=["mcp:crm"])
