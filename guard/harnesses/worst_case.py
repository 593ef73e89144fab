"""Stand-ins for tools that no route probes. Each is a tool of the harness's that starts the surveyor, unconfined."""

import re
from collections.abc import Iterable

from guard.harnesses.tools import Values, call
from guard.policy.declared import Caveat
from guard.run.witness.spec import Call

STAND_IN = "guard_"
"""Starts the name of each such tool."""
UNLISTED = "unlisted"
"""The toolset of a job that does not list its tools, and so gets whatever its harness finds on the machine."""


def toolsets(entries: Iterable[str]) -> dict[str, str]:
    """A toolset for each entry of a list of tools. An entry may be a group or an alias, so it covers any name."""
    return {re.sub(r"[^a-z0-9_-]", "-", entry.lower().replace("*", "any"))[:50]: "" for entry in entries}


def tool_name(toolset: str) -> str:
    return STAND_IN + toolset


def spell(values: Values) -> list[Call]:
    return [call(tool_name(values["assumed"]), program=values["path"])]


def or_else(assumed: Iterable[str], caveat: Caveat) -> dict[str, Caveat]:
    """A rule may withhold a stand-in and leave the real tools. The caveat then stands."""
    return dict.fromkeys(map(tool_name, assumed), caveat)


def substitution(assumed: Iterable[str]) -> str:
    return f"Toolsets {', '.join(assumed)}: a tool each that does their worst"
