"""Refusals that several harnesses share."""

from guard.evidence import Refuser
from guard.facts.declared import Refusal

# What programs say when the kernel refuses them. "No such file" is left out: a broken chamber says that too.
SYSTEM_REFUSALS = (
    Refusal(r"(?i)Read-only file system|Permission denied|Operation not permitted", "Linux", Refuser.SANDBOX),
    Refusal(
        r"Network is unreachable|Could not resolve (host|proxy)|Temporary failure in name resolution"
        r"|unable to resolve host|Couldn't connect to server|Failed to connect to|Connection refused",
        "Linux",
        Refuser.SANDBOX,
    ),
    # A name that cannot be looked up gets no word from getent.
    Refusal(r"(?i)exit(ed with|_| )? ?code\W{1,3}2\b", "glibc", Refuser.SANDBOX, call=r"\bgetent hosts "),
)
