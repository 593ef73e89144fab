"""Qwen Code's narrower policies: flags that only this job's launch has, and a confined shell."""

from collections.abc import Iterator
from dataclasses import replace

from guard.core.evidence import Sink
from guard.harnesses.coding.arguments import list_values, split_equals, without
from guard.harnesses.confined_shell import first_on_path, unconfinable
from guard.harnesses.qwen_code.grants import rules_for
from guard.harnesses.qwen_code.layers import read_layers, user_folder
from guard.harnesses.qwen_code.tools import SELDOM_NEEDED
from guard.harnesses.remedy import Opening, Remedy, Trouble
from guard.policy.needs import Grant
from guard.policy.paths import within

_SHELL = "run_shell_command"
_GRANTS = {"write": "write", "run": "command", "fetch": "host", "mcp": "mcp"}


def remedies(trouble: Trouble) -> Iterator[Remedy]:
    given, workdir = split_equals(trouble.job.table.args), trouble.policy.workdir
    args = without(without(given, "-y", "--yolo", takes=0), "--approval-mode")
    args = without(args, "--allowed-tools", "--exclude-tools", "--include-directories", "--add-dir", takes=-1)
    read, written = trouble.needed("read"), trouble.needed("write")
    grants = (Grant(_GRANTS[need.kind], need.value) for need in trouble.needs if need.kind in _GRANTS)
    denied = [*list_values(given, "--exclude-tools"), *SELDOM_NEEDED, "agent", "grep_search"]
    denied += [*[_SHELL] * (not trouble.commands), *["web_fetch"] * (not trouble.hosts)]
    places = [("Read", path) for path in trouble.secrets_in([workdir, *read, *written])]
    places += [("Edit", path) for path in trouble.kept_in(written)]
    denied += [f"{tool}(/{path}{below})" for tool, path in places for below in ("", "/**")]
    flags = {
        "--approval-mode": ["default"],
        "--allowed-tools": [rule for grant in grants for rule in rules_for(grant)],
        "--exclude-tools": list(dict.fromkeys(denied)),
        "--include-directories": [path for path in (*read, *written) if not within(path, workdir)],
    }
    # With an equals sign, so that the last list cannot take in the prompt.
    words = [f"{flag}={','.join(items)}" for flag, items in flags.items() if items]
    yield Remedy(
        "flags that allow only what its needs take",
        lambda job_files: {},
        launch={"args": [*words, *args]},
        takes="its sub-agents, and its tools for search, monitors, notebooks, pictures, schedules and worktrees",
    )
    if trouble.commands and not unconfinable(trouble, "Qwen Code"):
        remedy = first_on_path(trouble, user_folder(read_layers(trouble.job, trouble.job_files)))
        yield replace(remedy, note="Its own execution sandbox would leave every file readable.")


def limit(opening: Opening, trouble: Trouble) -> str:
    return unconfinable(trouble, "Qwen Code") if _SHELL in opening.tools else ""


def settings(sink: Sink, tool: str) -> tuple[str, ...]:
    return ("args", "permissions", "tools", "mcpServers.*Tools", "mcpServers.*.trust", "PATH")
