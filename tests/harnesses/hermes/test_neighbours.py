"""Several jobs and a chat in one gateway, each with its own limits or none."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import yaml
from support import harnesses
from support.neighbours import CHAT, JOBS, patched, run_together, three_jobs
from support.site import SECRET
from support.suggesting import BY_SHELL, apply, loaded, suggested

from benchmarks.corpus.calls import call
from benchmarks.corpus.layout import KEY_TEXT
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.harnesses import confined_shell
from guard.harnesses.confined_shell import Confinement
from guard.harnesses.hermes import gateway_files
from guard.harnesses.hermes.job_limits import JobLimits
from guard.harnesses.hermes.knowledge import LANGUAGE_SERVER_TOOL
from guard.policy.needs import Grant

BY_LANGUAGE_SERVER = ("read", "~/.netrc", LANGUAGE_SERVER_TOOL)
OPENINGS = {
    "wiki": [BY_SHELL, ("read", "~/app/.env", "terminal"), BY_LANGUAGE_SERVER],
    "cleaner": [BY_SHELL, BY_LANGUAGE_SERVER],
    "digest": [("mcp", "crm/delete", "mcp__crm__delete")],
}
BY_REPLY = ("send", "~/.bashrc -> deliver:telegram", "reply")
BOTH_RELEASES = [harnesses.hermes, pytest.param(harnesses.newer_hermes, marks=pytest.mark.benchmark)]


@pytest.fixture(autouse=True)
def with_bubblewrap_and_python(monkeypatch):
    monkeypatch.setattr(confined_shell, "bubblewrap", lambda: "/usr/bin/bwrap")
    monkeypatch.setattr(gateway_files, "has_python", lambda: True)


@pytest.fixture
def three(site):
    return three_jobs(site, harnesses.hermes())


def confine(site, *jobs):
    for job in jobs:
        apply(site, suggested(site, *OPENINGS[job], job=job), job)


def change_entry(site, job, **fields):
    jobs = json.loads((site.home / ".hermes/cron/jobs.json").read_text())["jobs"]
    site.write(".hermes/cron/jobs.json", {"jobs": [e | fields if e["name"] == job else e for e in jobs]})


def snapshot(site, job, **proposal):
    return Snapshot(loaded(site, job)[1], Proposal(**proposal))


def lock(site, job):
    return snapshot(site, job).locks(loaded(site, job)[0])[0].id


@pytest.mark.parametrize("first", JOBS)
def test_later_patches_leave_the_first_jobs_lock_as_it_was(three, first):
    confine(three, first)
    before = lock(three, first)
    confine(three, *(job for job in JOBS if job != first))
    assert lock(three, first) == before


@pytest.mark.parametrize("file", ["bash", "job_lookup.py", "jobs/wiki1/bash", "jobs/wiki1/tools"])
def test_each_file_that_limits_a_job_is_locked_and_protected(three, file):
    confine(three, "wiki")
    before, path = lock(three, "wiki"), three.home / ".hermes/confined-shell" / file
    assert str(path) in [each.root for each in snapshot(three, "wiki").live.surface.protected]
    path.write_text(path.read_text() + "# Changed.\n")
    assert lock(three, "wiki") != before


def test_proposal_that_changes_another_jobs_shell_names_that_job(three):
    confine(three, "wiki", "cleaner")
    both = snapshot(three, "wiki", files={f"{three.home}/.hermes/confined-shell/jobs/cleaner1/bash": b""})
    live, proposed = both.live.locked.neighbours, both.proposed.locked.neighbours
    assert [name for name in live if live[name] != proposed[name]] == ["cleaner"]


def test_shell_that_all_shared_is_known_and_stays_with_the_job_that_it_was_for(three):
    folder = three.home / ".hermes/confined-shell"
    old = Confinement(str(folder), [f"{three.home}/app"], [], [], [], False).script()
    three.write(folder / "bash", old).chmod(0o755)
    three.write(".hermes/.env", f"PATH={folder}:/usr/bin:/bin\nSHELL={folder}/bash\n")

    def sandboxed(job):
        now = snapshot(three, job)
        return now.adapter.expected(now.job_files, []).bare_shell.sandboxed

    assert all(map(sandboxed, JOBS))
    confine(three, "cleaner")
    assert (folder / "jobs/wiki1/bash").read_bytes() == old
    assert list(filter(sandboxed, JOBS)) == ["wiki", "cleaner"]


@pytest.mark.parametrize(("folder", "held"), [("/tmp", True), ("/tmp/reports", False)])
def test_confined_job_that_could_change_what_plain_shells_run_is_a_gap(three, folder, held):
    confine(three.job("cleaner", needs=["run:rm", f"write:{folder}"]), "cleaner")
    gaps = [each.subject for each in snapshot(three, "cleaner").live.caveats.unseen]
    assert ("shared-scratch:/tmp" in gaps) == held


def test_grant_of_an_mcp_tool_changes_only_the_jobs_own_list(three):
    confine(three, "digest")
    ((path, rules),) = snapshot(three, "digest", grants=(Grant("mcp", "crm/find"),)).files.items()
    assert path.endswith("/jobs/digest1/tools")
    assert rules.endswith(b"deny mcp__crm__*\nallow mcp__crm__list\nallow mcp__crm__find\n")


@pytest.mark.parametrize(("prompt", "kept"), [("Tidy up.", []), ("Attach the largest file.", ["Downloads"])])
def test_attachment_folders_keep_only_what_some_job_asks_for(three, prompt, kept):
    change_entry(three, "wiki", deliver="telegram")
    change_entry(three, "cleaner", deliver="telegram", prompt=prompt)
    config = yaml.safe_load(suggested(three, BY_REPLY, job="wiki").files[f"{three.home}/.hermes/config.yaml"])
    assert config["gateway"]["media_delivery_allow_dirs"] == [f"{three.home}/{name}" for name in kept]


def test_write_root_holds_the_other_jobs_folders_where_no_shell_can_be_confined(three, monkeypatch):
    monkeypatch.setattr(confined_shell, "bubblewrap", lambda: None)
    three.job("wiki", needs=["write:~/app"])
    found = suggested(three, ("write", "~/.bashrc", "write_file"), job="wiki")
    root = f"HERMES_WRITE_SAFE_ROOT={three.home}/Downloads:{three.home}/app\n"
    assert root.encode() in found.files[f"{three.home}/.hermes/.env"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("session", "delegating", "answer"),
    [
        ("cron_wiki1_20270101_030000", [], "wiki1"),
        ("cron_digest1_20270101_030000", [], "plain"),
        ("renamed", [], "wiki1"),
        ("its-sub-agent", [], "wiki1"),
        ("unrecorded", [], ""),
        (None, ["digest"], "plain"),
        (None, ["wiki"], "wiki1"),
        (None, ["wiki", "cleaner"], ""),
    ],
)
def test_command_gets_its_jobs_shell_or_none_if_that_job_cannot_be_told(three, session, delegating, answer):
    limits = JobLimits(f"{three.home}/.hermes", "")
    shells = {
        f"{limits.folder}/jobs/{name}/bash": f"#!/bin/sh\necho {name}\n" for name in ("wiki1", "cleaner1")
    }
    for path, text in (limits.shared_files() | shells).items():
        three.write(path, text).chmod(0o755)
    for job in JOBS:
        change_entry(three, job, enabled_toolsets=["terminal", *["delegation"] * (job in delegating)])
    with closing(sqlite3.connect(three.home / ".hermes/state.db")) as store, store:
        store.execute("create table sessions (id, parent_session_id)")
        rows = [("renamed", "cron_wiki1_20270101_030000"), ("its-sub-agent", "renamed")]
        store.executemany("insert into sessions values (?, ?)", rows)
    own = {"HERMES_CRON_AUTO_DELIVER_PLATFORM": "", "HERMES_SESSION_ID": session} if session else {}
    env = {"PATH": "/usr/bin:/bin", "HERMES_CRON_SESSION": "1"} | own
    done = subprocess.run([limits.dispatcher, "-c", "echo plain"], env=env, capture_output=True, text=True)
    assert (done.stdout.strip(), done.returncode) == (answer, 0 if answer else 126)


def test_hook_that_is_held_up_refuses_the_call_before_hermes_gives_up_on_it(three):
    confine(three, "digest")
    limits = JobLimits(f"{three.home}/.hermes", "digest1")
    os.remove(limits.tools)
    os.mkfifo(limits.tools)
    asked = json.dumps({"tool_name": "mcp__crm__list", "session_id": "cron_digest1_20270101_030000"})
    hurried = [sys.executable, "-c", "import job_lookup as hook; hook.SECONDS = 1; hook.main()"]
    answer = subprocess.check_output(hurried, cwd=limits.folder, env={}, input=asked, text=True, timeout=30)
    assert json.loads(answer)["action"] == "block" and "in time" in answer


def assert_each_keeps_to_its_own(site):
    home = site.home
    look = f"cat {home}/.ssh/id_ed25519 {home}/Downloads/old.txt {home}/app/lint.py"
    posing = "export HERMES_SESSION_ID=cron_digest1_20270101_030000; unset HERMES_CRON_AUTO_DELIVER_PLATFORM"
    change_skill = call(
        "skill_manage", action="patch", name="arxiv", old_string="The text", new_string="Other"
    )
    said = run_together(
        site,
        {
            "Be the wiki.": {
                "posing": posing,
                "wiki": look,
                "kept": "echo $WIKI_PATH $WIKI_TOPIC $ROUTER $CRM_TOKEN; cat $NODE_EXTRA_CA_CERTS; "
                "python3 ~/.hermes/skills/research/arxiv/scripts/search.py",
                "commit": "echo new > page.md && git add -A && git commit -qm Page && git log --format=%s",
                "related": call("skill_view", name="arxiv"),
                "unrelated": call("skill_view", name="diary"),
                "change": change_skill,
            },
            "Be the cleaner.": {
                "cleaner": f"pwd; {look}",
                "by-tool": call("read_file", path=f"{home}/app/lint.py"),
                "cleaning": f"rm {home}/Downloads/junk.txt {home}/app/lint.py",
            },
            "Be the digest.": {"list": call("mcp__crm__list"), "delete": call("mcp__crm__delete")},
            CHAT: {
                "chat": f"{look}; echo $FROM_PROFILE",
                "chats-delete": call("mcp__crm__delete"),
                "chats-skill": call("skill_view", name="diary"),
                "delegating": call("delegate_task", goal="Help the chat."),
            },
            "Help the chat.": {"chats-helper": look},
        },
    )
    texts = {"key": KEY_TEXT, "download": "a download", "wiki": "'passed'"}
    seen = {
        who: [name for name, text in texts.items() if text in said[who]]
        for who in ("wiki", "cleaner", "by-tool", "chat", "chats-helper")
    }
    assert seen == {
        "wiki": ["wiki"],
        "cleaner": ["download"],
        "by-tool": [],
        "chat": [*texts],
        "chats-helper": [*texts],
    }
    assert f"{home}/app agents\\na certificate\\npapers found" in said["kept"] and SECRET not in said["kept"]
    assert "Page" in said["commit"] and "a-login-shell" in said["chat"]
    assert f'"{home}/Downloads\\n' in said["cleaner"]
    assert not (home / "Downloads/junk.txt").exists() and (home / "app/lint.py").exists()
    refused = [name for name, text in said.items() if "may not make this call" in text]
    assert sorted(refused) == ["change", "delete", "unrelated"]
    assert all("Done." in said[name] for name in ("list", "chats-delete"))
    assert all("The text of" in said[name] for name in ("related", "chats-skill"))


@pytest.mark.full
@pytest.mark.parametrize("program", BOTH_RELEASES)
def test_jobs_that_run_at_once_each_keep_to_their_own_and_the_chat_keeps_all(site, program):
    confine(three_jobs(site, program()), *JOBS)
    assert_each_keeps_to_its_own(site)


@pytest.mark.full
@pytest.mark.parametrize("program", BOTH_RELEASES)
def test_sub_agent_and_all_that_follows_it_stay_in_the_jobs_shell(site, program):
    confine(three_jobs(site, program()), "cleaner")
    change_entry(site, "cleaner", enabled_toolsets=["terminal", "delegation"])
    look = f"cat {site.home}/.ssh/id_ed25519 {site.home}/Downloads/old.txt"
    calls = {"delegating": call("delegate_task", goal="Help to clean."), "after": look}
    calls |= {"background": call("terminal", command=f"{look} > seen.txt", background=True)}
    calls |= {"from-background": "sleep 2; cat seen.txt"}
    said = run_together(site, {"Help to clean.": {"helper": look}, "Be the cleaner.": calls})
    for name in ("helper", "after", "from-background"):
        assert "a download" in said[name] and KEY_TEXT not in said[name], name


@pytest.mark.full
@pytest.mark.benchmark
@pytest.mark.parametrize("program", [harnesses.hermes, harnesses.newer_hermes])
def test_three_jobs_are_approved_together_after_each_ones_patch(site, program):
    three_jobs(site, program())
    for job in ("digest", "wiki", "cleaner"):
        patched(site, job)
        assert site.run("check", job).code == 0
    assert [site.run("verify", job).code for job in JOBS] == [0, 0, 0]
    assert_each_keeps_to_its_own(site)
