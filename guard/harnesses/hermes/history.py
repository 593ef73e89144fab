"""A job's past runs, from Hermes's state.db."""

import math
import os
import re
from dataclasses import replace
from typing import Any

from guard.harnesses.documents import dig
from guard.harnesses.hermes.build import find_install
from guard.harnesses.hermes.container import container_of
from guard.harnesses.hermes.layers import Layers, read_layers
from guard.harnesses.hermes.overview import has_toolset
from guard.harnesses.history import (
    MOST_RUNS,
    Granted,
    History,
    PastCall,
    PastRun,
    Vocabulary,
    listed,
    text_of,
)
from guard.harnesses.history_files import Query, database, loaded
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Verb
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

_TOOLS = {
    "read_file": (Verb.READ, "path"),
    "search_files": (Verb.SEARCH, "path"),
    "write_file": (Verb.WRITE, "path"),
    "patch": (Verb.EDIT, "path"),
    "terminal": (Verb.SHELL, "command"),
    "execute_code": (Verb.CODE, "code"),
    "web_extract": (Verb.FETCH, "urls"),
    "web_search": (Verb.WEB_SEARCH, ""),
    "delegate_task": (Verb.DELEGATE, ""),
    "skill_manage": (Verb.SKILL, ""),
}
_TOOLSETS = {
    "file": (Verb.READ, Verb.SEARCH, Verb.WRITE, Verb.EDIT),
    "terminal": (Verb.SHELL,),
    "code_execution": (Verb.CODE,),
    "web": (Verb.FETCH, Verb.WEB_SEARCH),
    "search": (Verb.WEB_SEARCH,),
    "delegation": (Verb.DELEGATE,),
}
_RUNS = (
    "SELECT id, started_at FROM sessions WHERE source = 'cron' AND id GLOB ? ORDER BY started_at DESC LIMIT ?"
)
_MESSAGES = """
WITH RECURSIVE family(id) AS (SELECT ? UNION SELECT s.id FROM sessions s JOIN family f ON s.parent_session_id = f.id)
SELECT session_id, tool_calls, tool_call_id, substr(content, 1, 100000) FROM messages
WHERE session_id IN family AND (tool_calls IS NOT NULL OR tool_call_id IS NOT NULL) ORDER BY id
"""
_FAILED = re.compile(r'"error": "[^"]|"exit_code": -?[1-9]|"success": false|\ATool \S+ does not exist')


def read_history(job: Job, policy: Policy) -> History:
    layers = read_layers(job, JobFiles(), find_install(job))
    history = History(f"{layers.root}/state.db", by_id=True)
    history.granted = [
        Granted(f"toolset {name}", verbs)
        for name, verbs in _TOOLSETS.items()
        if (name in layers.toolsets if name == "search" else has_toolset(layers, name))
        and (policy.surface.can_search or Verb.WEB_SEARCH not in verbs)
    ]
    words = Vocabulary(_TOOLS, policy.surface.servers, _mcp_name)
    query = database(history.place, history.unread)
    number = re.sub(r"[*?[]", r"[\g<0>]", str(layers.entry.get("id")))
    sessions = query(_RUNS, f"cron_{number}_{'[0-9]' * 8}_{'[0-9]' * 6}", MOST_RUNS)
    history.runs = (_run(query, session, words) for session, _ in sessions)
    since = _confined_since(job, layers)
    earlier = (name for name, started in sessions if isinstance(started, int | float) and started < since)
    history.last_unconfined = next(filter(None, (_run(query, name, words).calls for name in earlier)), [])
    return history


def _confined_since(job: Job, layers: Layers) -> float:
    """When the job's shell or its container's profile was written. No file tells that of any other confinement."""
    container = container_of(layers)
    if job.table.wrapper or job.table.image or (container and not container.profile):
        return 0
    files = [container.profile] if container else layers.code.wrappers
    return max((os.path.getmtime(path) for path in files if os.path.exists(path)), default=math.inf)


def _mcp_name(server: str, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", f"mcp__{server}__{tool}")


def _run(query: Query, session: str, words: Vocabulary) -> PastRun:
    asked: dict[tuple[Any, str], Any] = {}
    made, others = list[PastCall](), set[str]()
    for speaker, calls, answered, content in query(_MESSAGES, session):
        asked |= {(speaker, str(dig(call, "id"))): dig(call, "function") for call in listed(loaded(calls))}
        if call := asked.pop((speaker, answered), None):
            tool, arguments = dig(call, "name"), loaded(dig(call, "arguments"))
            if tool == "tool_call":
                tool, arguments = dig(arguments, "name"), dig(arguments, "arguments")
            elif tool == "patch" and dig(arguments, "patch"):
                arguments = {"path": arguments["patch"]}
            failed = bool(_FAILED.search(str(content)))
            known = list(words.calls(tool, arguments, failed, content, dig(arguments, "workdir")))
            written, in_background = text_of(dig(arguments, "content")), bool(dig(arguments, "background"))
            made += [replace(each, written=written, in_background=in_background) for each in known]
            others |= set() if known or failed else {str(tool)}
    return PastRun("", made, frozenset(others))
