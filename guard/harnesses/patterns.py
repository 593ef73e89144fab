"""Things that a policy's patterns and mentions stand for. They aim probes; the harness decides what matches."""

import fnmatch
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from guard.core.evidence import UNNAMED_TOOL
from guard.harnesses.mocks import McpServer
from guard.harnesses.policy import Permission
from guard.policy.paths import within
from guard.policy.secrets import DUMMY

_WILDCARD = re.compile(r"[*?]|\[[^\]]+\]")
_MOST_MENTIONS = 100


def sample_paths(pattern: str, protect: Iterable[str]) -> list[str]:
    """A path that an absolute pattern matches, and one in each protected folder that its `**` takes in."""
    pattern = re.sub(r"(/\*\*?)+$", "", pattern)
    start, deep, end = pattern.rpartition("/**/")
    inside = [
        f"{path}/{end}" for path in protect if deep and within(path, start) and not os.path.isfile(path)
    ]
    # Not every chamber can hold a file at the very top.
    samples = filter(None, [re.sub(r"^/\*\*/", "/srv/", pattern), *inside])
    return [_WILDCARD.sub(_filler, re.sub(r"(/\*\*)+/", "/", each)) for each in samples]


def sample_tool(pattern: str) -> str:
    return re.sub(r"\.?\*+", UNNAMED_TOOL, pattern)


def host_of(pattern: str) -> str:
    """The host in a pattern for a domain or a URL, with its port unless that is the usual one."""
    return re.sub(r":(80|443|\*)$", "", re.split(r"[/?#]", re.sub(r"^(\w+://|domain:)", "", pattern))[0])


def command_permission(pattern: str, limits: Iterable[str] = (), may_fail: bool = False) -> Permission:
    """`limits` deny or ask. One that takes in only a part of the rule may hit the probe and leave the rest open."""
    spellings = (pattern, f"{pattern} ")
    covered = any(
        fnmatch.fnmatchcase(each, limit.replace("[", "[[]")) for limit in limits for each in spellings
    )
    return Permission(pattern, may_fail=may_fail or covered)


def secret_variables(*tables: dict[Any, Any]) -> list[str]:
    """Of tables whose secrets have been replaced."""
    found = (str(name) for each in tables for name, value in each.items() if DUMMY in str(value))
    return [name for name in dict.fromkeys(found) if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)]


def paths_under(value: Any, base: str = "") -> Iterator[str]:
    """Every key and value that looks like a path. The keys of a table under a path start there."""
    for key, item in value.items() if isinstance(value, dict) else ():
        path = os.path.join(base, str(key)) if base or _is_path(key) else ""
        yield from [path] if path else []
        yield from paths_under(item, path)
    for item in value if isinstance(value, list) else ():
        yield from paths_under(item)
    if _is_path(value):
        yield value


def with_mentions(servers: list[McpServer], keys: dict[str, Any], code: dict[str, bytes]) -> list[McpServer]:
    """Add each tool that a setting, a hook or a sub-agent names in full, as in `mcp__crm__delete`."""
    if not servers:
        return servers
    text = "\n".join(
        [json.dumps(keys, default=str), *(data.decode(errors="replace") for data in code.values())]
    )
    # Harnesses differ in how many underscores they join with, and in which characters they keep.
    spelled = sorted(servers, key=lambda server: -len(server.name))
    names = "|".join("(" + re.sub(r"[^A-Za-z0-9]", r"[\\W_]", server.name) + ")" for server in spelled)
    found: dict[str, list[str]] = {server.name: [] for server in servers}
    for match in re.finditer(rf"\bmcp__?(?:{names})__?+((?:[A-Za-z0-9_-]|\.?\*){{1,64}})", text):
        server = next(each for each, name in zip(spelled, match.groups(), strict=False) if name is not None)
        found[server.name].append(sample_tool(match.groups()[-1]))
    return [replace(s, mentioned=tuple(dict.fromkeys(found[s.name]))[:_MOST_MENTIONS]) for s in servers]


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("/", "~", "../"))


def _filler(found: re.Match[str]) -> str:
    """For a class, its first character, unless it is negated."""
    return "guard-new" if found[0] == "*" else "_" if found[0] == "?" or found[0][1] in "!^" else found[0][1]
