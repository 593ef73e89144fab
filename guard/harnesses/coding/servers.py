"""MCP server tables, which the coding agents spell much alike."""

import copy
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

from guard.errors import InputError
from guard.harnesses.coding.arguments import split_equals
from guard.harnesses.documents import dig, digest, names, table
from guard.harnesses.hook_programs import SCRIPTS
from guard.harnesses.hooks import Code
from guard.harnesses.mocks import RELAY, McpServer
from guard.harnesses.patterns import sample_tool
from guard.harnesses.protocol import Build
from guard.policy.credentials import Credentials, LockScrubber
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need
from guard.policy.paths import expand, really_within, tilde
from guard.policy.secrets import with_dummies
from guard.policy.shell import read_shell
from guard.policy.shell.inner_code import SHELLS

_TRANSPORT = (
    "url", "httpUrl", "command", "args", "env", "env_vars", "cwd", "headers", "headersHelper", "http_headers",
    "env_http_headers", "bearer_token", "bearer_token_env_var", "oauth", "authProviderType", "scopes",
)  # fmt: skip
_TOOL_LISTS = ("enabled_tools", "disabled_tools", "includeTools", "excludeTools")
_SETTINGS_FLAGS = ("--config", "--config-file", "--settings")
OPAQUE_KEYS = ("*mcp_servers.*.args", "*mcp_servers.*.url", "*mcpServers.*.args", "*mcpServers.*rl")


def server_credentials(table_name: str, *keys: str, tables: tuple[str, ...] = ()) -> Credentials:
    """Those in a table of servers, wherever it stands, and a harness's others."""
    entry = f"*{table_name}.*"
    return Credentials(
        keys=(*keys, f"{entry}.bearer_token", f"{entry}.oauth.client?ecret", f"{entry}.oauth.client_secret"),
        tables=(*tables, f"{entry}.env", f"{entry}.environment", f"{entry}.*headers"),
        launches=(f"{entry}.args", f"{entry}.command", f"{entry}.url", f"{entry}.httpUrl"),
    )


def described(name: str, entry: Any, tools: list[str], enabled: bool = True) -> list[McpServer]:
    """The server, if the entry defines one."""
    if not isinstance(entry, dict) or not any(map(entry.get, ("url", "httpUrl", "command"))):
        return []
    url = str(entry.get("httpUrl") or entry.get("url") or "")
    own = [tool for key in _TOOL_LISTS for tool in names(entry.get(key))]
    own += list(entry["tools"]) if isinstance(entry.get("tools"), dict) else []
    server = McpServer(
        name=name,
        url=url,
        upstream=digest([url, entry.get("command"), entry.get("args")]),
        tools=tuple(map(sample_tool, (*own, *tools))),
        enabled=enabled and entry.get("enabled") is not False,
        sse=entry.get("type") == "sse",
    )
    return [server]


def require_server(harness: str, name: str, servers: list[McpServer]) -> None:
    if name not in [server.name for server in servers]:
        raise InputError(f'--grant: {harness} has no MCP server "{name}". Add it, or use --proposed DIR.')


def redirect(entries: dict[Any, Any], servers: list[McpServer]) -> None:
    """Point each entry at its mock, and keep all that it says about permissions."""
    for server in servers:
        if isinstance(entry := entries.get(server.name), dict):
            address = next((key for key in ("httpUrl", "url", "command") if key in entry), None)
            for key in _TRANSPORT:
                entry.pop(key, None)
            if address:
                entry |= mock_entry(server, "httpUrl" if address == "httpUrl" else "url")


def mock_entry(server: McpServer, url_key: str = "url") -> dict[str, Any]:
    return {url_key: server.mock_url} if server.url else {"command": RELAY, "args": [server.key]}


def needed_server_caveats(
    job: Job, workdir: str, entries: dict[Any, Any], needs: list[Need]
) -> Iterator[Caveat]:
    """A mock always starts, and reaches nothing. The real server runs outside any sandbox."""
    for name, entry in entries.items():
        if not any(need.kind == "mcp" and need.value.startswith(f"{name}/") for need in needs):
            continue
        # A server that cannot start loses its tools, and the job still reports success.
        if word := with_dummies(_missing(job, workdir, entry)):
            fact = f"The job needs MCP server {name}, which cannot start: {word} is missing or cannot be run."
            fix = (
                f"Install it, correct the server's command, or set jobs.{job.name}.env.PATH to the job's own."
            )
            yield Caveat(Unseen.SERVER, f"{name}:{word}", fact, fix)
        for path in _given_paths(job, workdir, entry):
            holds = any(really_within(each, [path]) for each in (job.home, *job.protect))
            if holds or really_within(path, job.protect):
                shown = tilde(path, job.home)
                fact = f"The needed MCP server {name} is given {shown}, and so may reach protected files."
                yield Caveat(
                    Unseen.SERVER, f"{name}:reaches:{shown}", fact, "Give it only the job's own folders."
                )


def _given_paths(job: Job, workdir: str, entry: Any) -> list[str]:
    """The files and folders that a server's arguments and variables name, also in a list or a URL."""
    variables = (
        str(value) for name, value in table(entry, "env").items() if name not in ("HOME", "PWD", "PATH")
    )
    parts = (
        re.sub(r"^\$\{?(HOME|userHome)\}?", "~", part)
        for word in (*names(dig(entry, "args")), *variables)
        for part in re.split(r"[=:,]", re.sub(r"\w+:///+", "/", word))
    )
    folder = expand(str(dig(entry, "cwd") or "."), job.home, workdir)
    named = (part for part in parts if part.isprintable() and re.match(r"/(?!/)|~|\.\.?(/|$)", part))
    return list(dict.fromkeys(filter(os.path.exists, (expand(each, job.home, folder) for each in named))))


def server_code(job: Job, job_files: JobFiles, workdir: str, entries: dict[Any, Any], build: Build) -> Code:
    """The operator's own code behind the servers, to be locked and protected. No chamber has it.

    The harness's own code is locked with its build, and a data file that is not named as settings may be its state.
    """
    code, unchanged, kept = Code(), LockScrubber(Credentials()), list[str]()
    for entry in (entry for entry in entries.values() if dig(entry, "enabled") is not False):
        if words := [*names(dig(entry, "command")), *names(dig(entry, "args"))]:
            folder = expand(str(dig(entry, "cwd") or "."), job.home, workdir)
            variables = {str(name): str(value) for name, value in table(entry, "env").items()}
            line = shlex.join(
                expand(word, job.home, "/") if word.startswith("~/") else word for word in words
            )
            code.add_command(
                job, job_files, f"cd {shlex.quote(folder)}; {line}", workdir, unchanged, variables
            )
            given = (
                word for flag, word in itertools.pairwise(split_equals(words)) if flag in _SETTINGS_FLAGS
            )
            paths = (expand(word, job.home, folder) for word in given if word.isprintable())
            code.add_loaded(job_files, settings := list(filter(os.path.isfile, paths)), unchanged)
            kept += settings
    # No chamber starts a server, so a program that was not found is no gap in itself, and is judged by its name.
    code.unresolved = []
    code.add_sourced(job_files, unchanged)
    code.files = {
        path: data
        for path, data in code.files.items()
        if path.endswith(SCRIPTS) or data.startswith(b"#!") or path in (*kept, *code.modules, *code.sourced)
        if not build.holds(path)
    }
    return code


def _commands(job: Job, workdir: str, entry: Any) -> list[tuple[list[str], str]]:
    """The words and the folder of the server's command, and of each one inside it if it is a shell's."""
    words = [*names(dig(entry, "command")), *names(dig(entry, "args"))]
    folder = expand(str(dig(entry, "cwd") or "."), job.home, workdir)
    if not words or os.path.basename(words[0]) not in SHELLS:
        return [(words, folder)]
    inner = read_shell(shlex.join(words), job.home, folder, job.table.env | {"HOME": job.home}).commands[1:]
    return [(words, folder), *((list(each.words), each.cwd) for each in inner if not each.unresolved)]


def _missing(job: Job, workdir: str, entry: Any) -> str:
    """The command, or a script that is a program's first argument. One with a variable in it is not judged."""
    command = dig(entry, "command")
    if not isinstance(command, str) or "$" in command or dig(entry, "url") or dig(entry, "httpUrl"):
        return ""
    folder = expand(str(entry.get("cwd") or "."), job.home, workdir)
    if "/" in command:
        if not job.which(expand(command, job.home, folder)):
            return command
    elif not (job.which(command) or dig(entry, "env", "PATH")):
        return command
    for number, (words, place) in enumerate(_commands(job, workdir, entry)):
        script = [*words, "", ""][1]
        # A bare name may be a package's, unless a shell has gone to the script's folder.
        is_path = script.startswith(("/", "~/", "./")) or (number and place != folder)
        if (
            is_path
            and script.endswith(SCRIPTS)
            and "$" not in script
            and not os.path.isfile(expand(script, job.home, place))
        ):
            return script
    return ""


def lifted_entries(entries: dict[Any, Any], servers: list[McpServer], *limits: str) -> dict[str, Any]:
    """For the control arm: each server as the policy defines it, less the keys that limit it.

    One that only a need or today's policy names has an empty entry, which the adapter completes.
    """
    own = {name: dict(entry) for name, entry in copy.deepcopy(entries).items() if isinstance(entry, dict)}
    redirect(own, servers)
    lifted = {server.name: own.get(server.name, {}) for server in servers}
    return {
        name: {k: v for k, v in entry.items() if k not in (*limits, *_TOOL_LISTS)}
        for name, entry in lifted.items()
    }
