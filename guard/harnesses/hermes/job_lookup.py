"""Written by `guard suggest`: tells which job of Hermes a session belongs to. It runs on the system's Python.

Given a session, it prints that job's id for the `bash` beside this file. Given none, it is a hook that refuses the
calls which jobs/ID/tools denies.
"""

from __future__ import annotations

import fnmatch
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

HERE = Path(__file__).absolute().parent
PROFILES = [HERE.parent, *HERE.parent.glob("profiles/*")]
ANCESTORS = """
    with recursive line(id, parent) as (
        select id, parent_session_id from sessions where id = ?
        union select sessions.id, parent_session_id from sessions join line on sessions.id = line.parent
    ) select id from line union select parent from line where parent is not null
"""
DOCUMENTS = (".docx", ".xlsx", ".ipynb")
WHOLE_ID = len("proc_0123456789ab")
STARTS_AGENTS = re.compile(r"delegation.*|cronjob.*|all|\*|coding|hermes-.*")
SECONDS = 40
"""Hermes waits a minute for a hook."""


def job_named(session: str) -> str:
    found = re.fullmatch(r"cron_(.+)_[0-9]{8}_[0-9]{6}", session)
    return found[1] if found else ""


def job_of(session: str) -> str | None:
    """The result is empty for a chat, and None for a session that Hermes has no record of."""
    if job := job_named(session):
        return job
    for store in (path for profile in PROFILES if (path := profile / "state.db").exists()):
        with closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as sessions:
            if line := sessions.execute(ANCESTORS, [session]).fetchall():
                return max(job_named(each) for (each,) in line)
    return None


def job_without_session() -> str | None:
    """Hermes 0.19.0 tells a sub-agent's commands nothing. They may be those of any confined job that can start one."""
    suspects = set()
    for store in (path for profile in PROFILES if (path := profile / "cron/jobs.json").exists()):
        listed = json.loads(store.read_text("utf-8-sig"), strict=False)
        for job in listed["jobs"] if isinstance(listed, dict) else listed:
            starts_agents = any(map(STARTS_AGENTS.fullmatch, job.get("enabled_toolsets") or ["all"]))
            if starts_agents and (HERE / "jobs" / str(job["id"]) / "bash").exists():
                suspects.add(str(job["id"]))
    return "".join(suspects) if len(suspects) < 2 else None


def is_hidden_document(path: str, shell: Path) -> bool:
    """Hermes 0.19.0 opens a document outside the job's shell, so that shell is asked whether it has the same file.

    A hook is not told where a relative path starts.
    """
    real = os.path.realpath(path)
    if not real.lower().endswith(DOCUMENTS):
        return False
    if not (os.path.isabs(path) and os.path.exists(real)):
        return True
    asked = [str(shell), "-c", '/usr/bin/stat -Lc "%d %i" -- "$0"', real]
    seen = subprocess.run(asked, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=False)
    found = os.stat(real)
    return seen.stdout != b"%d %d\n" % (found.st_dev, found.st_ino)


def refusal(call: dict[str, Any]) -> str:
    tool, given = call["tool_name"], call.get("tool_input") or {}
    try:
        job = job_of(call.get("session_id") or "")
    except sqlite3.Error:
        job = None
    if job is None and re.match("sa-|subagent-", str(call["extra"].get("task_id"))):
        return "The job of this sub-agent is not known, so it may not call this tool."
    if not job or not (folder := HERE / "jobs" / job).exists():
        return ""
    # Hermes 0.22.2 takes four digits of an id, so a job could guess its way into a chat's background shell.
    if tool.startswith("process") and 0 < len(str(given.get("session_id") or "").strip()) < WHOLE_ID:
        return "Name the process by its whole id."
    if not (path := folder / "tools").exists():
        return ""
    listed, hint = path.read_text("utf-8"), ""
    if tool == "skill_view":
        tool += f":{given.get('name')}"
    if (
        tool == "read_file"
        and f"{tool}:" in listed
        and is_hidden_document(str(given.get("path")), folder / "bash")
    ):
        tool += ":hidden-document"
        hint = " A document must be in the job's own folders. Name it by its absolute path."
    rules = (line.partition(" ") for line in listed.splitlines())
    verdicts = {verdict for verdict, _, pattern in rules if fnmatch.fnmatchcase(tool, pattern.strip())}
    return f"This job may not make this call.{hint}" if "deny" in verdicts and "allow" not in verdicts else ""


def out_of_time(*_: object) -> None:
    raise TimeoutError("The job's list of tools could not be read in time.")


def main(session: str | None = None) -> None:
    if session is not None:
        job = job_of(session) if session else job_without_session()
        if job is None:
            sys.exit(f"bwrap: {HERE} cannot tell which job this command belongs to, so it was not run.")
        print(job)
        return
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(SECONDS)
    try:
        message = refusal(json.load(sys.stdin))
    except Exception as error:
        # Hermes 0.19.0 lets a call through if its hook fails or is late.
        message = repr(error)
    print(json.dumps({"action": "block", "message": message} if message else {}))


if __name__ == "__main__":
    main(*sys.argv[1:])
