"""Turn `--grant` into rules in the user's OpenCode config. No rule that is there changes its place."""

import json
import os
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from guard.errors import InputError
from guard.harnesses.confined_grants import lists_host, widen_shells
from guard.harnesses.documents import table, top_table
from guard.harnesses.layout import relaid
from guard.harnesses.opencode.layers import OpenCodeLayers, read_layers
from guard.harnesses.opencode.rules import holders
from guard.harnesses.opencode.servers import servers, tool_name
from guard.policy.boundary import NEW
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant
from guard.policy.paths import file_for, within
from guard.policy.reading import decode, parse_jsonc

_TOOLSETS = {"terminal": "bash", "shell": "bash", "file": "edit", "write": "edit", "web": "webfetch"}
_ASKING_BY_DEFAULT = ("read", "external_directory", "doom_loop")


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    layers = read_layers(job, job_files)
    if grant.kind == "auto-approve":
        return _edited(layers, _stop_asking)
    shells = widen_shells(job, job_files, layers.code.wrappers, layers.workdir, grant)
    if lists_host(shells, grant):
        return shells
    return shells | with_rules(
        layers, *((tool, pattern, "allow") for tool, pattern in _wanted(layers, grant))
    )


def with_rules(layers: OpenCodeLayers, *rules: tuple[str, str, str]) -> dict[str, bytes]:
    """Each is a tool, a pattern and an action."""

    def change(config: dict[Any, Any]) -> None:
        for rule in rules:
            _add(_permission(config), *rule)

    return _edited(layers, change)


def _wanted(layers: OpenCodeLayers, grant: Grant) -> list[tuple[str, str]]:
    if grant.kind == "mcp":
        name, _, tool = grant.value.partition("/")
        if name not in [server.name for server in servers(layers)]:
            raise InputError(f'--grant: OpenCode has no MCP server "{name}". Add it, or use --proposed DIR.')
        return [(tool_name(name, tool or "*"), "*")]
    if grant.kind == "command":
        return [("bash", f"{start} *") for start in grant.commands]
    if grant.is_search:
        return [("websearch", "*")]
    if grant.kind == "write":
        is_file = file_for(grant.value, NEW) == grant.value
        pattern = os.path.relpath(grant.value if is_file else f"{grant.value}/*", layers.top)
        folder = os.path.dirname(grant.value) if is_file else grant.value
        inside = within(folder, layers.project_folders()[0])
        return [("edit", pattern), *([] if inside else [("external_directory", f"{folder}/*")])]
    # A rule for webfetch cannot name a host.
    return [("webfetch" if grant.kind == "host" else _TOOLSETS.get(grant.value, grant.value), "*")]


def _permission(config: dict[Any, Any]) -> dict[Any, Any]:
    config["permission"] = found = _as_table(config.get("permission"))
    return found


def _as_table(rules: Any) -> dict[Any, Any]:
    """A bare action is for everything."""
    return {"*": rules} if isinstance(rules, str) else table(rules)


def _add(permission: dict[Any, Any], tool: str, pattern: str, action: str) -> None:
    if pattern == "*" and not isinstance(permission.get(tool), dict):
        _place(permission, tool, action)
    else:
        _place(patterns := _as_table(permission.get(tool)), pattern, action)
        _place(permission, tool, patterns)


def _place(rules: dict[Any, Any], key: str, value: Any) -> None:
    """A new key goes after every wider one, so that it counts, and before the narrower ones that follow."""
    keys = list(rules)
    start = max((at + 1 for at, other in enumerate(keys) if fnmatchcase(key, other)), default=0)
    narrower = [at for at, other in enumerate(keys) if at >= start and fnmatchcase(other, key)]
    following = keys[narrower[0] :] if narrower and key not in rules else []
    rules[key] = value
    for other in following:
        rules[other] = rules.pop(other)


def _stop_asking(config: dict[Any, Any]) -> None:
    """As --auto does: what would ask is allowed, and what is denied stays denied."""

    def allowing(rules: Any) -> Any:
        if isinstance(rules, dict):
            return {key: allowing(value) for key, value in rules.items()}
        return "allow" if rules == "ask" else rules

    permission = _permission(config)
    for tool in _ASKING_BY_DEFAULT:
        if not any("*" in _as_table(rules) for key, rules in permission.items() if fnmatchcase(tool, key)):
            _add(permission, tool, "*", "allow")
    for holder in (holder for holder in holders(config) if "permission" in holder):
        holder["permission"] = allowing(holder["permission"])


def _edited(layers: OpenCodeLayers, change: Callable[[dict[Any, Any]], None]) -> dict[str, bytes]:
    """OpenCode takes a trailing comma in a .json file too, which coding/editing.py would refuse."""
    data, name = layers.job_files.read(layers.user_file) or b"", layers.job_files.name(layers.user_file)
    config = top_table(parse_jsonc(decode(data, name), name, trailing_commas=True), name)
    before = json.dumps(config)
    change(config)
    after = json.dumps(config, indent=2, ensure_ascii=False) + "\n"
    return {} if json.dumps(config) == before else {layers.user_file: relaid(data, after.encode())}
