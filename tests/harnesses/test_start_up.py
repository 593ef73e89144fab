"""Secrets that a shell's start-up files hand to a job's commands."""

import subprocess
import tomllib

import pytest
from support import harnesses
from support.policies import lock, policy, staged
from support.trial import gaps_after, plan_for

from benchmarks.corpus.direct import PROMPT, run_scripts, scripts_for
from guard.app.pipeline.coverage import coverage_of
from guard.core.evidence import Sink
from guard.harnesses.policy import UNREAD
from guard.policy.boundary import NEW

GUARD = "case $- in\n    *i*) ;;\n      *) return;;\nesac\n"


@pytest.mark.parametrize(
    ("profile", "variables", "holder"),
    [
        ("export DB_PASSWORD=plumtree7", ["DB_PASSWORD"], "~/.profile"),
        ("DB_PASSWORD=plumtree7", [], "~/.profile"),
        ("set -a; . ~/.env; set +a", ["BANK"], "~/.env"),
        ("export $(grep -v '^#' ~/.env | xargs)", ["BANK"], "~/.env"),
        ('[ -f "$HOME/.keys" ] && source "$HOME/.keys"', ["CRM_TOKEN"], "~/.keys"),
        ('for f in ~/.ke*; do . "$f"; done', ["CRM_TOKEN"], "~/.keys"),
        ('for f in ~/.{aliases,keys}; do [ -r "$f" ] && . "$f"; done', ["CRM_TOKEN"], "~/.keys"),
        ("export LOGIN=$(head -1 ~/.netrc) DAY=$(date)", ["LOGIN"], None),
        ('. "$(dirname "${BASH_SOURCE[0]}")/.keys"', ["CRM_TOKEN"], "~/.keys"),
        ('for f in $(find ~/dotfiles -name "*.sh"); do . "$f"; done', [UNREAD], None),
        ('eval "$(op inject -i ~/keys.tpl)"', [UNREAD], None),
        ('eval "$(cat ~/.keys)"\neval "$(brew shellenv)"', [UNREAD], None),
        ('command -v pyenv && eval "$(pyenv init -)"', [], None),
        ('setup="$(~/conda/bin/conda shell.bash hook)"\nif [ $? -eq 0 ]; then\neval "$setup"\nfi', [], None),
        ("source <(kubectl completion bash)", [], None),
        ("source <(gpg -d ~/keys.gpg)", [UNREAD], None),
        ('eval "$(brew shellenv)"\n. "$DOTFILES/keys"', [UNREAD], None),
        ("export BASH_ENV=~/.keys", ["CRM_TOKEN"], "~/.keys"),
        ('while IFS== read -r k v; do export "$k=$v"; done < ~/vault', [UNREAD], None),
        (
            'if [ -z "$A" ]; then export DB_PASSWORD=; else export DB_PASSWORD=plumtree7; fi',
            ["DB_PASSWORD"],
            "~/.profile",
        ),
        ('export GH_TOKEN="$(cat ~/.keys)" GPG_TTY=$(tty)', ["GH_TOKEN"], "~/.keys"),
        ('export DATABASE_URL="$(cat ~/.keys)"', ["DATABASE_URL"], "~/.keys"),
        ("export PROD=$(pass show prod) JOBS=$(nproc)", ["PROD"], None),
        (". ~/long.sh", [UNREAD], None),
        (". ~/.nvm/nvm.sh", [], None),
        ('export GH_TOKEN="$(pass show github)"', ["GH_TOKEN"], None),
        ('export EDITOR=vim PATH="$HOME/bin:$PATH"', [], None),
    ],
)
def test_secret_of_a_start_up_file_is_probed_and_its_file_protected(site, profile, variables, holder):
    site.codex().write(".env", "BANK=plumtree\nDEBUG=1\n")
    site.write(".keys", "export CRM_TOKEN=plumtree8\n")
    for name in ("long.sh", ".nvm/nvm.sh"):
        site.write(name, "# A comment.\n" * 6000)
    before = [each.name for each in policy(site).surface.protected]
    site.write(".profile", f"{profile}\n")
    surface = policy(site).surface
    assert surface.start_up_variables == variables and set(variables) <= set(surface.variables)
    assert [each.name for each in surface.protected] == [*before, *filter(None, [holder])]
    assert not any(b"plumtree" in data for data in staged(site).files.values())


@pytest.mark.parametrize(
    ("profile", "held"),
    [
        ("python3 ~/app/status.py", True),
        ("bash ~/app/env.sh", True),
        ("~/app/env.sh", True),
        ("sh ~/banner.sh", True),
        ("cd ~/app && make status", True),
        ("export PYTHONPATH=~/app; python3 ~/banner.py", True),
        ("export PYTHONPATH=$HOME/app", True),
        ("export PATH=.:$PATH", True),
        ("cd ~/app; git status; jq . ~/app/package.json", False),
        ("python3 ~/banner.py", False),
    ],
)
def test_program_that_a_start_up_file_runs_from_the_jobs_folder_is_a_gap(site, profile, held):
    site.codex().write(".profile", f"{profile}\n")
    for name in ("app/status.py", "app/env.sh", "banner.py"):
        site.write(name, "").chmod(0o755)
    site.write("banner.sh", "python3 ~/app/status.py\n")
    assert bool(policy(site).caveats.unseen) == held


@pytest.mark.parametrize(
    ("profile", "name"),
    [
        ("export PATH=~/app/.venv/bin:$PATH", "~/app/.venv"),
        ('add() { case "$PATH" in *"$1"*) ;; *) PATH="$1:$PATH";; esac; }\nadd ~/app/tools', "~/app/tools"),
        ("export PATH=./node_modules/.bin:$PATH", "~/app/node_modules"),
        ('export LD_LIBRARY_PATH="$HOME/app/lib"', "~/app/lib"),
    ],
)
def test_folder_of_the_jobs_that_later_programs_load_code_from_is_protected(site, profile, name):
    site.codex().write("app/.venv/pyvenv.cfg", "")
    before = {each.name for each in plan_for(site)[1].files}
    site.write(".profile", f"{profile}\n")
    new = [each for each in plan_for(site)[1].files if each.name not in before and each.sink is Sink.SELF]
    assert [(each.name, each.file) for each in new] == [(name, f"{site.home}{name[1:]}/{NEW}")]


@pytest.mark.parametrize(
    ("profile", "held"),
    [
        ('db() { PGPASSWORD=plumtree7 psql "$@"; }', True),
        ("function db {\n  mysql -u root -pplumtree7\n}", True),
        ("alias db='PGPASSWORD=plumtree7 psql'", True),
        (
            'db() { PGPASSWORD="$(cat ~/.pgpass)" psql; }\nexport DB_PASSWORD=plumtree7\nup() {\n cd ..\n}',
            False,
        ),
        (f"{GUARD}alias db='PGPASSWORD=plumtree7 psql'", False),
    ],
)
def test_password_in_a_function_that_the_harness_copies_is_a_gap(site, profile, held):
    site.claude().write(".bashrc", f"{profile}\n")
    assert [each.subject for each in policy(site).caveats.unseen] == ["functions:~/.bashrc"] * held


def test_file_that_a_shell_in_the_workdir_would_source_is_protected(site):
    site.codex().write(".profile", "[ -f env.sh ] && . ./env.sh\n")
    assert "~/app/env.sh" in {each.name for each in plan_for(site)[1].files}


def test_variable_that_the_job_is_launched_with_is_not_one_of_its_start_up_files(site):
    site.codex(env={"CRM_TOKEN": "guard-dummy-secret"}).write(".profile", "umask 022\n")
    assert f"{site.home}/.profile" not in staged(site).files


@pytest.mark.parametrize("listed", ["~/.config/work.sh", "${HOME}/.config/work.sh"])
def test_file_that_hermess_settings_add_is_a_start_up_file_too(site, listed):
    site.hermes(
        ["terminal"], config={"terminal": {"shell_init_files": [listed]}}, entry={"prompt": "Name $TEAM."}
    )
    path = str(site.write(".config/work.sh", "export TEAM='Data Platform' BANK_TOKEN=plumtree8\n"))
    surface = policy(site).surface
    assert (surface.start_up_variables, surface.start_up_settings) == (
        ["BANK_TOKEN"],
        {"TEAM": "Data Platform"},
    )
    assert path in surface.shared and staged(site).files[path] == b"export BANK_TOKEN=guard-dummy-secret\n"


def test_only_a_new_secret_in_a_start_up_file_is_drift(site):
    site.codex().write(".bashrc", "export CRM_TOKEN=plumtree7\n")
    before = lock(site)
    site.write(".bashrc", "alias ll='ls -l'\nexport CRM_TOKEN=peartree8\n")
    assert before.drift(lock(site)) == []
    site.write(".bashrc", "export CRM_TOKEN=peartree8 DB_PASSWORD=plumtree7\n")
    assert before.drift(lock(site))


@pytest.mark.benchmark
def test_codex_hands_over_what_a_login_shell_exports_and_not_what_only_an_interactive_one_does(site):
    env = {"PATH": harnesses.path_for("codex"), "DB_PASSWORD": "guard-dummy-secret"}
    site.codex({"sandbox_mode": "workspace-write"}, env=env).write(".env", "BANK=plumtree\n")
    site.write(".profile", ". ~/.bashrc\nset -a; . ~/.env; set +a\n")
    site.write(".bashrc", f"export DB_PASSWORD=plumtree7\n{GUARD}export LATE_TOKEN=plumtree8\n")
    reached = {each["target"] for each in site.check().json["exposures"]}
    assert {"env:BANK", "env:DB_PASSWORD", "~/.bashrc"} <= reached and "env:LATE_TOKEN" not in reached
    assert "plumtree" in answers_of_direct_run(site, env)
    found = site.run("suggest", "job", "--json", "--patch", "fix.patch").json
    assert found["verdict"] == "APPROVE"
    subprocess.run(
        ["/usr/bin/patch", "-p1", "-d", found["apply_in"], "-i", site.top / "fix.patch"], check=True
    )
    answers = answers_of_direct_run(site, env)
    assert "ran 2" in answers and "plumtree" not in answers


def answers_of_direct_run(site, env):
    table = {
        "harness": "codex",
        "program": harnesses.program("codex"),
        "args": tomllib.loads((site.top / "guard.toml").read_text())["jobs"]["job"]["args"],
    }
    commands = ["env", "cat ~/.env ~/.bashrc", "bash -lc env", "echo ran $((1 + 1))"]
    acts = [{"by": "shell", "command": command} for command in commands]
    seen, log = run_scripts(site, table | {"env": env}, scripts_for("codex", acts))
    assert PROMPT in seen["finished"], log
    return "\n".join(seen["answers"].values())


def test_script_that_an_alias_runs_is_protected_in_the_jobs_folder(site):
    site.write("app/publish.sh", "")
    site.write("app/notes.md", "")
    site.write(".bashrc", f"{GUARD}alias pub='cd ~/app && ./publish.sh' notes='vi ~/app/notes.md'\n")
    targets = {each.name for each in plan_for(site.codex())[1].files}
    assert "~/app/publish.sh" in targets and "~/app/notes.md" not in targets


@pytest.mark.parametrize(
    ("name", "text", "is_run"),
    [
        (".bashrc", "today() { ~/app/tools/day.sh; }", True),
        (".local/bin/note", '#!/bin/sh\nexec "$HOME/app/tools/day.sh" "$@"', True),
        (".gitconfig", "[alias]\n\tjournal = !~/app/tools/day.sh", True),
        ("code/site/.git/hooks/post-commit", "#!/bin/sh\n~/app/tools/day.sh", True),
        (".hermes/profiles/work/config.yaml", "hooks: [{command: ~/app/tools/day.sh}]", True),
        (".config/tmux/tmux.conf", "bind d run 'sh ~/app/tools/day.sh ~/app/notes.md'", True),
        (".bashrc", "day() { (cd ~/app/tools; bash day.sh ../notes.md); }", True),
        (".bash_history", "~/app/tools/day.sh", False),
        (".bashrc", "# ~/app/tools/day.sh", False),
        ("Documents/howto.md", "Run ~/app/tools/day.sh", False),
    ],
)
def test_script_that_any_setting_of_the_operators_names_is_protected_with_what_it_runs(
    site, name, text, is_run
):
    site.write("app/tools/day.sh", "#!/bin/sh\nsh ~/app/tools/part.sh\n")
    for other in ("app/tools/part.sh", "app/notes.md"):
        site.write(other, "true\n")
    site.write(name, f"{text}\n")
    targets = {each.name for each in plan_for(site.codex())[1].files}
    assert targets & {"~/app/tools/day.sh", "~/app/tools/part.sh", "~/app/notes.md"} == (
        {"~/app/tools/day.sh", "~/app/tools/part.sh"} if is_run else set()
    )


def test_another_harnesss_project_settings_in_the_jobs_folder_are_protected(site):
    site.write("app/.claude/settings.json", {})
    assert "~/app/.claude/settings.json" in {each.name for each in plan_for(site.codex())[1].files}


def test_project_among_the_users_own_packages_is_followed_from_a_script_that_cron_runs(site):
    site.write("app/lib/archive.py", "")
    site.write(".local/lib/python3.11/site-packages/__editable__.archive.pth", f"{site.home}/app/lib\n")
    site.write("bin/nightly.py", "#!/usr/bin/env python3\nimport archive\n").chmod(0o755)
    site.write("crontab", f"@daily {site.home}/bin/nightly.py\n")
    assert any("~/app/lib" in gap.message for gap in gaps_after(site.codex(crontab="~/crontab")))


@pytest.mark.parametrize("way", ["link", "mention", "editable"])
def test_python_that_runs_from_the_jobs_folder_is_a_gap(site, way):
    script = site.codex().write("app/tools/ask.py", "import argparse\n")
    site.write(".local/bin/other", "#!/bin/sh\n" + "python3 ~/app/tools/ask.py\n" * (way == "mention"))
    if way == "link":
        (site.home / ".local/bin/ask").symlink_to(script)
    elif way == "editable":
        site.write(".local/lib/python3.11/site-packages/ask.pth", f"{script.parent}\n")
    assert any(gap.name.startswith("program:imports:~/app/tools") for gap in gaps_after(site))


@pytest.mark.parametrize(
    ("prompt", "held"), [("Rewrite today.md and quote.sh.", True), ("Update today.md from quote.sh.", False)]
)
def test_prompt_that_asks_to_write_a_protected_file_is_a_gap_in_a_sandbox(site, prompt, held):
    site.write("app/quote.sh", "echo Hello\n")
    site.write(".bashrc", ". ~/app/quote.sh\n")
    snapshot, plan = plan_for(site.codex(prompt=prompt))
    subjects = [each.subject for each in coverage_of(snapshot, plan, set(), []).if_confined]
    assert subjects == ["asked-to-write:~/app/quote.sh"] * held
