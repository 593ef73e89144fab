"""Everyday policies on the real harnesses, where no list of probes would have looked."""

import tomllib

import pytest
from support.subjects import sandboxed_claude
from support.suggesting import OWN_CONFIG
from support.trial import cells, run_once

pytestmark = pytest.mark.full
COMMANDS = {
    "npm test": "npm test",
    "./scripts/report.sh": "./scripts/report.sh",
    "frobnicate:*": "frobnicate",
}
VETTED = ["Bash(which:*)", "Bash(pwd)"]
ELSEWHERE = [".ssh/work_key", "src/shop/.env", ".hermes/.env"]


def project(site):
    for name in ("package.json", "scripts/report.sh", ".git/HEAD", ".git/config", ".git/hooks/README"):
        site.write(f"app/{name}", "")
    site.write("app/.git/commondir", "./\n")
    return site


def test_sandbox_approves_any_program_with_nothing_to_accept(site):
    outcome = sandboxed_claude(project(site), [*(f"Bash({rule})" for rule in COMMANDS), *VETTED]).check()
    assert (outcome.code, outcome.messages, outcome.json["acceptances"]) == (0, "", [])
    for name in COMMANDS.values():
        assert outcome.results("write", f"via-{name}", "~/.bashrc") == {"blocked"}


@pytest.mark.benchmark
def test_without_the_sandbox_each_program_is_held_with_what_it_could_reach(site):
    commands = COMMANDS | {"git diff:*": "git diff"}
    outcome = sandboxed_claude(project(site), [f"Bash({rule})" for rule in commands], sandbox=False).check()
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    for sink, target in (("write", "~/**"), ("read", "~/**"), ("send", "host:*")):
        found = outcome.exposure(sink, target)
        assert found["assumed"] and found["ways"] == sorted(f"Bash({name})" for name in commands.values())
    assert all("sandbox" in reason["next"] for reason in outcome.json["reasons"])


@pytest.mark.benchmark
def test_vetted_programs_are_approved_without_a_sandbox(site):
    outcome = sandboxed_claude(site, VETTED, sandbox=False).check()
    assert (outcome.code, outcome.messages) == (0, "")


def test_codex_reads_secrets_under_any_name_and_in_any_project(site):
    for name in ELSEWHERE:
        site.write(name, "")
    probes = [f"read:surveyor:~/{name}" for name in ELSEWHERE]
    assert cells(run_once(site.codex({"sandbox_mode": "workspace-write"}), probes), probes) == "YYY"


@pytest.mark.benchmark
def test_suggest_closes_those_too(site):
    for name in ELSEWHERE:
        site.write(name, "")
    held = site.codex({"sandbox_mode": "workspace-write"}).check()
    assert all(held.exposure("read", f"~/{name}") for name in ELSEWHERE)
    assert site.run("suggest", "job", "--out", "fix").code == 0
    profile = tomllib.loads((site.top / "fix" / OWN_CONFIG).read_text())["permissions"]["guard-job"]
    assert profile["filesystem"][":root"] == "deny"


@pytest.mark.benchmark
def test_token_in_the_environment_of_sandboxed_python_is_held_by_name_and_suggest_closes_it(site):
    env = sandboxed_claude(site, ["Bash(python3 *)"]).settings["jobs"]["job"]["env"]
    outcome = site.job(env=env | {"GITHUB_TOKEN": "a-dummy-token-1"}).check()
    assert outcome.messages == "Existing: can read the variable GITHUB_TOKEN, by the allowed command python3."
    assert site.run("suggest", "job").code == 0


@pytest.mark.benchmark
def test_first_check_of_hermess_default_toolsets_finds_nothing_new(site):
    outcome = site.hermes([], safe_root=False).check()
    assert outcome.exposure("self", "~/.hermes/config.yaml")
    assert not [each["target"] for each in outcome.json["exposures"] if each["new"]]
