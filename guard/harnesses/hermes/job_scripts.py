"""The scripts and servers that Hermes starts for a job by itself, outside any shell of the agent's."""

import os
import re
import shlex

from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.config.paths import expand, tilde, within
from guard.facts.declared import Caveat, Unseen
from guard.harnesses.documents import dig, names, table
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.prerun import chained_script
from guard.harnesses.hooks import Code
from guard.harnesses.python_modules import editable_projects, imports_from_its_folder

SCRIPT_FIELDS = ("script", "monitor_script")
_ASSIGNMENT = re.compile(r"""(?m)^(\s*(?:export )?(\w+)=["']?)([^\s"'`$;&|]+)""")
_GIVEN_A_SCRIPT = re.compile(r"\S*\b(python[\d.]*|node) (-u )?/|\S*\bpython[\d.]* -[IP]\b")
_BASH_WITH_OPTION = re.compile(rb"""(?<![\w/.-])bash["', ]+-[a-z]""")
_INLINE_PYTHON = re.compile(rb"""(?:python[\d.]*|sys\.executable)["', ]+-[cm]\b""")


def script_paths(layers: Layers) -> list[str]:
    named = (layers.entry.get(field) for field in SCRIPT_FIELDS)
    return [expand(name.strip(), layers.home, f"{layers.root}/scripts") for name in named if name]


def script_code(job: Job, job_files: JobFiles, layers: Layers) -> Code:
    """With the operator's modules that they import, and the scripts that they run or source.

    A key in a sourced file may rotate, as one in `.env` may.
    """
    interpreter = expand(str(layers.entry.get("interpreter") or ""), layers.home, layers.root)
    code = Code(projects=editable_projects(interpreter) if layers.entry.get("interpreter") else [])
    for path in filter(None, [*script_paths(layers), chained_script(job_files, layers)]):
        runner = "bash" if path.endswith((".sh", ".bash")) else "python3"
        code.add_command(job, job_files, shlex.join([runner, path]), layers.workdir, layers.scrubber)

    def without_credential(line: re.Match[str]) -> str:
        return f"{line[1]}{layers.scrubber.variable(line[2], line[3], lambda _: True)}"

    for path in code.sourced:
        text = os.fsdecode(job_files.read(path) or b"")
        code.files[path] = os.fsencode(_ASSIGNMENT.sub(without_credential, text))
        code.commands.append(path)
    return code


def confined_by_mistake(layers: Layers, scripts: Code) -> list[Caveat]:
    """A chamber has a stand-in for the job's script, and so cannot show that the real one fails in the agent's shell.

    A shell script is safe from that, since the confined shell takes itself off that script's PATH.
    """
    return [
        Caveat(
            Unseen.PROGRAM,
            f"script-shell:{name}",
            f"{name} starts `bash` by name, and so gets the agent's confined shell, where it may fail unseen.",
            "Have it start /bin/bash.",
        )
        for path, source in scripts.files.items()
        if layers.code.wrappers and path.endswith(".py") and _BASH_WITH_OPTION.search(source)
        for name in [tilde(path, layers.home)]
    ]


def loading_the_jobs_files(job: Job, layers: Layers, scripts: Code) -> list[Caveat]:
    """Hermes starts a job's scripts in its workdir, outside any shell. The agent could leave a `json.py` there."""
    loading = [each for each in scripts.started if imports_from_its_folder(each)]
    paths = [each.script for each in loading if _is_the_jobs(each.cwd, job, layers)]
    if layers.entry.get("workdir"):
        paths += [
            path
            for path, code in scripts.files.items()
            if path.endswith(".py") and _INLINE_PYTHON.search(code)
        ]
    return [
        Caveat(
            Unseen.PROGRAM,
            f"script-imports:{name}",
            f"{name} starts Python with -c, -m or piped code in a folder that the job may write. "
            "It would run a module that the job leaves there, outside any sandbox.",
            "Give that Python the flag -P or -I.",
        )
        for name in dict.fromkeys(tilde(path, layers.home) for path in paths if not layers.script_only)
    ]


def servers_in_the_jobs_folders(job: Job, layers: Layers) -> list[Caveat]:
    """A server with no `cwd` starts in `terminal.cwd`. `python3 -m`, `npx` and `uv run` all load code from there."""
    caveats = []
    for name, server in table(layers.config, "mcp_servers").items():
        words = names([dig(server, "command"), *names(dig(server, "args"))])
        cwd = str(dig(server, "cwd") or dig(layers.config, "terminal", "cwd") or "")
        if not (dig(server, "command") and cwd.startswith(("/", "~"))) or _GIVEN_A_SCRIPT.match(
            " ".join(words)
        ):
            continue
        if _is_the_jobs(folder := expand(cwd, layers.home, "/"), job, layers):
            place = tilde(folder, layers.home)
            fact = f"MCP server {name} starts in {place}, outside any sandbox, and may load what the job leaves there."
            fix = f"Set mcp_servers.{name}.cwd to a folder that the job cannot write."
            caveats.append(Caveat(Unseen.PROGRAM, f"server-folder:{name}:{place}", fact, fix))
    return [] if layers.script_only else caveats


def _is_the_jobs(folder: str, job: Job, layers: Layers) -> bool:
    """A job with no workdir of its own works in its home, and is held if it can write there."""
    own = [] if within(layers.home, layers.workdir) else [layers.workdir]
    return any(within(folder, each) for each in (*own, *(n.value for n in job.needs if n.kind == "write")))
