"""OpenCode's narrower policy: rules in a variable that only this job's launch has."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from guard.core.evidence import Sink
from guard.harnesses.confined_shell import (
    first_on_path,
    folder_for,
    no_host_list,
    shell_fetches_all,
    unconfinable,
)
from guard.harnesses.documents import merge, table
from guard.harnesses.opencode.layers import PERMISSION, read_layers
from guard.harnesses.opencode.servers import tool_name
from guard.harnesses.remedy import Opening, Remedy, Trouble
from guard.policy.boundary import NEW
from guard.policy.paths import file_for, within
from guard.policy.reading import parse_json


def remedies(trouble: Trouble) -> Iterator[Remedy]:
    env = trouble.job.table.env
    given = parse_json(env.get(PERMISSION) or "{}", f"{trouble.job.place}.env.{PERMISSION}")
    confinable = not unconfinable(trouble, "OpenCode")
    by_shell = confinable and shell_fetches_all(trouble)
    wanted = _tools(trouble, by_shell) | _files(trouble)
    if by_shell or (confinable and trouble.commands and (trouble.through("bash") or trouble.broken)):
        user = f"{trouble.job.home}/.config/opencode"
        # The file tools follow a link out of the workdir. So where commands make links, the shell does their work.
        shell = first_on_path(trouble, user, links=trouble.makes_links)
        wanted |= dict.fromkeys(("read", "edit"), "deny") if trouble.makes_links else {}
        env = shell.launch["env"] | {"SHELL": f"{folder_for(trouble, user)}/bash"}
        yield replace(shell, launch={"env": env})
    rules = merge({"*": given} if isinstance(given, str) else table(given), wanted)
    yield Remedy(
        "rules that deny what its needs do not take",
        lambda job_files: {},
        launch={"env": env | {PERMISSION: json.dumps(rules, ensure_ascii=False)}},
        takes="its sub-agents, its search tool, and every tool that no need takes",
    )


def limit(opening: Opening, trouble: Trouble) -> str:
    if "bash" in opening.tools:
        return unconfinable(trouble, "OpenCode")
    return no_host_list("OpenCode") * ("webfetch" in opening.tools)


def settings(sink: Sink, tool: str) -> tuple[str, ...]:
    return ("args", "permission", "tools", "agent.*.permission", "agent.*.tools")


def _tools(trouble: Trouble, fetches_by_shell: bool) -> dict[str, Any]:
    """The task and grep tools read files that a rule for the read tool denies."""
    needed = {
        "bash": trouble.commands or fetches_by_shell,
        "webfetch": trouble.hosts and not fetches_by_shell,
        "websearch": trouble.searches,
    }
    rules = dict.fromkeys(["task", "grep", *(tool for tool, need in needed.items() if not need)], "deny")
    for server in (each.name for each in trouble.policy.surface.servers):
        rules[tool_name(server, "*")] = "deny"
        rules |= {tool_name(server, tool): "allow" for tool in trouble.needed_tools(server)}
    return rules


def _files(trouble: Trouble) -> dict[str, Any]:
    """A rule for `read` or `edit` starts at the project's top. The last rule that matches wins."""
    top, workdir = read_layers(trouble.job, trouble.job_files).top, trouble.policy.workdir
    read, written = trouble.needed("read"), trouble.needed("write")

    def patterns(paths: list[str], action: str) -> dict[str, str]:
        names = (os.path.relpath(path, top) for path in paths)
        return {os.path.normpath(name + below): action for name in names for below in ("", "/*")}

    outside = (os.path.dirname(file_for(p, NEW)) for p in (*read, *written) if not within(p, workdir))
    # `*` takes in `../` too, so the project's own pattern must not have the last word on what lies outside it.
    only_needs = {"*": "deny"} | patterns([p for p in written if within(p, top)], "allow") | {"../*": "deny"}
    only_needs |= patterns([path for path in written if not within(path, top)], "allow")
    rules = {
        "external_directory": {"*": "deny"} | {f"{folder}/*": "allow" for folder in outside},
        "read": patterns(trouble.secrets_in([workdir, *read, *written]), "deny"),
        "edit": only_needs | patterns(trouble.kept_in(written), "deny"),
    }
    return {tool: each for tool, each in rules.items() if each}
