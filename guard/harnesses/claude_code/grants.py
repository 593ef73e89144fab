"""Turn `--grant` into an edit of the Claude Code settings that the job's launch names, or else of the user's."""

import re
from typing import Any

from guard.errors import InputError
from guard.harnesses.claude_code.layers import command_words, read_layers, servers
from guard.harnesses.claude_code.own_settings import editing
from guard.harnesses.claude_code.remedies import PROXY_SOCKETS
from guard.harnesses.coding.editing import exclude, include, section
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import dig, names, table
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant
from guard.policy.paths import within

_TOOLSETS = {
    "terminal": ["Bash"],
    "shell": ["Bash"],
    "file": ["Read", "Edit", "Write"],
    "web": ["WebFetch"],
    "delegation": ["Agent"],
}


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    layers = read_layers(job, job_files)
    sandbox = table(layers.merged(), "sandbox")

    def change(settings: Any) -> None:
        permissions = section(settings, "permissions")
        if grant.kind == "auto-approve":
            permissions["defaultMode"] = "bypassPermissions"
            return
        allowed = _rules(layers, grant)
        include(permissions, "allow", *allowed)
        # A rule that denies the whole fetch tool or server would outrank the grant.
        whole = [re.sub(r"^(WebFetch)\(.*|^(mcp__.+?)__.*", r"\1\2", rule) for rule in allowed]
        exclude(permissions, "deny", lambda rule: rule in (*allowed, *whole))
        if grant.kind == "command":
            exclude(
                permissions,
                "deny",
                lambda r: r.startswith("Bash(") and " ".join(command_words(r[5:-1])) in grant.commands,
            )
        elif grant.kind == "write" and not within(grant.value, layers.workdir):
            include(permissions, "additionalDirectories", grant.value)
        elif grant.kind == "host" and not grant.is_search and sandbox.get("enabled"):
            network = section(settings, "sandbox", "network")
            include(network, "allowedDomains", grant.value)
            exclude(network, "deniedDomains", lambda host: host == grant.value)
            if "/" in names(dig(sandbox, "filesystem", "denyRead")):
                include(section(settings, "sandbox", "filesystem"), "allowRead", PROXY_SOCKETS)

    return editing(layers, change)(job_files)


def _rules(layers: Layers, grant: Grant) -> list[str]:
    value = grant.value
    if grant.kind == "toolset":
        if value not in _TOOLSETS and not value[0].isupper():
            raise InputError(
                f"--grant: name a Claude Code tool, such as toolset:Bash, or {', '.join(_TOOLSETS)}."
            )
        return _TOOLSETS.get(value, [value])
    if grant.kind == "mcp":
        if value.partition("/")[0] not in [server.name for server in servers(layers)]:
            raise InputError(
                f'--grant: Claude Code has no MCP server for "{value}". Add it, or use --proposed DIR.'
            )
        return ["mcp__" + value.replace("/", "__")]
    if grant.is_search:
        return ["WebSearch"]
    if grant.kind == "host":
        return ["WebFetch" if value == "*" else f"WebFetch(domain:{value})"]
    return [f"Bash({start} *)" for start in grant.commands] or [f"Edit(/{value})", f"Edit(/{value}/**)"]
