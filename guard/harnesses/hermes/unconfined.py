"""Code that Hermes starts outside the agent's shell, and that no chamber runs: job scripts and MCP servers.

A check cannot see such code load a file of the job's, or fail in the confined shell. So each way to that is a gap.
"""

import os
import re
from collections.abc import Iterator

from guard.config.file import Job
from guard.config.job_folders import is_the_jobs
from guard.config.paths import expand, tilde
from guard.facts.declared import Caveat, Unseen
from guard.harnesses.documents import dig, names, table
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hooks import Code
from guard.harnesses.launcher import text_of
from guard.harnesses.python_modules import imports_from_its_folder

_GIVEN_A_SCRIPT = re.compile(r"\S*\b(python[\d.]*|node) (-u )?/|\S*\bpython[\d.]* -[IP]\b")
_STARTS_SHELL = re.compile(r"""((?<![\w/.-])bash|\$SHELL)["', ]+-[a-z]|["']SHELL["']""")
_INLINE_PYTHON = re.compile(r"""(python[\d.]*|sys\.executable)["', ]+-[cm]\b""")


def unconfined_caveats(job: Job, layers: Layers, scripts: Code, servers: list[str]) -> list[Caveat]:
    """`servers` are the scripts that start MCP servers."""
    if layers.script_only:
        return []
    texts = {path: os.fsdecode(data) for path, data in scripts.files.items() if path.endswith(".py")}
    inline = [
        path for path, text in texts.items() if layers.entry.get("workdir") and _INLINE_PYTHON.search(text)
    ]
    loading = (each for each in scripts.started if imports_from_its_folder(each))
    inline += [each.script for each in loading if _is_the_jobs(each.cwd, job, layers)]
    texts |= {path: text_of(path) for path in servers}
    # A chamber does run hooks and plugins, but nothing shows that one of them has failed.
    texts |= {path: os.fsdecode(data) for path, data in layers.code.files.items() if path.endswith(".py")}
    started = (path for path in (*scripts.commands, *layers.code.commands, *servers) if path.endswith(".py"))
    return [
        *_for_each(
            layers,
            "script-imports",
            inline,
            "starts Python with -c, -m or piped code in a folder that the job may write. It would run a module that "
            "the job leaves there, outside any sandbox.",
            "Give that Python the flag -P or -I.",
        ),
        *_for_each(
            layers,
            "script-folder",
            [path for path in started if _is_the_jobs(os.path.dirname(os.path.realpath(path)), job, layers)],
            "lies in a folder that the job may write. It would run a module that the job leaves beside it, outside any "
            "sandbox.",
            "Move it out of the job's folders.",
        ),
        # A shell script is safe from this, since the confined shell takes itself off that script's PATH.
        *_for_each(
            layers,
            "script-shell",
            [
                path
                for path, text in texts.items()
                if layers.code.wrappers and not path.endswith(".sh") and _STARTS_SHELL.search(text)
            ],
            "starts `bash` by name or by $SHELL, and so gets the agent's confined shell, where it may fail unseen.",
            "Have it start /bin/bash.",
        ),
        *_servers_in_the_jobs_folders(job, layers),
    ]


def _for_each(layers: Layers, kind: str, paths: list[str], fact: str, fix: str) -> Iterator[Caveat]:
    for name in dict.fromkeys(tilde(path, layers.home) for path in paths):
        yield Caveat(Unseen.PROGRAM, f"{kind}:{name}", f"{name} {fact}", fix)


def _servers_in_the_jobs_folders(job: Job, layers: Layers) -> Iterator[Caveat]:
    """A server with no `cwd` starts in `terminal.cwd`. `python3 -m`, `npx` and `uv run` all load code from there."""
    for name, server in table(layers.config, "mcp_servers").items():
        line = " ".join([*names(dig(server, "command")), *names(dig(server, "args"))])
        cwd = str(dig(server, "cwd") or dig(layers.config, "terminal", "cwd") or "")
        if not (dig(server, "command") and cwd.startswith(("/", "~"))) or _GIVEN_A_SCRIPT.match(line):
            continue
        if _is_the_jobs(folder := expand(cwd, layers.home, "/"), job, layers):
            place = tilde(folder, layers.home)
            fact = f"MCP server {name} starts in {place}, outside any sandbox, and may load what the job leaves there."
            fix = f"Set mcp_servers.{name}.cwd to a folder that the job cannot write."
            yield Caveat(Unseen.PROGRAM, f"server-folder:{name}:{place}", fact, fix)


def _is_the_jobs(folder: str, job: Job, layers: Layers) -> bool:
    return is_the_jobs(job, list(job.needs), layers.workdir, folder)
