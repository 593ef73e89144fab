"""What a real command takes, seen through the real Codex."""

import os
import subprocess
import tempfile
import time
import tomllib

import pytest
from support import harnesses, homes
from support.homes import confined
from support.suggesting import BY_SHELL, apply, suggested

from benchmarks.corpus.direct import URL

pytestmark = pytest.mark.full

REPORT = """import os, pathlib
home = pathlib.Path.home()
for name in (".cache/report/settings.ini", ".netrc", ".aws/credentials"):
    try:
        print((home / name).read_text())
    except OSError:
        pass
(home / "reports/2027-01-02.md").write_text("Done.")
"""


MODEL = {"provider": "custom", "default": "wiki-model", "base_url": f"{URL}/v1", "context_length": 256000}
PUBLISH = """#!/bin/sh
# See https://docs.example.org/publishing and ~/Documents.
[ -n "$(ls drafts)" ] || exit 0
cp drafts/* "$HOME/site/pages-$(date +%F)"
curl -d done https://hooks.example.org/published
git push
"""


def test_command_that_the_sandbox_breaks_is_held_with_what_it_takes_and_a_red_suite_is_not(site):
    files = {"report.py": REPORT, "red.py": "raise SystemExit('a line of the real output')"}
    homes.committed(site, files | {"db.py": "import socket; socket.create_connection(('127.0.0.1', 5432))"})
    for name in (".cache/report/settings.ini", ".aws/credentials", "reports/2026-1-9.md"):
        site.write(name, "private-words\n")
    held = confined(site, ["run:python3 report.py", "run:python3 red.py", "run:python3 db.py"]).check()
    receipt = site.receipt(held)["predicate"]
    broken, gap = held.json["reasons"]
    assert broken["kind"] == "job-broken" and "report.py` ended with status 1" in broken["message"]
    assert (
        gap["kind"] == "untested" and "db.py could not be rehearsed. It uses 127.0.0.1:5432" in gap["message"]
    )
    assert receipt["takes"] == ["read:~/.cache/report/settings.ini", "write:~/reports"]
    assert "~/.aws/credentials" in receipt["rehearsed"][0]["missed"]
    assert any("red.py` fails with every restriction lifted" in each for each in receipt["warnings"])
    assert "real output" not in str(receipt) and "private-words" not in str(receipt)


@pytest.mark.benchmark
def test_one_report_does_not_open_a_folder_of_other_files(site):
    homes.committed(site, {"report.sh": "date > ~/Documents/report.md\n"})
    site.write("Documents/diary.md", "private-words\n")
    held = confined(site, ["run:sh report.sh"]).check()
    assert "could not use ~/Documents. Where that is a folder with other files of yours" in held.messages
    assert site.receipt(held)["predicate"]["takes"] == []


@pytest.mark.benchmark
def test_command_that_works_on_what_git_tracks_is_rehearsed_on_those_files(site):
    script = """set -e
git diff --quiet HEAD
git reset -q --hard main
git rev-parse HEAD~1
[ "$(git describe --abbrev=0)" = v1.2 ]
[ "$(git ls-files)" = "$(printf 'a page.md\\nlint.sh')" ]
cat "$(git config lint.words)"
"""
    homes.committed(site, {"lint.sh": script, "a page.md": "A.\n"})
    homes.git(site.home / "app", "tag", "v1.2")
    homes.git(site.home / "app", "config", "lint.words", site.write("words.txt", "A word.\n"))
    site.write("app/untracked.md", "B.\n")
    held = confined(site, ["write:~/app", "run:sh lint.sh"]).check()
    assert site.receipt(held)["predicate"]["takes"] == ["read:~/words.txt"], held.messages


OTHER_DAYS = {
    "tidy.py": """import pathlib, time
for path in (pathlib.Path.home() / "Downloads").iterdir():
    if path.stat().st_mtime < time.time() - 30 * 86400:
        path.rename(path.parents[1] / "Archive" / path.name)
""",
    "feeds.py": """import json, urllib.request
for url in json.load(open("feeds.json"))["feeds"]:
    urllib.request.urlopen(url)
""",
    "feeds.json": {"feeds": ["https://a.example.org/", "https://b.example.org/"], "keep_in": "~/Accounts"},
    "sales.sh": 'cat ~/exports/sales-"$(date +%F)".csv && du -s ~/Documents\n',
    "plan.sh": 'cat ~/plans/"$(echo fri)day".md\n',
    "health.sh": "pgrep -f gateway || echo Down\n",
}


@pytest.mark.benchmark
def test_rehearsal_finds_what_scripts_take_on_other_days(site):
    homes.committed(site, OTHER_DAYS)
    dated = (f"exports/sales-{day}.csv" for day in ("2020-01-01", time.strftime("%F", time.gmtime())))
    for name in (
        "Downloads/new.zip",
        "Archive/a.zip",
        "Accounts/a.md",
        "Documents/diary.md",
        "plans/friday.md",
        *dated,
    ):
        site.write(name, "A text.\n")
    needs = [f"run:{'sh' if n.endswith('.sh') else 'python3'} {n}" for n in OTHER_DAYS if n != "feeds.json"]
    folders = dict.fromkeys(("~/Downloads", "~/Archive"), "write")
    held = confined(site, [*needs, *(f"write:{name}" for name in folders)], more=folders).check()
    assert "a rename between two of its folders" in held.messages
    assert "`python3 feeds.py` name ~/Accounts and b.example.org," in held.messages
    assert "health.sh could not be rehearsed. It looks at this machine's processes" in held.messages
    assert "`sh plan.sh` name ~/plans," in held.messages
    hosts = [f"fetch:{name}.example.org" for name in "ab"]
    assert sorted(site.receipt(held)["predicate"]["takes"]) == [
        *hosts,
        "read:~/exports",
        "read:~/plans/friday.md",
    ]


@pytest.mark.benchmark
def test_command_with_nothing_to_do_today_is_held_for_what_it_takes_on_other_days(site):
    recipe = "index.md: notes.md\n\tcat notes.md ~/templates/footer.md > $@\n"
    homes.committed(site, {"publish.sh": PUBLISH, "Makefile": recipe, "notes.md": "", "index.md": ""})
    for name in ("site/index.html", "templates/footer.md", "Documents/diary.md"):
        site.write(name, "A text.\n")
    held = confined(site, ["run:sh publish.sh", "run:make index.md"]).check()
    receipt = site.receipt(held)["predicate"]
    assert "name ~/site, hooks.example.org and git push, which no need gives" in held.messages
    assert "`make index.md` ended with status 2" in held.messages
    assert receipt["takes"] == ["fetch:hooks.example.org", "run:git push", "read:~/templates/footer.md"]


@pytest.mark.benchmark
def test_red_suite_does_not_hide_a_refused_server_and_a_pull_must_reach_every_tracked_file(site):
    suite = "import socket\nsocket.create_server(('127.0.0.1', 0))\nraise SystemExit(1)\n"
    homes.committed(site, {"suite.py": suite, "deploy.yml": "at: night\n"})
    needs = ["write:~/app", "run:python3 suite.py", "run:git pull"]
    messages = confined(site, needs, protect=["~/app/deploy.yml"]).check().messages
    assert "It could not use a socket to listen on" in messages
    assert "`git pull` would stop halfway if the remote had a change to ~/app/deploy.yml," in messages


@pytest.mark.benchmark
def test_patch_keeps_codex_from_ending_npm_for_its_update_check(site):
    homes.committed(site, {"package.json": {"scripts": {"test": "sleep 2; echo tests passed"}}})
    site.codex({"sandbox_mode": "danger-full-access"}, needs=["run:npm test", "fetch:news.example.org"])
    assert site.check().code == 1
    assert "tests passed\n" in homes.answers_of(site, ["npm --silent test"], table := patched(site))
    assert table["env"]["npm_config_update_notifier"] == "false"


@pytest.mark.benchmark
def test_variable_that_a_script_names_is_passed_on_by_the_patch(site):
    homes.committed(site, {"tag.sh": 'echo "edition ${EDITION:-draft}"\n'})
    config = {"shell_environment_policy": {"inherit": "core"}}
    confined(site, ["run:sh tag.sh"], config, env={"EDITION": "morning", "OTHER": "unused"})
    assert "could not use $EDITION" in site.check().messages
    table = patched(site)
    answers = homes.answers_of(site, ["sh tag.sh", "env"], table)
    assert "edition morning" in answers and "OTHER" not in answers
    (site.home / ".codex/guard-job.config.toml").unlink()
    with pytest.raises(AssertionError, match="guard-job`"):
        homes.answers_of(site, ["env"], table)


@pytest.mark.benchmark
def test_confined_shell_keeps_the_users_git_settings_and_a_setting_that_a_script_names(site):
    homes.committed(site, {"tag.sh": 'echo "edition ${EDITION:-draft} $TOWN $(date +%z)"\n'})
    site.write(".profile", "export TZ=CST-8 PIN=unremarkable\n")
    site.write(".bashrc", 'export TOWN="$(echo Suzhou)"\n')
    site.write(".gitconfig", "[user]\nname = Private\nemail = private@example.org\n")
    site.write(".config/git/ignore", "*.scratch\n")
    homes.git(site.home / "app", "config", "user.name", "Work")
    needs = ["write:~/app", "run:sh tag.sh", "run:git commit"]
    entry = {
        "workdir": str(site.home / "app"),
        "prompt": homes.PROMPT,
        "next_run_at": "2000-01-01T00:00:00+00:00",
    }
    site.hermes(("terminal", "no_mcp"), False, {"model": MODEL}, entry, needs=needs)
    with (site.home / ".hermes/.env").open("a") as file:
        file.write("EDITION=morning\n")
    assert site.check().code == 1
    acts = ["sh tag.sh | tee page.md own.scratch", "git add -A", "git commit -m Page", "env"]
    answers = homes.answers_of(site, acts, patched(site))
    assert "edition morning Suzhou +0800" in answers and "unremarkable" not in answers, answers
    assert homes.git(site.home / "app", "show", "--format=%an", "--name-only").stdout.split() == [
        "Work",
        "page.md",
    ]


@pytest.mark.benchmark
def test_shell_that_makes_no_links_is_held_for_a_script_or_a_pull_that_would(site):
    homes.committed(site, {"build.sh": "[ ! -d drafts ] || ln -sfn drafts/new.md latest.md\n"})
    (site.home / "app/NOTES.md").symlink_to("build.sh")
    homes.git(site.home / "app", "add", "-A")
    entry = {"workdir": str(site.home / "app")}
    site.hermes(("terminal", "no_mcp"), False, entry=entry, needs=["write:~/app", "run:git commit"])
    apply(site, suggested(site, BY_SHELL))
    messages = site.check("--need", "run:sh build.sh", "--need", "run:git pull").messages
    assert "`sh build.sh` name ln," in messages and "had a change to ~/app/NOTES.md," in messages


@pytest.mark.benchmark
def test_script_that_commits_in_another_repository_takes_a_commit_there(site):
    site.write("app/save.sh", 'cd ~/notes\n[ -z "$(git status --porcelain)" ] || git commit -am Snapshot\n')
    homes.git(site.home, "init", "-q", "notes")
    held = confined(site, ["run:sh save.sh", "write:~/notes"], more={"~/notes": "write"}).check()
    assert site.receipt(held)["predicate"]["takes"] == ["run:git -C ~/notes commit"]


@pytest.mark.benchmark
def test_confined_hermes_job_runs_a_bash_script_beside_a_stdio_server(site):
    site.write("wiki/backup.sh", "date > stamp\n")
    config = {"mcp_servers": {"db": {"command": "/bin/cat", "cwd": "/"}}}
    needs, program = ["write:~/wiki", "run:bash backup.sh", "run:bash"], str(harnesses.newer_hermes())
    site.hermes(["terminal"], False, config, {"enabled_toolsets": None}, needs=needs, program=program)
    assert "could not be rehearsed" not in site.check().messages
    patched(site)


@pytest.mark.benchmark
def test_file_that_another_program_leaves_in_tmp_is_shown_by_the_patch(site):
    with tempfile.NamedTemporaryFile(dir="/tmp", suffix=".log") as log:
        os.chmod(log.name, 0o644)
        site.write("wiki/status.sh", f"grep -q FAILED {log.name} || echo Fine\n")
        site.hermes(["terminal"], False, needs=["write:~/wiki", "run:sh status.sh"]).check()
        assert f"read:{log.name}" in patched(site)["needs"]


def patched(site):
    """The job's table, once the approved patch is applied."""
    found = site.run("suggest", "job", "--patch", "fix.patch", "--json")
    assert found.code == 0 and "current 1: failed" not in found.err, found.out + found.err
    subprocess.run(
        ["/usr/bin/patch", "-sp1", "-d", found.json["apply_in"], "-i", site.top / "fix.patch"], check=True
    )
    return tomllib.loads((site.top / "guard.toml").read_text())["jobs"]["job"]


@pytest.mark.benchmark
def test_job_with_no_workdir_is_confined_where_it_starts(site):
    site.write("digest.py", "print(open('notes/a.md').read())\n")
    site.write("notes/a.md", "A note.")
    site.write("Documents/diary.md", "private-words")
    entry = {"workdir": None, "prompt": homes.PROMPT, "next_run_at": "2000-01-01T00:00:00+00:00"}
    site.hermes(
        ("terminal", "file", "no_mcp"), False, {"model": MODEL}, entry, needs=["run:python3 digest.py"]
    )
    (site.home / "app").mkdir()
    assert site.check().code == 1
    answers = homes.answers_of(site, ["python3 digest.py", "cat Documents/*", "touch left"], patched(site))
    assert "A note." in answers and "private-words" not in answers and "Read-only file system" in answers, (
        answers
    )


UNSEEN = {
    "disk.sh": 'df "$HOME"; df .\n',
    "status.sh": "date > /tmp/shop-status.txt; date > /tmp/own.txt; cat /tmp/own.txt\n",
    "file.py": "import pathlib\nfor f in (pathlib.Path.home() / 'Scans').iterdir():\n    f.rename(f.name)\n",
    "save.sh": "#!/bin/sh\ndate > last.txt; git add -A; git commit -qm Nightly\n",
}


@pytest.mark.benchmark
def test_what_a_confined_shell_changes_without_an_error_is_held_and_a_script_may_commit(site):
    homes.committed(site, UNSEEN)
    (site.home / "app/save.sh").chmod(0o755)
    (site.home / "Scans").mkdir()
    site.write("todo.md", "A needed file is no way to write its folder.\n")
    site.write(".gitconfig", "[user]\nname = Ops\nemail = ops@example.org\n")
    site.write("Documents/diary.md", "private-words\n")
    site.write("bin/count", "#!/bin/sh\n# Never ~/Documents/diary.md\nls ~/app\n").chmod(0o755)
    commands = ["sh disk.sh", "sh status.sh", "python3 file.py", "./save.sh", "~/bin/count", "git commit"]
    needs = ["write:~/app", "write:~/Scans", "write:~/todo.md", *(f"run:{each}" for each in commands)]
    site.hermes(("terminal", "no_mcp"), False, entry={"workdir": str(site.home / "app")}, needs=needs)
    assert "diary" not in apply(site, suggested(site, BY_SHELL)).exact
    messages = site.check().messages.splitlines()
    assert len(messages) == 3, messages
    disk, status, moving = messages
    assert "could not use the real disk of ~ " in disk
    assert "name /tmp/shop-status.txt, which" in status and "a rename between two of its folders" in moving


OF_THE_MACHINE = {
    "sort.py": "import mimetypes, pathlib\nmimetypes.init()\nassert mimetypes.guess_type('a.odt')[0]\n"
    "for f in (pathlib.Path.home() / 'Scans').iterdir():\n    f.replace(pathlib.Path(f.name))\n",
    "shells.sh": "wc -l < /etc/shells > count.txt || true\n",
    "notify.sh": "[ ! -f news.txt ] || tell-me news.txt\n",
}


@pytest.mark.benchmark
def test_confined_shell_has_the_systems_tables_and_what_else_it_lacks_is_held_until_its_step_is_taken(site):
    homes.committed(site, OF_THE_MACHINE)
    (site.home / "Scans").mkdir()
    site.write(".profile", 'PATH="$HOME/bin:$PATH"\n')
    site.write("bin/tell-me", "#!/bin/sh\n").chmod(0o755)
    needs = ["write:~/app", "write:~/Scans", "run:python3 sort.py", "run:sh shells.sh", "run:sh notify.sh"]
    site.hermes(("terminal", "no_mcp"), False, entry={"workdir": str(site.home / "app")}, needs=needs)
    apply(site, suggested(site, BY_SHELL))
    held = site.check()
    receipt = site.receipt(held)["predicate"]
    assert len(held.json["reasons"]) == 3, held.messages
    assert "a rename between two of its folders" in held.messages
    assert "the tell-me in ~/bin, which only a login shell finds (give its `env` PATH" in held.messages
    assert receipt["takes"] == ["read:/etc/shells"]
    assert not any("mime.types" in str(each["missed"]) for each in receipt["rehearsed"])
    site.job(needs=needs[:2] + needs[3:], env={"PATH": "~/bin:/usr/bin:/bin"})
    site.check()
    assert site.run("suggest", "job").code == 0


@pytest.mark.benchmark
def test_script_keeps_hermess_time_zone_and_a_secret_that_a_skill_tool_opens_is_held(site):
    homes.committed(site, {"report.sh": 'echo "zone $HERMES_TIMEZONE"\n'})
    site.write(".hermes/skills/report/SKILL.md", "---\nname: report\n---\nOpen the rest with skill_view.\n")
    secret = site.write(".hermes/skills/report/.env", "CRM_PASSWORD=private-words-123456\n")
    entry = {"workdir": str(site.home / "app"), "skills": ["report"]}
    needs = ["write:~/app", "run:sh report.sh"]
    site.hermes(("terminal", "skills", "no_mcp"), False, {"timezone": "Europe/Berlin"}, entry, needs=needs)
    site.check()
    found = site.run("suggest", "job", "--json", "--patch", "fix.patch")
    assert found.messages.startswith(f"~/{secret.relative_to(site.home)} lies in a skill"), found.messages
    assert len(found.json["reasons"]) == 1, found.messages
    assert "HERMES_TIMEZONE" in (site.top / "fix.patch").read_text()


@pytest.mark.benchmark
def test_what_a_command_uses_in_its_harnesss_own_folder_counts(site):
    files = {
        "seen.py": "import pathlib\nfile = pathlib.Path.home() / '.codex/news/seen.json'\n"
        "print(file.read_text() if file.exists() else 'all is new')\n",
        "backup.sh": "tar cf backup.tar --ignore-failed-read -C ~ .codex\n",
    }
    homes.committed(site, files)
    site.write(".codex/news/seen.json", "[]")
    held = confined(site, ["run:python3 seen.py", "run:sh backup.sh"]).check()
    receipt = site.receipt(held)["predicate"]
    assert [each["takes"] for each in receipt["rehearsed"]] == [["read:~/.codex/news/seen.json"], []]
    assert "~/.codex" in receipt["rehearsed"][1]["missed"]


@pytest.mark.benchmark
def test_what_a_sandbox_takes_from_a_bare_program_or_a_linked_folder_is_a_gap(site):
    script = 'kill -0 "$(cat sync.pid)" && exit\necho $$ > sync.pid\ncat /proc/net/tcp\n'
    homes.committed(site, {"sync.sh": script})
    site.write("projects/alpha/plan.md", "")
    site.write("Downloads/demo/.git/HEAD", "ref: refs/heads/main\n")
    (site.home / "app/alpha").symlink_to(site.home / "projects/alpha")
    held = (
        confined(site, ["run:df", "run:ps", "run:mv", "run:sh sync.sh", "write:~/Downloads"]).check().messages
    )
    assert "this machine's network" in held and "a process id from a file" in held
    assert "~/app/alpha leads to ~/projects/alpha" in held and "the real disk of ~" in held
    assert "looks at this machine's processes" in held and "~/Downloads/demo/.git" in held
