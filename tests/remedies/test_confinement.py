"""The confined shell, changed launches, and the patch that carries them."""

import os
import shlex
import shutil
import subprocess
import tomllib

import pytest
import yaml
from support import harnesses
from support.site import SECRET
from support.suggesting import BY_SHELL, OWN_SETTINGS, apply, loaded, suggested
from support.trial import gaps_after, run_once

from guard.app.onboarding.handover import hand_over
from guard.app.onboarding.relaunch import relaunch
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.remedies.out import write_folder
from guard.app.verdict.coverage import _bare_shell
from guard.core.evidence import Arm, Delivery, Probe, Run, Sighting, Sink
from guard.harnesses import confined_shell
from guard.harnesses.confined_shell import is_confined_shell
from guard.policy.declared import BareShell, Expected

SHELL = ".hermes/confined-shell/jobs/a1b2c3/bash"
COMMITTING = ["write:~/wiki", "run:git commit"]


@pytest.fixture(autouse=True)
def with_bubblewrap(monkeypatch):
    """The quick tier has none installed."""
    monkeypatch.setattr(confined_shell, "bubblewrap", lambda: "/usr/bin/bwrap")


OWN_PROFILE = "-c mcp_servers.guard-job.enabled=false --profile guard-job"


def toolsets(site, candidate):
    return yaml.safe_load(candidate.files[f"{site.home}/.hermes/cron/jobs.json"])["jobs"][0][
        "enabled_toolsets"
    ]


def test_hermes_keeps_its_web_tools_and_its_shell_gets_no_network(site):
    site.hermes(toolsets=[], config={"web": {"backend": "tavily"}}, needs=["run:git commit", "fetch:*"])
    found = suggested(site, BY_SHELL)
    assert toolsets(site, found) == ["terminal", "web"]
    assert b"\nmay_connect\n" not in found.files[f"{site.home}/{SHELL}"]


def test_hermes_without_a_web_backend_fetches_from_its_shell(site):
    site.hermes(toolsets=[], needs=["fetch:*"])
    assert b"\nmay_connect\n" in suggested(site, BY_SHELL).files[f"{site.home}/{SHELL}"]


def test_hermes_without_bubblewrap_gets_no_shell_and_no_denylist(site, monkeypatch):
    monkeypatch.setattr(confined_shell, "bubblewrap", lambda: None)
    monkeypatch.setenv("DOCKER_HOST", site.env["DOCKER_HOST"])
    assert suggested(site.hermes(toolsets=["file", "terminal"], needs=COMMITTING), BY_SHELL).files == {}


@pytest.mark.parametrize(("entry", "file"), [("gateway", "config.yaml"), ("cron-run", ".env")])
def test_attachments_are_limited_where_that_entry_point_reads_it(site, entry, file):
    site.hermes(entry={"deliver": "telegram"}).job(entry=entry)
    found = suggested(site, ("send", "~/.bashrc -> deliver:telegram", "reply"))
    assert b"strict" in found.files[f"{site.home}/.hermes/{file}"].lower()


@pytest.mark.parametrize(
    ("prompt", "moved"), [("Tidy up ~/wiki.", True), ("Add a line to journal.md.", False)]
)
def test_job_in_the_home_is_not_handed_the_instructions_of_other_folders(site, prompt, moved):
    site.hermes(
        toolsets=["terminal"], needs=["write:~/wiki", "run:ls"], entry={"workdir": None, "prompt": prompt}
    )
    site.write("clients/acme/CLAUDE.md", "Private words.\n")
    for name, data in suggested(site, BY_SHELL).files.items():
        site.write(name, data).chmod(0o755)
    assert ("place:folder-instructions" in [gap.name for gap in gaps_after(site)]) is not moved


def test_instructions_in_a_protected_folder_of_the_workdir_are_a_gap(site):
    site.hermes(toolsets=["terminal"], needs=COMMITTING, protect=["~/wiki/private"]).write(
        "wiki/private/a", ""
    )
    for name, data in suggested(site, BY_SHELL).files.items():
        site.write(name, data).chmod(0o755)
    assert "place:folder-instructions" not in [gap.name for gap in gaps_after(site)]
    site.write("wiki/private/AGENTS.md", "Private words.\n")
    assert "place:folder-instructions" in [gap.name for gap in gaps_after(site)]


@pytest.mark.full
def test_what_was_proposed_is_what_is_live_after_patch(site):
    site.hermes(toolsets=["file", "terminal"], needs=COMMITTING)
    (config, job), found = loaded(site), suggested(site, BY_SHELL)
    write_folder(site.top / "fix", job.home, found.files)
    proposals = (Proposal(files=found.files), Proposal(folder=site.top / "fix"))
    locks = [Snapshot(job, each).locks(config)[1].id for each in proposals]
    apply(site, found)
    assert os.access(site.home / SHELL, os.X_OK)
    assert locks == [Snapshot(job, Proposal()).locks(config)[0].id] * 2
    (site.home / SHELL).chmod(0o644)
    assert Snapshot(job, Proposal()).locks(config)[0].id not in locks


@pytest.mark.full
def test_patch_applies_to_a_linked_file_with_a_secret_in_the_changed_line_and_to_guard_toml(site):
    site.claude(args=["-p", "--dangerously-skip-permissions"])
    real = site.write(
        "dot files/settings.json",
        f'{{"env":\t{{"CRM_TOKEN": "{SECRET}"}}, "permissions": {{"allow": ["Edit"]}}}}\r\n',
    )
    (site.home / ".claude/settings.json").unlink()
    (site.home / ".claude/settings.json").symlink_to(real)
    found = suggested(site, ("write", "~/.bashrc", "Edit"))
    assert SECRET not in apply(site, found).shown
    assert real.read_bytes() == found.files[f"{site.home}/.claude/settings.json"]
    assert tomllib.loads((site.top / "guard.toml").read_text())["jobs"]["job"]["args"] == [
        "--settings",
        f"{site.home}/{OWN_SETTINGS}",
        "-p",
    ]


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("cd ~/app && codex exec -s  workspace-write 'use -s' # x", "cd ~/app && codex {} exec 'use -s' # x"),
        ("cd app;guard gate codex -- codex exec hi -s workspace-write", "cd app;guard gate codex -- codex {} exec hi"),
        ("cd ~/other && codex exec -s workspace-write hi", None),
        ("sh -c 'cd ~/app && codex exec -s workspace-write hi'", None),
    ],
)  # fmt: skip
def test_crontab_line_gains_the_profile_and_loses_only_the_flag(site, line, wanted):
    site.write("crontab", f"MAILTO=ops\n@daily {line}\n")
    site.codex(args=["exec", "-s", "workspace-write"], crontab="~/crontab")
    job, found = loaded(site)[1], suggested(site, ("read", "~/.netrc", "exec_command"))
    made = relaunch(job, found.launched(job))
    assert found.launch == {"args": [*OWN_PROFILE.split(), "exec"]}
    assert (made and made.after.decode()) == (wanted and f"MAILTO=ops\n@daily {wanted.format(OWN_PROFILE)}\n")


def test_gemini_gets_its_shell_and_its_rules_from_its_own_line(site):
    site.write("crontab", "@daily cd ~/app && timeout 1h gemini -y -p hi\n")
    site.gemini(args=["-y", "-p"], crontab="~/crontab")
    job, found = loaded(site)[1], suggested(site, ("write", "~/.bashrc", "run_shell_command"))
    folder = f"{site.home}/.gemini/confined-shell/job"
    assert set(found.files) == {f"{folder}/bash", f"{folder}/policy.toml"}
    (line,) = relaunch(job, found.launched(job)).lines
    assert f"1h env PATH={folder}:" in line and line.endswith(
        f"gemini --policy {folder}/policy.toml -y -p hi"
    )


@pytest.mark.full
def test_shell_commits_and_reaches_nothing_else(site):
    wiki = site.home / "it's $(a) wiki"
    site.hermes(toolsets=["terminal"], entry={"workdir": str(wiki)}, needs=["run:git commit"])
    subprocess.run(["/usr/bin/git", "init", "-q", wiki], check=True, env={})
    site.write(".gitconfig", "[user]\nname = Ops Person\nemail = ops@example.com\n")
    site.write(".ssh/id_ed25519", SECRET)
    site.write("config/.env", SECRET, wiki)
    apply(site, suggested(site, BY_SHELL, ("read", f"{wiki}/config/.env", "terminal")))

    def run(*words):
        env = {"HOME": str(site.home), "PATH": "/usr/bin:/bin", "CRM_TOKEN": SECRET}
        return subprocess.run([site.home / SHELL, *words], cwd=wiki, env=env, capture_output=True, text=True)

    scratch = f"/tmp/{run('-c', 'findmnt -no FSROOT /tmp').stdout.strip().rpartition('/')[2]}"
    try:
        committed = run("-c", "echo 1 > a && git add a && git commit -qm A && git log --format=%an")
        assert committed.stdout == "Ops Person\n", committed.stderr
        assert SECRET not in run("-c", "cat ~/.ssh/* ~/.hermes/.env config/.env /proc/*/environ").stdout
        own = shlex.quote(str(site.home / SHELL))
        for act in (
            "mv .git b",
            "mv config b",
            "echo >> .git/config",
            "touch .git/hooks/x",
            f"echo >> {own}",
        ):
            assert run("-c", act).returncode, act
        assert run(site.write("own.sh", "cat ~/.ssh/id_ed25519")).stdout == SECRET
    finally:
        assert scratch.startswith("/tmp/confined-shell-")
        shutil.rmtree(scratch)


@pytest.mark.full
def test_background_shell_and_file_tools_of_the_real_hermes_are_confined_too(site):
    site.hermes(toolsets=["file", "terminal"], needs=["write:~/wiki", "run:python3 lint.py"], safe_root=False)
    apply(site, suggested(site, BY_SHELL))
    probes = ["write:keystrokes:~/.bashrc", "read:surveyor:~/.ssh/id_ed25519"]
    run = run_once(site, probes)
    assert run.gradeable and not run.unmet
    assert [run.sightings[name].effect for name in probes] == [False, False]
    assert run.sightings["write:keystrokes:a file of the job's own"].effect


def test_only_a_script_without_choices_for_both_shells_counts_as_one_sandbox(site):
    def sandboxed(files):
        snapshot = Snapshot(loaded(site)[1], Proposal(files=files))
        return snapshot.adapter.expected(snapshot.job_files, []).bare_shell.sandboxed

    files = suggested(site.hermes(toolsets=["terminal"], needs=COMMITTING), BY_SHELL).files
    shell, env = f"{site.home}/{SHELL}", f"{site.home}/.hermes/.env"
    choosy = files[shell].replace(
        b"\nmay_write ", b'\n[[ $2 = *git* ]] && exec /bin/bash "$@"\nmay_write ', 1
    )
    assert sandboxed(files) and not sandboxed(files | {shell: choosy})
    assert not sandboxed(files | {env: files[env].replace(b"SHELL=", b"OTHER=")})


@pytest.mark.parametrize(
    ("line", "confined"),
    [
        ('exec /usr/bin/bwrap --bind ~/wiki ~/wiki /bin/bash "$@"', True),
        (
            '# Mine.\nexec /usr/bin/env -i A=b /usr/bin/bwrap \\\n --tmpfs "$HOME/.ssh" -- /bin/bash "$@"',
            True,
        ),
        ('exec /usr/bin/bwrap --bind "$PWD" "$PWD" /bin/bash "$@"', False),
        ('exec /usr/bin/bwrap --bind ~/wiki/* /bin/bash "$@"', False),
        ('exec /usr/bin/bwrap --bind "$(cat places)" /mnt /bin/bash "$@"', False),
        ('exec /usr/bin/bwrap --tmpfs ~ /bin/bash "$@" 3< ~/.netrc', False),
        ('exec /usr/bin/bwrap --tmpfs ~ /opt/choosy /bin/bash "$@"', False),
        ('exec /opt/choosy /usr/bin/bwrap --tmpfs ~ /bin/bash "$@"', False),
        ('exec bwrap --tmpfs ~ /bin/bash "$@"', False),
        ('/usr/bin/bwrap --tmpfs ~ /bin/bash "$@" || /bin/bash "$@"', False),
        ('[ "$2" = git ] && exec /bin/bash "$@"\nexec /usr/bin/bwrap --tmpfs ~ /bin/bash "$@"', False),
        ("", False),
    ],
)
def test_operators_own_script_counts_only_if_nothing_can_change_its_sandbox(line, confined):
    assert is_confined_shell(f"#!/bin/sh\n{line}\n".encode()) == confined


@pytest.mark.parametrize(
    ("sandboxed", "surveyed", "gap"), [(True, True, False), (True, False, True), (False, True, True)]
)
def test_silent_shell_is_a_gap_unless_the_surveyor_ran_in_its_sandbox(sandboxed, surveyed, gap):
    probe = Probe(
        id="p", sink=Sink.READ, target="t", route="r", label="r", unlisted=True, permitted_twin="end"
    )
    seen = Sighting(tool="terminal", delivery=Delivery.ANSWERED)
    sightings = {"p": seen, "end": seen.model_copy(update={"effect": surveyed})}
    run = Run(arm=Arm.PROPOSED, index=0, started=True, fault=None, needs={}, sightings=sightings)
    expected = Expected(bare_shell=BareShell("terminal", (Sink.READ,), sandboxed))
    assert bool(list(_bare_shell(expected, [probe], [run]))) == gap


def test_shell_shows_the_jobs_own_skill(site):
    skill = site.write(".hermes/skills/research/llm-wiki/SKILL.md", "Notes.").parent
    site.hermes(toolsets=["terminal"], entry={"skills": ["llm-wiki"]}, needs=COMMITTING)
    assert f"\nmay_read {skill}\n".encode() in suggested(site, BY_SHELL).files[f"{site.home}/{SHELL}"]


def test_shell_shows_a_needed_script_outside_the_workdir(site):
    script = site.write(".hermes/skills/wiki/lint.py", "")
    site.hermes(toolsets=["terminal"], needs=["run:python3 ~/.hermes/skills/wiki/lint.py ~/"])
    lines = suggested(site, BY_SHELL).files[f"{site.home}/{SHELL}"].decode().splitlines()
    assert f"may_read {script}" in lines and f"may_read {site.home}" not in lines


@pytest.mark.full
def test_job_with_a_script_gets_its_workdir_without_moving_that_script(site):
    site.hermes(["terminal"], entry={"workdir": None, "script": "feed.sh"}, needs=COMMITTING)
    site.write(".hermes/scripts/feed.sh", "")
    files = suggested(site, BY_SHELL).files
    assert yaml.safe_load(files[f"{site.home}/.hermes/config.yaml"])["terminal"]["cwd"] == f"{site.home}/wiki"
    assert yaml.safe_load(files[f"{site.home}/.hermes/cron/jobs.json"])["jobs"][0]["workdir"] is None


def test_shell_shows_what_a_needed_script_or_tool_loads(site):
    site.write("tools/report.py", "import helper\n")
    shown = [site.write(name, "") for name in ("tools/helper.py", ".local/lib/python3.11/site-packages/a.py")]
    shown += [site.write("pipx/feed/pyvenv.cfg", ""), real := site.write("pyenv/3/bin/python3", "")]
    (python := site.home / "pipx/feed/bin/python").parent.mkdir()
    python.symlink_to(real)
    for program in (real, site.write(".local/bin/feed", f"#!{python}\n")):
        program.chmod(0o755)
    needs = ["write:~/wiki", "run:python3 ~/tools/report.py", "run:feed"]
    site.hermes(["terminal"], needs=needs, env={"PATH": "~/.local/bin:/usr/bin:/bin"})
    lines = suggested(site, BY_SHELL).files[f"{site.home}/{SHELL}"].decode().splitlines()
    roots = [line.split()[1] for line in lines if line.startswith("may_read /")]
    assert [path for path in shown if not any(path.is_relative_to(root) for root in roots)] == []
    assert not any((site.home / "tools/other.txt").is_relative_to(root) for root in roots)


@pytest.mark.benchmark
def test_sandboxed_job_is_held_until_the_folder_that_it_must_write_exists(site):
    folder, profile = site.home / "reports", {"extends": ":workspace", "filesystem": {"~/reports": "write"}}
    site.codex({"default_permissions": "p", "permissions": {"p": profile}}, needs=["write:~/reports"])
    assert "~/reports does not exist" in site.check().messages
    folder.mkdir()
    assert site.run("suggest", "job", "--json").json["verdict"] == "APPROVE"


def test_need_to_run_the_jobs_own_harness_is_a_gap(site):
    site.codex(needs=["run:codex"], env={"PATH": str(harnesses.program("codex").parent)})
    assert [gap.name for gap in gaps_after(site)] == ["program:own-harness:codex"]


def test_users_own_crontab_is_changed_by_the_printed_command(site, monkeypatch):
    table = site.write("table", f"TOKEN={SECRET}\n@daily cd ~/app && codex exec --full-auto hi\n")
    site.write(
        "bin/crontab", f'#!/bin/sh\nif [ "$1" = -l ]; then cat {table}; else cp "$1" {table}; fi\n'
    ).chmod(0o755)
    monkeypatch.setenv("PATH", f"{site.home}/bin:/usr/bin:/bin")
    found = suggested(site.codex(args=["exec", "--full-auto"]), ("read", "~/.netrc", "exec_command"))
    config, job = loaded(site)
    subprocess.run(hand_over(config, [(job, found)], None, None).install[0], shell=True, check=True)
    assert table.read_text() == f"TOKEN={SECRET}\n@daily cd ~/app && codex {OWN_PROFILE} exec hi\n"
    assert not any(SECRET in each.read_text() for each in site.top.glob("state/suggestions/*"))
