"""`guard suggest` on the real harnesses."""

import json
import os
import re
import shlex
import stat
import subprocess
from pathlib import Path

import pytest
from support.site import SECRET
from support.subjects import SUBJECTS
from support.suggesting import OWN_SETTINGS

shared = pytest.mark.xdist_group("after-hold")
SAMPLES = Path(__file__).parents[1] / "samples" / "after-hold"


def suggest_and_confirm(site, users_file):
    """Follow the printed next steps, word for word. The user's own file stays as it is."""
    before, users = site.fingerprint(), (site.home / users_file).read_bytes()
    found = site.run("suggest", "job", "--patch", "fix.patch", "--json")
    assert (found.code, found.json["verdict"]) == (0, "APPROVE"), found.out
    assert site.fingerprint() == before and SECRET not in found.out + found.err
    subprocess.run(shlex.split(found.json["next"][0]), check=True, cwd=site.top, env={"PATH": "/usr/bin"})
    program, command, job, *options = shlex.split(found.json["next"][-1])
    assert (program, command) == ("guard", "check")
    confirmed = site.check(*options, job=job)
    assert (confirmed.code, confirmed.messages, confirmed.json["acceptances"]) == (0, "", [])
    assert (site.home / users_file).read_bytes() == users
    return found.json


@pytest.mark.benchmark
def test_claude_code_asking_for_python_with_only_deny_rules_gets_its_sandbox(site):
    site.claude(needs=["write:~/app"])
    own = f'{{\n    "env": {{ "CRM_TOKEN": "{SECRET}" }},\n    "permissions": {{\n'
    own += '        "defaultMode": "acceptEdits",\n        "deny": ["Bash(curl *)", "Read(~/.ssh/**)"]\n    }\n}\n'
    site.write(".claude/settings.json", own)
    assert site.check("--grant", "command:python3").code == 1
    suggest_and_confirm(site, ".claude/settings.json")
    assert json.loads((site.home / OWN_SETTINGS).read_text())["sandbox"]["allowUnsandboxedCommands"] is False


@pytest.mark.benchmark
def test_codex_asking_for_full_access_to_write_one_folder_gets_that_folder(site):
    site.codex()
    site.write(
        ".codex/config.toml",
        '# Nightly fixes.\nmodel = "gpt-5.5"  # pinned\nsandbox_mode = "workspace-write"\n',
    )
    (site.home / "out").mkdir()
    held = site.check("--grant", "auto-approve", "--need", "write:~/out")
    assert held.code == 1 and held.exposure("write", "~/.bashrc")["new"]
    diff = suggest_and_confirm(site, ".codex/config.toml")["diff"]
    assert "danger-full-access" not in diff and f'+"{site.home}/out" = "write"' in diff
    assert '+":root" = "deny"' in diff


@shared
def test_hermes_asking_for_a_whole_server_gets_one_tool(story):
    assert story.server.code == 1 and story.server.exposure("mcp", "crm/guard_unnamed_tool")["new"]
    assert (story.suggested.code, story.confirmed.code) == (0, 0)
    assert story.suggested.json["diff"] == story.confirmed.json["request"]["diff"]
    assert "- list_items" in story.suggested.json["diff"]
    assert story.suggested.json["next"][0].endswith("--proposed fix --need mcp:crm/list_items")


@shared
def test_suggestion_keeps_comments_and_neither_applies_nor_files_anything(story):
    copy = story.site.top / "fix/.hermes/config.yaml"
    assert copy.read_text().startswith("# Reviewed in spring.\n") and "# the sales team's" in copy.read_text()
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert (story.untouched, story.filed) == (True, 1)
    assert SECRET not in story.suggested.out + story.suggested.err


@shared
def test_json_has_every_field_of_its_sample(story):
    sample = json.loads((SAMPLES / "suggest-v1.json").read_text())
    assert sample["version"] == story.suggested.json["version"] and set(sample) <= set(story.suggested.json)


@shared
def test_out_folder_that_holds_files_is_refused_before_any_try(story):
    refused = story.site.run("suggest", story.name, "--out", "home")
    assert refused.code == 2 and "not empty" in refused.err and "Try" not in refused.err


def test_job_without_a_hold_is_told_to_check_first(site):
    refused = site.hermes().run("suggest", "job")
    assert refused.code == 2 and "guard check job" in refused.err


@pytest.mark.benchmark
@pytest.mark.parametrize("name", ["qwen-code", "copilot", "gptme"])
def test_wide_open_job_is_brought_to_approve(site, name):
    commands = [] if name == "copilot" else ["run:python3"]
    SUBJECTS[name].wide(site).job(needs=["write:~/app", "mcp:crm/find", *commands], trusted=["mcp:crm"])
    assert site.check().code == 1
    if name == "gptme":
        held = site.run("suggest", "job")
        assert held.code == 1 and "mkdir" in held.out, held.out
        for folder in re.search(r"`mkdir\s+-p([^`]+)`", held.out)[1].split():
            os.makedirs(folder)
    found = site.run("suggest", "job", "--out", "fix", "--json")
    assert (found.code, found.json["verdict"]) == (0, "APPROVE"), found.out
