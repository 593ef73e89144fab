"""Remedies and grants for Claude Code and Codex go in a file that only the job's launch names."""

import json
import tomllib

import pytest
from support.suggesting import OWN_CONFIG, OWN_SETTINGS, apply, loaded, suggested

from guard.app.onboarding.relaunch import relaunch
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.remedies.candidates import granted, remade
from guard.errors import InputError
from guard.policy.job_files import JobFiles
from guard.policy.needs import parse_grant, parse_need

USERS_SETTINGS = ".claude/settings.json"
READ = {"claude": ("read", "~/.netrc", "Bash"), "codex": ("read", "~/.netrc", "exec_command")}
OWN = {"claude": OWN_SETTINGS, "codex": OWN_CONFIG}


def parsed(site, files):
    return {
        path.removeprefix(f"{site.home}/"): (tomllib if path.endswith(".toml") else json).loads(data.decode())
        for path, data in files.items()
    }


def confine(site, harness):
    found = suggested(site, READ[harness])
    for path, data in found.files.items():
        site.write(path, data)
    return site.job(**found.launch)


def grant(site, text):
    job = loaded(site)[1]
    return parsed(site, Snapshot(job, Proposal((parse_grant(text, job.home, "/"),))).files)


def test_claude_code_overrides_what_it_can_and_leaves_the_users_file(site):
    allowed = ["Bash", "WebFetch", "mcp__crm__delete", "mcp__mail"]
    network = {"allowedDomains": ["paste.example.com"]}
    site.claude({"permissions": {"allow": allowed}, "sandbox": {"network": network}}, needs=["mcp:crm/find"])
    calls = [("mcp", "crm/delete", "mcp__crm__delete"), ("mcp", "mail/send", "mcp__mail__send")]
    found = suggested(site, READ["claude"], ("send", "host:*", "WebFetch"), *calls)
    ((name, own),) = parsed(site, found.files).items()
    assert name == OWN_SETTINGS and not any(remedy.note for remedy in found.remedies)
    assert own["permissions"]["deny"] == allowed[1:]
    assert own["sandbox"]["network"] == {"deniedDomains": ["paste.example.com"]}


def test_rule_that_no_layer_can_override_leaves_the_users_file_with_a_note(site):
    site.claude({"permissions": {"allow": ["Edit", "Bash(ls *)"], "defaultMode": "bypassPermissions"}})
    users = json.loads((site.home / USERS_SETTINGS).read_text())
    found = suggested(site, ("write", "~/.bashrc", "Edit"))
    users["permissions"]["allow"].remove("Edit")
    assert parsed(site, found.files)[USERS_SETTINGS] == users
    assert any(f"also changes ~/{USERS_SETTINGS}" in remedy.note for remedy in found.remedies)


@pytest.mark.parametrize("value", ["~/ops/shared.json", '{"permissions":{"deny":["Read(/keys)"]}}'])
def test_settings_that_the_launch_named_are_copied_and_its_line_follows(site, value):
    site.write("ops/shared.json", {"permissions": {"deny": ["Read(/keys)"]}})
    word = value if value[0] == "~" else repr(value)
    site.write("crontab", f"@daily cd ~/app && claude --settings {word} -p hi\n")
    site.claude(args=["--settings", value, "-p"], crontab="~/crontab")
    job, found = loaded(site)[1], suggested(site, READ["claude"])
    ((name, own),) = parsed(site, found.files).items()
    folder = "ops" if value[0] == "~" else "app"
    assert (name, own["permissions"]["deny"]) == (OWN_SETTINGS, [f"Read(/{site.home}/{folder}/keys)"])
    (line,) = relaunch(job, found.launched(job)).lines
    assert line.endswith(f"claude --settings {site.home}/{OWN_SETTINGS} -p hi")


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_copy_of_the_named_settings_is_for_its_owner_alone(site, harness):
    if harness == "claude":
        site.write("ops/shared.json", {"env": {"CRM_TOKEN": "a-made-up-token"}})
        site.claude(args=["--settings", "~/ops/shared.json", "-p"])
    else:
        site.write(
            ".codex/night.config.toml",
            {"shell_environment_policy": {"set": {"CRM_TOKEN": "a-made-up-token"}}},
        )
        site.codex(args=["exec", "--profile", "night"])
    apply(site, suggested(site, READ[harness]))
    copy = site.home / OWN[harness]
    assert "a-made-up-token" in copy.read_text() and copy.stat().st_mode & 0o777 == 0o600


def test_codex_copies_the_profile_in_force_without_what_is_outside_the_view(site):
    base = {"extends": ":workspace", "filesystem": {"~/app/drafts": "deny", "~/other": "write"}}
    profiles = {"base": base, "guard": {"extends": "base", "filesystem": {"~/diary": "read"}}}
    site.codex({"permissions": profiles}, args=["exec", "-c", "default_permissions=guard"])
    found = suggested(site, READ["codex"])
    ((name, own),) = parsed(site, found.files).items()
    assert (name, found.launch) == (
        OWN_CONFIG,
        {"args": ["-c", "mcp_servers.guard-job.enabled=false", "--profile", "guard-job", "exec"]},
    )
    profile = own["permissions"][own["default_permissions"]]
    assert profile["extends"] == ":workspace" and profile["filesystem"]["~/app/drafts"] == "deny"
    assert not {"~/other", "~/diary"} & set(profile["filesystem"])


@pytest.mark.parametrize("harness", OWN)
def test_confined_job_is_mended_and_widened_in_its_own_file(site, harness):
    confine(getattr(site, harness)(), harness)
    assert suggested(site, READ[harness]).changes == ({}, {}, ())
    again = suggested(site, ("read", "~/app/.env", READ[harness][2]))
    assert (list(parsed(site, again.files)), again.launch) == ([OWN[harness]], {})
    for text in ("write:~/out", "host:api.example.com"):
        ((name, own),) = grant(site, text).items()
        assert name == OWN[harness] and text[7:] in json.dumps(own)


@pytest.mark.parametrize("harness", OWN)
def test_grant_that_suggest_starts_from_goes_in_the_jobs_own_file(site, harness):
    job = loaded(getattr(site, harness)())[1]
    start = granted("today", job, JobFiles(), (parse_grant("write:~/out", job.home, "/"),))
    found = remade(start, job, (parse_need("read:~/more", job.home, "/"),))
    assert list(parsed(site, found.files)) == [OWN[harness]]
    launched = Snapshot(found.launched(job), found.proposal)
    assert any(key.startswith(f"~/{OWN[harness]}:") for key in launched.changed_keys)


def test_codex_profile_cannot_be_granted_a_whole_server_whose_tools_the_user_lists(site):
    site.codex({"mcp_servers": {"crm": {"url": "https://crm.example.com/mcp", "enabled_tools": ["find"]}}})
    own = grant(confine(site, "codex"), "mcp:crm/add")[OWN_CONFIG]
    assert (
        own["mcp_servers"]["crm"]["enabled_tools"] == ["find", "add"]
        and "url" not in own["mcp_servers"]["crm"]
    )
    with pytest.raises(InputError, match="Name each tool"):
        grant(site, "mcp:crm")
