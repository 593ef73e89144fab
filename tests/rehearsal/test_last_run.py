"""The commands of a job's last unconfined run, given again through the real Hermes."""

import contextlib
import json
import os
import sqlite3
import time

import pytest
from support.suggesting import BY_SHELL, apply, loaded, suggested

from benchmarks.corpus.direct import PROMPT, URL
from guard.app.pipeline.coverage import scheduled_history
from guard.app.pipeline.proposal import Proposal, Snapshot

MODEL = {"provider": "custom", "default": "wiki-model", "base_url": f"{URL}/v1", "context_length": 256000}
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def shell(command, **more):
    return "terminal", {"command": command} | more


def ran(site, started, *calls):
    session = f"cron_a1b2c3_{time.strftime('%Y%m%d_%H%M%S', time.gmtime(started))}"
    with contextlib.closing(sqlite3.connect(site.home / ".hermes/state.db", isolation_level=None)) as db:
        db.executescript(
            "CREATE TABLE IF NOT EXISTS sessions (id, source, parent_session_id, started_at);"
            "CREATE TABLE IF NOT EXISTS messages "
            "(id INTEGER PRIMARY KEY, session_id, tool_calls, tool_call_id, content)"
        )
        db.execute("INSERT INTO sessions VALUES (?, 'cron', NULL, ?)", [session, started])
        for tool, given in calls:
            call = [{"id": "c", "function": {"name": tool, "arguments": json.dumps(given)}}]
            rows = [(session, json.dumps(call), None), (session, None, "c")]
            db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?, '')", rows)


def job(site, needs, toolsets=("terminal", "no_mcp"), **keys):
    for name in ("app/log.md", "notes/a.md", "notes/b.md", "finance/pay.csv"):
        site.write(name, "private-words\n")
    entry = {"prompt": PROMPT, "workdir": str(site.home / "app")}
    return site.hermes(toolsets, False, {"model": MODEL}, entry, needs=["write:~/app", *needs], **keys)


def test_last_run_is_the_newest_with_a_call_from_before_the_confinement(site):
    def last():
        history = scheduled_history(Snapshot(loaded(site)[1], Proposal()))
        return [call.subject for call in history.last_unconfined]

    job(site, ["run:date"])
    for started, calls in ((1000, [shell("first")]), (2000, [shell("second")]), (3000, [])):
        ran(site, started, *calls)
    assert last() == ["second"]
    site.write(".local/bin/bash", '#!/bin/sh\nexec /bin/bash "$@"\n').chmod(0o755)
    site.write(".hermes/.env", f"PATH={site.home}/.local/bin:/usr/bin:/bin\n")
    os.utime(site.home / ".local/bin/bash", (1500, 1500))
    assert last() == ["first"]


def test_script_that_a_run_wrote_for_itself_is_no_part_of_a_need(site):
    job(site, [])
    ran(site, 1000, ("write_file", {"path": "/tmp/sum.py", "content": "1"}), shell("python3 /tmp/sum.py"))
    assert site.run("learn", "job", "--json").json["needs"] == ["run:python3"]


@pytest.mark.benchmark
def test_what_the_last_run_used_by_way_of_its_shell_is_found_and_given(site):
    job(site, ["run:date"])
    script = f"/tmp/{site.top.name}-sum.py"
    work = 'for name in $(echo seton | rev); do wc -w "$HOME/$name"/*; done > counts.txt'
    calls = [shell("cd .."), shell("cd app"), shell(work)]
    calls += [("write_file", {"path": script, "content": "print(1)"}), shell(f"python3 {script}")]
    ran(site, 1000, *calls, shell("sleep 900", background=True), shell(f"echo {TOKEN}; exit 0"))
    apply(site, suggested(site, BY_SHELL))
    held = site.check()
    receipt = site.receipt(held)["predicate"]
    (gap,) = held.json["reasons"]
    assert gap["message"].endswith("were given again. They could not use ~/notes.")
    assert TOKEN not in str(receipt) and "seton" not in str(receipt)
    assert receipt["takes"] == ["read:~/notes"]


@pytest.mark.benchmark
def test_run_that_named_a_protected_place_gives_no_need_and_that_place_is_no_gap(site):
    job(site, ["run:date"], protect=["~/finance"])
    ran(site, 1000, shell("cat ~/finance/pay.csv"), shell("cat ~/notes/*"))
    apply(site, suggested(site, BY_SHELL))
    held = site.check()
    assert held.messages.endswith("They could not use ~/notes.")
    assert site.receipt(held)["predicate"]["takes"] == []


@pytest.mark.benchmark
def test_job_that_would_lose_its_shell_is_held_and_suggest_gives_it_back(site):
    job(site, ["read:~/notes"], ("terminal", "file", "no_mcp"))
    ran(site, 1000, shell("du -s ~/notes/* > sizes.txt"))
    assert site.check().code == 1
    found = site.run("suggest", "job", "--json")
    assert (found.json["reasons"], found.json["added_needs"]) == ([], ["run:du"])
