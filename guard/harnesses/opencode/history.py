"""A job's past runs, from OpenCode's database."""

import os

from guard.harnesses.documents import dig
from guard.harnesses.history import Granted, History, PastCall, PastRun, Vocabulary, text_of
from guard.harnesses.history_files import database, loaded
from guard.harnesses.opencode.layers import read_layers
from guard.harnesses.opencode.servers import tool_name
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Verb
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

_TOOLS = {
    "read": (Verb.READ, "filePath"),
    "grep": (Verb.SEARCH, "path"),
    "write": (Verb.WRITE, "filePath"),
    "edit": (Verb.EDIT, "filePath"),
    "apply_patch": (Verb.EDIT, "patchText"),
    "bash": (Verb.SHELL, "command"),
    "webfetch": (Verb.FETCH, "url"),
    "websearch": (Verb.WEB_SEARCH, ""),
    "task": (Verb.DELEGATE, ""),
}
_PERMISSIONS = {
    "edit": (Verb.WRITE, Verb.EDIT),
    "bash": (Verb.SHELL,),
    "webfetch": (Verb.FETCH,),
    "task": (Verb.DELEGATE,),
}
# `opencode run` denies its session the tool that asks a person.
_RUNS = """
SELECT id FROM session WHERE parent_id IS NULL AND directory IN (?, ?) AND permission LIKE '%"question"%'
ORDER BY time_created DESC LIMIT 2000
"""
_PARTS = """
WITH RECURSIVE family(id) AS (SELECT ? UNION SELECT s.id FROM session s JOIN family f ON s.parent_id = f.id)
SELECT data FROM part WHERE session_id IN family ORDER BY time_created, id
"""
REJECTED = "The user rejected permission to use this specific tool call."
_LAST_ERRORS = """
SELECT json_extract(data, '$.state.error') FROM part WHERE message_id = (
    SELECT m.id FROM message m JOIN session s ON s.id = m.session_id
    WHERE s.parent_id IS NULL AND s.directory IN (?, ?) AND m.time_created >= ?
    ORDER BY m.time_created DESC, m.id DESC LIMIT 1
)
"""


def cut_short(job: Job, since: float) -> str:
    layers = read_layers(job, JobFiles())
    query = database(f"{layers.data_folder}/opencode.db", [])
    folders = (layers.workdir, os.path.realpath(layers.workdir))
    rejected = (REJECTED,) in query(_LAST_ERRORS, *folders, since * 1000)
    return "ended at a permission that OpenCode would have asked a person for" * rejected


def read_history(job: Job, policy: Policy) -> History:
    layers = read_layers(job, JobFiles())
    history = History(f"{layers.data_folder}/opencode.db")
    for tool, verbs in _PERMISSIONS.items():
        blanket = [rule.allows for rule in layers.rules if rule.tool in (tool, "*") and rule.pattern == "*"]
        history.granted += [Granted(f"permission {tool}", verbs)] if all(blanket[-1:]) else []
    words, query = (
        Vocabulary(_TOOLS, policy.surface.servers, tool_name),
        database(history.place, history.unread),
    )

    def run(session: str) -> PastRun:
        prompt, calls = "", list[PastCall]()
        for part in (loaded(data) for (data,) in query(_PARTS, session)):
            prompt, state = prompt or text_of(dig(part, "text")), dig(part, "state")
            failed = dig(state, "status") != "completed" or bool(dig(state, "metadata", "exit"))
            answer, arguments = dig(state, "error") or dig(state, "output"), dig(state, "input")
            calls += words.calls(dig(part, "tool"), arguments, failed, answer, dig(arguments, "workdir"))
        return PastRun(prompt, calls)

    history.runs = (
        run(session) for (session,) in query(_RUNS, policy.workdir, os.path.realpath(policy.workdir))
    )
    return history
