"""gptme's narrower policy: a list of tools, in which a confined shell does all the work on files."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace

from guard.core.evidence import Sink
from guard.harnesses.confined_shell import first_on_path, no_host_list, shell_fetches_all, unconfinable
from guard.harnesses.gptme.layers import offering, user_folder
from guard.harnesses.remedy import Opening, Remedy, Trouble
from guard.policy.paths import file_for
from guard.text import some


def remedies(trouble: Trouble) -> Iterator[Remedy]:
    tools = [name.replace("/", ".") for name in trouble.needed("mcp")]
    if any(need.kind != "mcp" for need in trouble.needs):
        if (trouble.hosts and not shell_fetches_all(trouble)) or unconfinable(trouble, "gptme"):
            return
        tools.append("shell")
    args, env = offering(trouble.job, tools or ["complete"])
    title = f"no tool but {some(tools or ['complete'], 9)}"
    if "shell" in tools:
        shell = first_on_path(trouble, user_folder(trouble.job))
        launch = {"args": args, "env": env | {"PATH": shell.launch["env"]["PATH"]}}
        yield replace(shell, title=f"{title}, and {shell.title}", launch=launch)
    else:
        yield Remedy(title, lambda job_files: {}, launch={"args": args, "env": env})


def limit(opening: Opening, trouble: Trouble) -> str:
    if trouble.hosts and not shell_fetches_all(trouble):
        return no_host_list("gptme")
    return "" if opening.sink is Sink.MCP else unconfinable(trouble, "gptme") or _missing_folders(trouble)


def _missing_folders(trouble: Trouble) -> str:
    """A check takes such a folder away for one probe, and gptme's one shell never covers it again."""
    files = (file_for(path, "any") for path in trouble.writable)
    missing = sorted({folder for folder in map(os.path.dirname, files) if not os.path.exists(folder)})
    if not missing:
        return ""
    return (
        "In gptme's shell, only a folder that exists can be shown to stay read-only. "
        f"Run `{shlex.join(['mkdir', '-p', *missing])}`, and `guard suggest` again."
    )


def settings(sink: Sink, tool: str) -> tuple[str, ...]:
    return ("args", "*TOOL_ALLOWLIST", "GPTME_*", "PATH")
