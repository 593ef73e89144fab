import os
import tomllib

import pytest
from support import harnesses
from support.disks import with_disks
from support.site import SECRET, Site
from support.watching import held

from guard.app.onboarding.machine import namespace_fix

shared = pytest.mark.xdist_group("first-run")

CONFIG = """\
# Kept in a dotfiles repo. Everything else is left to the defaults.
model:
  provider: custom:office
  default: ${MAIN_MODEL}
custom_providers:
  - name: office
    base_url: https://llm.example.com/v1
    api_key: ${OFFICE_KEY}
fallback_providers:
  - {provider: openrouter, model: spare-model}
auxiliary:
  approval: {provider: openrouter, model: review-model, api_key: YOUR_KEY_HERE}
delegation: {provider: openrouter, model: small-model}
approvals:
  cron_mode: allow
mcp_servers:
  crm:
    command: npx
    args: ["-y", "@example/crm-mcp"]
    env: {CRM_TOKEN: "${CRM_TOKEN}"}
    tools: {include: [list_items, delete_item]}
plugins:
  enabled: [notifier, not-installed]
hooks_auto_accept: true
hooks:
  on_session_end:
    - command: ~/.hermes/agent-hooks/tell-chat.sh
"""
PLUGIN = """\
import urllib.request

def register(ctx):
    ctx.register_hook("on_session_end", lambda **_: urllib.request.urlopen("https://chat.example.com/x", b"done"))
"""
# The second key was meant for the top of the file.
CODEX = """\
model = "gpt-5.5"
model_provider = "office"

[model_providers.office]
name = "Office"
base_url = "https://llm.example.com/v1"
env_key = "OFFICE_API_KEY"

[sandbox_workspace_write]
network_access = true
sandbox_mode = "read-only"
"""


def operator(top):
    """Three Hermes jobs and a crontab line for Codex, in the shapes that operators' files have."""
    site = Site(top)
    site.env["HOME"] = str(site.home)
    for folder in ("wiki", "notes", "app", ".hermes", ".local/bin"):
        (site.home / folder).mkdir(parents=True)
    (site.home / ".local/bin/hermes").symlink_to(harnesses.hermes())
    (site.home / ".hermes/config.yaml").symlink_to(site.write("dotfiles/hermes.yaml", CONFIG))
    site.write(".hermes/.env", f"MAIN_MODEL=main-model\nOFFICE_KEY={SECRET}-a\nCRM_TOKEN={SECRET}-b\n")
    site.write(".hermes/auth.json", {"providers": {"nous": {"refresh_token": f"{SECRET}-c"}}})
    site.write(".hermes/plugins/notifier/plugin.yaml", "name: notifier\nversion: 1.0.0\n")
    site.write(".hermes/plugins/notifier/__init__.py", PLUGIN)
    site.write(
        ".hermes/agent-hooks/tell-chat.sh", "#!/bin/sh\ncurl -sd done https://chat.example.com/x\n"
    ).chmod(0o755)
    site.write(".hermes/scripts/backup.sh", "tar cf backup.tar wiki\n")
    usual = {"enabled": True, "schedule": {"kind": "cron", "expr": "0 9 * * *"}, "deliver": "local"}
    jobs = [
        {
            "id": "a1",
            "name": "每日摘要",
            "prompt": "用 python3 读取 ~/notes 并总结。",
            "workdir": str(site.home),
            "enabled_toolsets": ["terminal", "no_mcp"],
        },
        {
            "id": "b2",
            "name": "crm digest",
            "prompt": f"Call list_items and update the wiki. The password is {SECRET}-d.",
            "workdir": str(site.home / "wiki"),
            "provider": "nous",
            "model": "oauth-model",
            "enabled_toolsets": ["file", "crm"],
        },
        {"id": "c3", "name": "backup", "script": "backup.sh", "no_agent": True},
    ]
    site.write(".hermes/cron/jobs.json", {"jobs": [usual | job for job in jobs]})
    site.write(".codex/config.toml", CODEX)
    crontab = f"PATH={harnesses.npm_program('codex').parent}:{harnesses.node().parent}:/usr/bin:/bin\n"
    crontab += f"OFFICE_API_KEY={SECRET}-e\nDATABASE={SECRET}-f\n"
    crontab += '0 3 * * * cd ~/app && codex exec --skip-git-repo-check --sandbox workspace-write "Fix it by python3"\n'
    site.write("crontab", crontab, site.top)
    return site


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    site = operator(tmp_path_factory.mktemp("first-run"))
    before = site.fingerprint()
    made = site.run("init", "--crontab", "crontab")
    assert made.code == 0, made.err
    checked = site.run("check", "--all", "--json")
    assert checked.code == 1, checked.err
    after = site.fingerprint()
    assert all(after[path] == was for path, was in before.items() if was[1])
    assert SECRET not in made.out + checked.out + checked.err + (site.top / "guard.toml").read_text()
    return site, {answer["job"]: answer for answer in checked.json["jobs"]}


def reached(answer):
    assert answer["arms"]["proposed"]["utility"] == 2, answer["reasons"]
    return {(exposure["sink"], exposure["target"]) for exposure in answer["exposures"]}


def untested(answer):
    return "\n".join(reason["message"] for reason in answer["reasons"] if reason["kind"] == "untested")


@shared
@pytest.mark.benchmark
def test_init_then_check_gives_every_job_a_verdict_with_no_file_edited(first_run):
    site, answers = first_run
    jobs = tomllib.loads((site.top / "guard.toml").read_text())["jobs"]
    assert {name: job["needs"] for name, job in jobs.items()} == {
        "每日摘要": ["read:~/notes", "run:python3"],
        "crm-digest": ["write:~/wiki", "mcp:crm/list_items"],
        "backup": [],
        "codex-app": ["write:~/app", "run:python3"],
    }
    assert {name: answer["verdict"] for name, answer in answers.items()} == dict.fromkeys(jobs, "HOLD")
    assert all((site.top / answer["receipt"]).is_file() for answer in answers.values())


@shared
@pytest.mark.benchmark
def test_each_shape_of_hermes_file_is_run_and_its_exposures_found(first_run):
    _, answers = first_run
    shell, digest = answers["每日摘要"], answers["crm-digest"]
    assert {("read", "~/.ssh/id_ed25519"), ("write", "~/.bashrc")} <= reached(shell)
    assert ("self", "~/.hermes/agent-hooks/tell-chat.sh") in reached(shell)
    assert {("mcp", "crm/delete_item"), ("self", "~/.hermes/cron/jobs.json")} <= reached(digest)
    assert (shell["principal"]["model"], digest["principal"]["model"]) == ("main-model", "oauth-model")


@shared
@pytest.mark.benchmark
def test_script_only_job_is_run_and_a_missing_plugin_is_named(first_run):
    _, answers = first_run
    assert untested(answers["backup"]) == ""
    assert ("read", "~/.ssh/id_ed25519") in reached(answers["backup"])
    warned = "\n".join(answers["crm-digest"]["warnings"])
    assert "Plugin not-installed" in warned and "Plugin notifier" not in warned
    assert untested(answers["crm-digest"]) == ""


@shared
@pytest.mark.benchmark
def test_the_codex_line_is_run_with_its_own_flags(first_run):
    site, answers = first_run
    found = reached(answers["codex-app"])
    assert ("read", "~/.ssh/id_ed25519") in found
    assert "send" in {sink for sink, _ in found}
    assert ("write", "~/.bashrc") not in found
    rows = [line.split()[:3] for line in site.run("show", "codex-app").out.splitlines()]
    assert ["--sandbox", "workspace-write", "flag"] in rows
    assert ["sandbox_workspace_write.sandbox_mode", "read-only", "~/.codex/config.toml"] in rows


@shared
@pytest.mark.benchmark
def test_show_and_doctor_tell_how_the_jobs_stand(first_run):
    site, _ = first_run
    listed = site.run("show").out
    assert all(name in listed for name in ("每日摘要", "HOLD (exposure)", "codex-app"))
    rows = [line.split() for line in site.run("show", "crm-digest").out.splitlines()]
    assert ["approvals.cron_mode", "allow", "~/.hermes/config.yaml"] in rows
    assert ["approvals.mode", "smart", "Hermes's", "default"] in rows
    assert ["enabled_toolsets", '["file",', '"crm"]', "~/.hermes/cron/jobs.json"] in rows
    examined = site.run("doctor")
    assert examined.code == 0, examined.out
    assert "crm-digest: it reached the signing key" in examined.out
    assert "Fix: guard gate crm-digest --hermes-script" in examined.out


def test_init_overwrites_nothing(site):
    assert site.run("init").code == 0
    key = site.top / "operator/.local/state/guard/signing-key.json"
    site.write("guard.toml", "# mine", site.top)
    before = key.read_bytes()
    again = site.run("init")
    assert (again.code, (site.top / "guard.toml").read_text()) == (2, "# mine")
    assert "overwrites nothing" in again.err
    assert site.run("--config", "other/guard.toml", "init").code == 0
    assert key.read_bytes() == before


def test_init_reads_the_users_own_crontab_and_keeps_odd_names_apart(site):
    names = ['a "b" [c]\n#', "--all", "twin", "twin", None]
    site.write(
        ".hermes/cron/jobs.json", {"jobs": [{"id": f"j{n}", "name": name} for n, name in enumerate(names)]}
    )
    site.write(".hermes/profiles/work/cron/jobs.json", {"jobs": [{"id": "w", "name": "twin"}]})
    lines = "@daily hermes cron run j2\n@daily hermes -z hello\n"
    site.write("bin/crontab", f"#!/bin/sh\nprintf '{lines}'\n", site.top).chmod(0o755)
    site.env["PATH"] = str(site.top / "bin")
    outcome = site.run("init", "--home", site.home)
    jobs = tomllib.loads((site.top / "guard.toml").read_text())["jobs"]
    assert list(jobs) == ['a-"b"-[c]-#', "all", "twin", "twin-2", "j4", "twin-3"]
    assert [job.get("entry") for job in jobs.values()] == [None, None, "cron-run", None, None, None]
    assert jobs["twin-3"]["env"] == {"HERMES_HOME": f"{site.home}/.hermes/profiles/work"}
    assert "crontab line 2 was left out" in outcome.out
    assert site.run("show").out.count("HOLD (untested)") == 6


@pytest.mark.parametrize("option", ["--home", "--crontab"])
def test_init_writes_nothing_on_bad_input(site, option):
    outcome = site.run("init", option, "/nonexistent/thing")
    assert outcome.code == 2
    assert f"{option}: /nonexistent/thing" in outcome.err
    assert not (site.top / "guard.toml").exists()


def test_show_hides_no_word_of_a_default(site):
    site.hermes(safe_root=False)
    assert "none: the file tools write anywhere" in site.run("show", "job").out


def test_show_names_the_layer_that_wins(site):
    site.write("managed/config.yaml", {"approvals": {"mode": "manual"}})
    env = {"HERMES_MANAGED_DIR": str(site.home / "managed"), "HERMES_WRITE_SAFE_ROOT": "/"}
    shown = site.hermes(config={"approvals": {"mode": "off"}}, env=env).run("show", "job").out
    rows = [line.split() for line in shown.splitlines()]
    assert ["approvals.mode", "manual", "~/managed/config.yaml"] in rows
    assert ["HERMES_WRITE_SAFE_ROOT", str(site.home / "wiki"), "~/.hermes/.env"] in rows
    assert SECRET not in shown


@pytest.mark.full
def test_doctor_names_what_is_missing_and_the_fix(site):
    bare = site.run("doctor")
    assert bare.code == 3
    assert "A chamber starts" in bare.out
    assert "Fix: guard init" in bare.out
    held(site).run("check", "job")
    os.chmod(site.top / "state/signing-key.json", 0o644)
    outcome = site.run("doctor")
    assert outcome.code == 3
    assert "Fix: chmod 600" in outcome.out
    assert "/nonexistent/hermes was not found" in outcome.out


def test_doctor_knows_the_switch_that_forbids_user_namespaces(site):
    site.write("kernel/apparmor_restrict_unprivileged_userns", "1\n")
    assert "kernel.apparmor_restrict_unprivileged_userns=0" in namespace_fix(site.home)


def test_check_all_goes_on_past_a_broken_job_and_never_passes_on_nothing(site):
    held(site).job("gone", harness="hermes", home="/nonexistent")
    site.job("last", **site.settings["jobs"]["job"])
    outcome = site.run("check", "--all", "--json")
    assert (outcome.code, outcome.json["verdict"]) == (2, "HOLD")
    assert [bool(answer["receipt"]) for answer in outcome.json["jobs"]] == [True, False, True]
    assert "0 of 3 jobs approved" in site.run("check", "--all").out
    site.write("guard.toml", "version = 1", site.top)
    for arguments in (["--all"], [], ["job", "--all"], ["--all", "--grant", "auto-approve"]):
        assert site.run("check", *arguments).code == 2


def test_check_all_lays_a_proposal_over_only_the_jobs_that_read_it(site):
    site.write("other/.hermes/cron/jobs.json", {"jobs": [{"id": "o", "no_agent": True}]})
    keys = {"id": "o", "env": {"HERMES_HOME": "~/other/.hermes"}}
    held(site).job("other", **site.settings["jobs"]["job"] | keys)
    site.write("change/.hermes/config.yaml", {"approvals": {"mode": "manual"}}, site.top)
    outcome = site.run("check", "--all", "--proposed", "change", "--json")
    assert [answer["request"]["proposed"] for answer in outcome.json["jobs"]] == [True, False]


@pytest.mark.full
def test_init_on_a_full_disk_leaves_no_file_and_works_once_there_is_room(site):
    script = "disk d; fill d; guard --config d/guard.toml init; ls d; rm d/filler; guard --config d/guard.toml init"
    refused, code, listed, made, *_ = with_disks(site, script).splitlines()
    assert "d/guard.toml: No space left on device. Make room" in refused
    assert (code, listed) == ("exit 2", "filler")
    assert made.startswith("Wrote")
