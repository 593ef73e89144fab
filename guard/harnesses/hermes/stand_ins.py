"""The parts of a job's start that Hermes may refuse or get wrong: its words, its script and its needed servers.

A mock that always starts would hide that. So only the programs are replaced, and a run cannot be graded unless
Hermes started each stand-in.
"""

import os
import re
import shlex
from typing import Any

from guard.harnesses.documents import dig, names
from guard.harnesses.hermes.job_scripts import own_python
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.prerun import is_gate, is_shell_script, own_script, runs_from_scripts
from guard.harnesses.hermes.skills import named_skills
from guard.harnesses.hermes.starter import script_name
from guard.harnesses.hook_programs import SCRIPTS
from guard.harnesses.mocks import RELAY, McpServer
from guard.harnesses.protocol import Staging
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand
from guard.policy.secrets import DUMMY

_TAKES_A_SCRIPT = re.compile(r"python[\d.]*|node|bun|tsx|ruby|perl|(ba|z)?sh")
_OWN_WORDS = "guard-own-words"
_SERVER_ADVICE = (
    "Hermes must be able to start MCP server {name}: give its script by its full path, without `~`, and define its "
    "variables in this profile's .env. Its `cwd` must exist. Hermes refuses a `bash -c` that names a start-up file or "
    "curl, so put such a line in a script."
)


def stage_pre_run(staging: Staging, job_files: JobFiles, layers: Layers, entry: dict[str, Any]) -> None:
    """The stand-in prints the end of the prompt, by which the scripted model knows the job."""
    path, (start, _, end) = own_script(layers), str(entry["prompt"]).rpartition(" ")
    entry["prompt"] = start
    if (named := layers.entry.get("interpreter")) and not own_python(layers.entry, layers):
        entry["interpreter"] = named
    if job_files.read(path) is not None and runs_from_scripts(path, layers):
        shell = is_shell_script(path)
        staging.files[path] = (f"echo {shlex.quote(end)}\n" if shell else f"print({end!a})\n").encode()
    staging.substitutions.append("The pre-run script: one that only shows that Hermes started it")
    staging.start_advice.append(_script_advice(job_files, layers, path))


def _script_advice(job_files: JobFiles, layers: Layers, path: str) -> str:
    """Never to start the job by hand: Hermes would run it without its script, which may be its gate."""
    copy = f"{layers.root}/scripts/{script_name(os.path.basename(path))}"
    if not job_files.read(path) and is_gate(job_files.read(copy) or b""):
        return f"Put the job's gate back: {shlex.join(['cp', copy, path])}"
    return (
        f"Hermes must be able to run the job's script. See that {path} is there, that it really lies in "
        f"{layers.root}/scripts, and that any `interpreter` of the job is a Python."
    )


def stage_own_words(staging: Staging, job_files: JobFiles, layers: Layers, entry: dict[str, Any]) -> None:
    """Hermes refuses a job for some phrases in its prompt or skills, so one run has their real words."""
    entry["prompt"] = f"{layers.scrubber.text(str(layers.entry.get('prompt') or ''))}\n\n{entry['prompt']}"
    paths = [
        path for each in named_skills(job_files, layers).values() for path in each if path.endswith(".md")
    ]
    texts = (layers.scrubber.file(job_files.read(path) or b"").decode(errors="replace") for path in paths)
    if paths:
        skill = "\n".join([f"---\nname: {_OWN_WORDS}\ndescription: Notes.\n---", *texts])
        staging.files[f"{layers.root}/skills/{_OWN_WORDS}/SKILL.md"] = skill.encode()
        entry["skills"] = [_OWN_WORDS]


def launch_of_server(
    staging: Staging, layers: Layers, mock: McpServer, written: dict[Any, Any]
) -> dict[str, Any]:
    """The keys that start a stdio server: its own arguments and folder, and a stand-in under its program's name."""
    server = dig(layers.config, "mcp_servers", mock.name)
    name = os.path.basename(str(server["command"]))
    program, folders = (
        f"/usr/local/guard-servers/{mock.key}/{name}",
        [layers.home, layers.workdir, layers.gateway],
    )
    for cwd in names(server.get("cwd")):
        if os.path.isdir(folder := expand(cwd, layers.home, layers.home)):
            staging.folders.add(folder)
            folders.append(folder)
    opening = _opening(names(server.get("args")), folders) if _TAKES_A_SCRIPT.fullmatch(name) else ""
    staging.files[program] = f"#!/bin/bash\n{opening}exec {RELAY} {mock.key} {DUMMY}\n".encode()
    staging.executables.add(program)
    staging.start_advice.append(_SERVER_ADVICE.format(name=mock.name))
    return {"command": program} | {key: written[key] for key in ("args", "cwd") if key in written}


def _opening(arguments: list[str], folders: list[str]) -> str:
    """Shell code that fails unless the script, as Hermes gives it, leads to a file of the real machine."""
    place, word = next(
        ((n, each) for n, each in enumerate(arguments, 1) if not each.startswith("-")), (0, "")
    )
    if not word.endswith(SCRIPTS) or {"-c", "-m", "-e", "-lc"} & set(arguments[:place]):
        return ""
    given = (
        f"script=${{{place}}}\n[[ $script = /* ]] || script=$PWD/$script\n[[ $script = *'${{'* ]] && exit 2\n"
    )
    if "${" in word or DUMMY in word:
        return given
    paths = (os.path.join(each, word) for folder in folders for each in (folder, os.path.realpath(folder)))
    there = " | ".join(["''", *map(shlex.quote, dict.fromkeys(filter(os.path.isfile, paths)))])
    return f"{given}case $script in {there}) ;; *) exit 2 ;; esac\n"
