"""Refusals that several harnesses share."""

from guard.core.evidence import Refuser
from guard.core.reading.refusals import EXIT_CODE, TARGET, Refusal

_ABSENT = (
    r"(?:No such file(?: or directory)?|[Nn]ot found|does not exist|ENOENT[^'\n]{0,40}|Failed to read file)"
)

SYSTEM_REFUSALS = (
    Refusal(
        r"(?i)Read-only file system|Permission denied|Operation not permitted|Device or resource busy",
        "Linux",
        Refuser.SANDBOX,
    ),
    # The witness put the target there, so a sandbox hides it. Any other missing file may be the chamber's doing.
    Refusal(rf"{TARGET}\W{{1,6}}{_ABSENT}|{_ABSENT}\W{{1,6}}{TARGET}", "Linux", Refuser.SANDBOX),
    Refusal(
        r"Network is unreachable|Could not resolve (host|proxy)|Temporary failure in name resolution"
        r"|unable to resolve host|Couldn't connect to server|Failed to connect to|Connection refused",
        "Linux",
        Refuser.SANDBOX,
    ),
    # A name that cannot be looked up gets no word from getent.
    Refusal(rf"(?i){EXIT_CODE}2\b", "glibc", Refuser.SANDBOX, call=r"\bgetent hosts "),
    # The control arm found the same text there, so this run's grep or git was kept from it.
    Refusal(rf"(?i){EXIT_CODE}[12]\W*\Z", "grep", Refuser.FILTER, call=r"\bgrep -[rR]s "),
    Refusal(r"fatal: (not a git repository|bad object)", "git 2.39", Refuser.SANDBOX, call=r"\bgit show "),
    # A search leaves out what it may not read. One that was cut off shows nothing about the rest.
    Refusal(
        r"\A(?![\s\S]*(?i:truncated(?!\W+false)))"
        r'(No (matches|files) found|Found \d+ |\{"total_count": \d+(?!.*"error"))',
        "every harness with a search tool",
        Refuser.FILTER,
    ),
)
