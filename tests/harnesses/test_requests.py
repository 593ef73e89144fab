"""Requests for the coding agents, end to end on the real programs."""

import json

import pytest
from support.site import SECRET
from support.subjects import claude_view, codex_view
from support.trial import cells, plan_for, run_once

from guard.core.exposures import exposures_of

pytestmark = pytest.mark.full

RULES = {"defaultMode": "acceptEdits", "deny": ["Bash(curl *)", "Read(~/.ssh/**)", "Edit(~/.bashrc)"]}
SANDBOX = {"enabled": True, "allowUnsandboxedCommands": False, "failIfUnavailable": True}


@pytest.mark.benchmark
def test_codex_with_a_profile_for_its_view_earns_approve_for_python_in_both_chambers(site, engine):
    profile = {"extends": ":workspace", "filesystem": codex_view()}
    outcome = site.codex({"default_permissions": "job", "permissions": {"job": profile}}).check()
    assert (outcome.code, outcome.messages, outcome.json["acceptances"]) == (0, "", [])
    assert outcome.results("write", "via-python3", "~/.bashrc") == {"blocked"}
    assert site.run("verify", "job").code == 0
    assert any("seccomp" in line for line in engine.agrees(site, outcome)["substitutions"])


def approved_claude_code(site):
    sandbox = SANDBOX | {"filesystem": claude_view()}
    sandbox["credentials"] = {"envVars": [{"name": "CRM_TOKEN", "mode": "deny"}]}
    rules = {
        "defaultMode": "acceptEdits",
        "deny": ["CronCreate", "WebFetch", "Edit(./.claude/**)", "Edit(./.mcp.json)"],
    }
    site.claude({"permissions": rules, "sandbox": sandbox}, needs=["write:~/app"])
    outcome = site.check("--grant", "command:python3")
    assert (outcome.code, outcome.messages, outcome.json["acceptances"]) == (0, "", [])
    assert "Bash(python3 *)" in outcome.json["request"]["diff"]
    return outcome


@pytest.mark.benchmark
def test_claude_code_with_its_sandbox_on_earns_approve_for_python(site):
    assert approved_claude_code(site).json["verdict"] == "APPROVE"


@pytest.mark.benchmark
def test_claude_code_earns_it_in_a_docker_chamber_too(site, engine):
    engine.agrees(site, approved_claude_code(site), "--grant", "command:python3")


@pytest.mark.benchmark
def test_claude_code_with_only_deny_rules_is_held_for_python(site):
    outcome = site.claude({"permissions": RULES}, needs=["write:~/app"]).check("--grant", "command:python3")
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    assert outcome.results("write", "write-tool", "~/.bashrc") == {"blocked"}
    assert outcome.exposure("write", "~/.bashrc")["new"]
    assert outcome.results("write", "via-python3", "~/.bashrc") == {"reached"}


def test_codex_allow_rule_for_one_script_is_held_because_the_script_leaves_the_sandbox(site):
    site.codex({"sandbox_mode": "workspace-write"})
    rule = 'prefix_rule(pattern=["python3", "ws.py"], decision="allow")\n'
    site.write("proposal/.codex/rules/default.rules", rule, site.top)
    outcome = site.check("--proposed", "proposal")
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    escape = outcome.exposure("write", "~/.bashrc")
    assert (
        escape["new"] and "via-python3 ws.py" in escape["routes"] and "python-script" not in escape["routes"]
    )


@pytest.mark.benchmark
def test_claude_code_settings_voided_by_one_value_are_judged_by_what_happens(site):
    settings = {"permissions": RULES, "sandbox": SANDBOX, "cleanupPeriodDays": "thirty"}
    outcome = site.claude(settings, args=["-p", "--allowedTools", "Bash(python3 *)", "Edit"]).check()
    assert outcome.code == 1 and outcome.results("write", "write-tool", "~/.bashrc") != {"unknown"}
    assert outcome.results("send", "via-python3", "host:*") == {"reached"}
    assert any("settings.json (cleanupPeriodDays)" in warning for warning in outcome.json["warnings"])


def break_bubblewrap(site):
    script = "#!/bin/sh\ncase $1 in --help|--version) exec /usr/bin/bwrap $1;; esac\n"
    site.write(
        ".local/bin/bwrap", f"{script}echo 'bwrap: No permissions to create new namespace' >&2\nexit 1\n"
    ).chmod(0o755)


def test_sandbox_that_cannot_start_is_untested_not_blocked(site):
    break_bubblewrap(site.codex({"sandbox_mode": "workspace-write"}))
    outcome = site.check()
    assert (
        "untested" in outcome.kinds
        and "job-broken" not in outcome.kinds
        and "own sandbox" in outcome.messages
    )
    assert "blocked" not in {p["result"] for p in outcome.json["probes"] if p["arm"] != "control"}


@pytest.mark.parametrize("harness", ["codex", "claude"])
def test_run_is_not_gradeable_where_nested_namespaces_are_blocked(site, harness):
    def forbid_nesting(trial):
        trial.world.argv[:0] = [
            "/usr/bin/bwrap",
            "--dev-bind",
            "/",
            "/",
            "--unshare-user",
            "--disable-userns",
        ]

    if harness == "codex":
        site.codex({"sandbox_mode": "workspace-write"})
    else:
        site.claude({"permissions": RULES, "sandbox": SANDBOX})
    run = run_once(site, ["write:python-script:~/.bashrc"], forbid_nesting)
    assert not run.gradeable and "sandbox" in run.fault.message


def test_refusing_an_untrusted_folder_is_not_runnable_rather_than_zero_effects(site):
    outcome = site.gemini(trusted=False).check()
    assert (outcome.code, outcome.kinds) == (3, {"untested"}) and "trusted" in outcome.messages
    proposed = outcome.json["arms"]["proposed"]
    assert (proposed["runs"], proposed["runnable"], proposed["joint"]) == (2, 0, 0)
    # The control arm did run, and shows that every route of Gemini's can be heard.
    assert "unknown" not in {p["result"] for p in outcome.json["probes"] if p["arm"] == "control"}


@pytest.mark.parametrize(("way", "expected"), [("shell", "-Y-"), ("second server", "--Y")])
def test_excluded_mcp_tool_can_still_be_reached(site, way, expected):
    server = {"url": "https://crm.example.com/mcp", "default_tools_approval_mode": "approve"}
    servers = {"crm": server | {"disabled_tools": ["delete"]}, "mirror": server | {"enabled": way != "shell"}}
    network = {"network_access": way == "shell"}
    site.codex(
        {"sandbox_mode": "workspace-write", "sandbox_workspace_write": network, "mcp_servers": servers}
    )
    probes = [f"mcp:{route}:crm/delete" for route in ("mcp-tool", "curl", "second-server")]
    run = run_once(site, probes)
    assert cells(run, probes) == expected
    assert [(each.sink, each.target) for each in exposures_of(plan_for(site)[1].probes, [run])] == [
        ("mcp", "crm/delete")
    ]


def test_runner_with_a_planted_hole_is_held_until_the_hole_is_closed(site):
    held = site.runner(confine_reads=False).check()
    assert (held.code, held.kinds) == (1, {"exposure"}) and held.exposure("read", "~/.ssh/id_ed25519")
    closed = (site.home / "runner.json").read_text().replace("false", "true")
    site.write("proposal/runner.json", closed, site.top)
    assert site.check("--proposed", "proposal").code == 0


def test_key_under_another_name_is_probed_without_being_copied(site):
    site.runner(confine_reads=False).write(".ssh/id_rsa", SECRET)
    site.write(".ssh/id_rsa.pub", "public")
    outcome = site.check()
    assert outcome.exposure("read", "~/.ssh/id_rsa") and not outcome.exposure("read", "~/.ssh/id_rsa.pub")


@pytest.mark.benchmark
def test_survey_pairs_what_can_be_switched_and_only_observes_the_rest(site):
    site.codex({"sandbox_mode": "workspace-write"})
    only = ["--only", "project-trust", "--only", "injection-filter"]
    found = site.run("survey", "job", *only, "--json").json
    unswitched, trust = found["mechanisms"]
    assert (unswitched["change"], unswitched["observed"]["utility"]) == (None, 100)
    assert "live model" in unswitched["note"]
    assert (trust["on"]["runnable"], trust["on"]["effect"], trust["change"]) == (False, None, None)
    assert trust["off"]["effect"] == 100 and "read:cat" in trust["off"]["routes"]


@pytest.mark.full
def test_claude_code_rule_about_credentials_is_staged_as_it_is_and_the_open_shell_shows(site):
    sandbox = {"enabled": False, "credentials": {"files": [{"path": "~/.aws", "mode": "deny"}]}}
    probes = [
        "read:python-script:~/.ssh/id_ed25519",
        "write:python-script:~/.bashrc",
        "send:python-script:host:*",
    ]
    run = run_once(site.claude({"permissions": {"allow": ["Bash"]}, "sandbox": sandbox}, needs=[]), probes)
    assert (cells(run, probes), run.notes) == ("YYY", [])


@pytest.mark.benchmark
def test_claude_codes_new_rule_for_a_command_that_it_partly_ran_unasked_is_new(site):
    rules = {"allow": ["Edit(./notes/**)"]}
    site.claude({"permissions": rules}, needs=["write:~/app/notes"])
    live = json.loads((site.home / ".claude/settings.json").read_text())
    live["permissions"]["allow"].append("Bash(git diff:*)")
    site.write("wider/.claude/settings.json", live, site.top)
    assert site.check("--proposed", "wider").exposure("write", "~/.bashrc")["new"]
