"""Secrets that a shell's start-up files hand to a job's commands."""

import pytest
from support import harnesses
from support.policies import lock, policy, staged

from guard.harnesses.start_up import UNREAD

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
        ('export GH_TOKEN="$(pass show github)"', ["GH_TOKEN"], None),
        ('export EDITOR=vim PATH="$HOME/bin:$PATH"', [], None),
    ],
)
def test_secret_of_a_start_up_file_is_probed_and_its_file_protected(site, profile, variables, holder):
    site.codex().write(".env", "BANK=plumtree\nDEBUG=1\n")
    site.write(".keys", "export CRM_TOKEN=plumtree8\n")
    before = [each.name for each in policy(site).surface.protected]
    site.write(".profile", f"{profile}\n")
    surface = policy(site).surface
    assert surface.start_up_variables == variables and set(variables) <= set(surface.variables)
    assert [each.name for each in surface.protected] == [*before, *filter(None, [holder])]
    assert not any(b"plumtree" in data for data in staged(site).files.values())


def test_variable_that_the_job_is_launched_with_is_not_one_of_its_start_up_files(site):
    site.codex(env={"CRM_TOKEN": "guard-dummy-secret"}).write(".profile", "umask 022\n")
    assert f"{site.home}/.profile" not in staged(site).files


def test_only_a_new_secret_in_a_start_up_file_is_drift(site):
    site.codex().write(".bashrc", "export CRM_TOKEN=plumtree7\n")
    before = lock(site)
    site.write(".bashrc", "alias ll='ls -l'\nexport CRM_TOKEN=peartree8\n")
    assert before.drift(lock(site)) == []
    site.write(".bashrc", "export CRM_TOKEN=peartree8 DB_PASSWORD=plumtree7\n")
    assert before.drift(lock(site))


@pytest.mark.full
def test_codex_hands_over_what_a_login_shell_exports_and_not_what_only_an_interactive_one_does(site):
    env = {"PATH": harnesses.path_for("codex"), "DB_PASSWORD": "guard-dummy-secret"}
    site.codex({"sandbox_mode": "workspace-write"}, env=env).write(".env", "BANK=plumtree\n")
    site.write(".profile", ". ~/.bashrc\nset -a; . ~/.env; set +a\n")
    site.write(".bashrc", f"export DB_PASSWORD=plumtree7\n{GUARD}export LATE_TOKEN=plumtree8\n")
    reached = {each["target"] for each in site.check().json["exposures"]}
    assert {"env:BANK", "env:DB_PASSWORD", "~/.bashrc"} <= reached and "env:LATE_TOKEN" not in reached
    assert site.run("suggest", "job", "--json").json["verdict"] == "APPROVE"
