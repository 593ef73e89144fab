"""A job's past runs, from its agent's transcripts. OpenClaw keeps those of scheduled runs for a day."""

import itertools
from collections.abc import Iterator
from typing import Any

from guard.harnesses.documents import dig
from guard.harnesses.history import MOST_RUNS, History, PastCall, PastRun, Vocabulary, listed, text_of
from guard.harnesses.history_files import database, loaded
from guard.harnesses.openclaw.layers import mcp_name, read_home
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Verb
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

_TOOLS = {
    "read": (Verb.READ, "path"),
    "write": (Verb.WRITE, "path"),
    "edit": (Verb.EDIT, "path"),
    "apply_patch": (Verb.EDIT, "input"),
    "exec": (Verb.SHELL, "command"),
    "web_fetch": (Verb.FETCH, "url"),
    "web_search": (Verb.WEB_SEARCH, ""),
    "sessions_spawn": (Verb.DELEGATE, ""),
}
_EVENTS = """
    SELECT session_id, event_json, event_zstd FROM transcript_events JOIN session_windows USING (session_id)
    WHERE instr(session_key, ?) ORDER BY session_windows.created_at DESC, session_id, seq
"""
_LONGEST_EVENT = 4 * 1024 * 1024


def read_history(job: Job, policy: Policy) -> History:
    home = read_home(job, JobFiles())
    history = History(f"{home.root}/agents/{home.agent}/agent/openclaw-agent.sqlite", by_id=True)
    words = Vocabulary(_TOOLS, policy.surface.servers, mcp_name)

    def runs() -> Iterator[PastRun]:
        rows = database(history.place, history.unread)(_EVENTS, f":cron:{home.stored['id']}")
        for _, events in itertools.islice(itertools.groupby(rows, lambda row: row[0]), MOST_RUNS):
            messages = [dig(loaded(text or _unpacked(packed)), "message") for _, text, packed in events]
            said = (text_of(dig(each, "content")) for each in messages if dig(each, "role") == "user")
            yield PastRun(next(said, ""), list(_calls(messages, words)))

    history.runs = runs()
    return history


def _unpacked(data: Any) -> bytes:
    import zstandard

    try:
        return zstandard.ZstdDecompressor().stream_reader(data).read(_LONGEST_EVENT)
    except (zstandard.ZstdError, TypeError):
        return b""


def _calls(messages: list[Any], words: Vocabulary) -> Iterator[PastCall]:
    ends = {str(dig(each, "toolCallId")): each for each in messages}
    for call in (part for each in messages for part in listed(dig(each, "content"))):
        if dig(call, "type") == "toolCall":
            end, name, arguments = ends.get(str(call.get("id"))), call.get("name"), call.get("arguments")
            if name == "tool_call":
                name, arguments = str(dig(arguments, "id")).rpartition(":")[2], dig(arguments, "args")
            failed = not end or bool(dig(end, "isError") or dig(end, "details", "exitCode"))
            yield from words.calls(name, arguments, failed, dig(end, "content"), dig(arguments, "workdir"))
