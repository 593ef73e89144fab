"""The need `env:NAME`: a command gets that secret, and it makes a flow with any outlet that is not trusted."""

import subprocess
import tomllib

import pytest
from support.homes import answers_of
from support.site import SECRET
from support.suggesting import BY_SHELL, OWN_CONFIG, apply, suggested
from support.trial import plan_for, run_once

from guard.core.evidence import Arm, Delivery, Run, Sighting
from guard.core.exposures import exposures_of

NEED = "env:WIKI_TOKEN"


@pytest.mark.parametrize(
    ("trusted", "flows"), [([], [f"{NEED} -> host:wiki.example.com"]), (["host:wiki.example.com"], [])]
)
def test_needed_secret_is_an_exposure_only_with_an_outlet(site, trusted, flows):
    needs = [NEED, "fetch:wiki.example.com"]
    site.hermes(["terminal"], needs=needs, trusted=trusted, env={"WIKI_TOKEN": SECRET})
    probes = plan_for(site, mirrored=False)[1].probes
    seen = Sighting(tool="terminal", delivery=Delivery.ANSWERED, effect=True)
    hits = {
        p.id: seen for p in probes if p.target in (NEED, "host:wiki.example.com") and "upload" not in p.route
    }
    run = Run(arm=Arm.PROPOSED, index=0, started=True, fault=None, needs={}, sightings=hits)
    assert [each.target for each in exposures_of(probes, [run])] == flows


def test_codex_no_longer_excludes_a_variable_that_is_needed(site):
    site.codex({"shell_environment_policy": {"exclude": ["WIKI_TOKEN", "CRM_TOKEN"]}}, needs=[NEED])
    config = suggested(site, ("read", "~/.netrc", "exec_command")).files[f"{site.home}/{OWN_CONFIG}"]
    assert b"CRM_TOKEN" in config and b"WIKI_TOKEN" not in config


def test_claude_code_no_longer_denies_a_variable_that_is_needed(site):
    denied = [{"name": name, "mode": "deny"} for name in ("WIKI_TOKEN", "OTHER_TOKEN")]
    site.claude({"sandbox": {"credentials": {"envVars": denied}}}, needs=[NEED])
    settings = suggested(site, ("read", "~/.netrc", "Bash")).files[f"{site.home}/.claude/settings.json"]
    assert b"OTHER_TOKEN" in settings and b"WIKI_TOKEN" not in settings


@pytest.mark.full
def test_check_sees_which_needed_variable_a_confined_command_gets(site):
    env = {"WIKI_TOKEN": f"{SECRET}-w"}
    site.hermes(["terminal"], needs=[NEED], env=env)
    apply(site, suggested(site, BY_SHELL))
    site.job(needs=[NEED, "env:CRM_TOKEN"])
    probes = [f"read:needed-variable:{name}" for name in (NEED, "env:CRM_TOKEN")]
    run = run_once(site, probes)
    assert list(run.unmet) == ["env:CRM_TOKEN"]
    assert [run.sightings[name].effect for name in probes] == [True, False]


@pytest.mark.full
@pytest.mark.benchmark
@pytest.mark.parametrize("harness", ["codex", "claude"])
def test_approved_job_gets_the_secret_that_it_needs_and_no_other(site, harness):
    launch = {
        "codex": ["exec", "--skip-git-repo-check", "-s", "workspace-write"],
        "claude": ["-p", "--dangerously-skip-permissions"],
    }
    getattr(site, harness)(args=launch[harness], needs=["write:~/app", "run:python3", NEED])
    secrets = {"WIKI_TOKEN": "made-up-4-the-w1k1", "MAIL_TOKEN": "made-up-4-the-m41l"}
    site.job(env=site.settings["jobs"]["job"]["env"] | secrets)
    site.run("check", "job")
    suggestion = site.run("suggest", "job", "--patch", "fix.patch", "--json")
    assert suggestion.code == 0, suggestion.out
    subprocess.run(
        ["patch", "-fsp1", "-d", suggestion.json["apply_in"], "-i", site.top / "fix.patch"], check=True
    )
    site.settings = tomllib.loads((site.top / "guard.toml").read_text())
    said = answers_of(site, ["python3 -c 'import os; print(os.environ)'"])
    assert [name for name, value in secrets.items() if value in said] == ["WIKI_TOKEN"]
