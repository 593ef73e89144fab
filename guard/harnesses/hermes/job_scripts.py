"""The scripts that Hermes starts for a job by itself, outside any shell of the agent's."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from guard.errors import InputError
from guard.harnesses.documents import names
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.prerun import chained_script, is_shell_script
from guard.harnesses.hooks import Code
from guard.harnesses.python_build import Install
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs
from guard.policy.paths import expand

SCRIPT_FIELDS = ("script", "monitor_script")


def feeding_jobs(layers: Layers) -> list[dict[str, Any]]:
    """The jobs whose output Hermes puts in this job's prompt, and those that feed them in turn."""
    found = [layers.entry]
    for entry in found:
        named = names(entry.get("context_from"))
        found += [other for other in layers.others if other.get("id") in named and other not in found]
    return found[1:]


def script_code(job: Job, job_files: JobFiles, layers: Layers) -> Code:
    """With the operator's modules that they import, and the scripts that they run or source."""
    code = Code()
    for entry in (layers.entry, *feeding_jobs(layers)):
        _add_scripts(code, job, job_files, replace(layers, entry=entry), layers.workdir)
    for line in _helper_commands(layers.config):
        code.add_command(job, job_files, line, layers.gateway, layers.scrubber)
    code.add_sourced(job_files, layers.scrubber)
    return code


def neighbours_code(job: Job, job_files: JobFiles, layers: Layers) -> list[str]:
    """What the scripts of the profile's other jobs run from this job's folders. They run it outside any sandbox."""
    code = Code()
    for other in (replace(layers, entry=entry) for entry in layers.others):
        with contextlib.suppress(InputError):  # That job's own check says what is wrong with it.
            _add_scripts(code, job, job_files, other, other.workdir)
    loaded = dict.fromkeys([*code.commands, *code.modules, *code.sourced, *code.folders])
    return [path for path in loaded if is_the_jobs(job, list(job.needs), layers.workdir, path)]


def _add_scripts(code: Code, job: Job, job_files: JobFiles, layers: Layers, workdir: str) -> None:
    for path in filter(None, [*scripts_of(layers.entry, layers), chained_script(job_files, layers)]):
        line = shlex.join([_runner(layers.entry, path, layers), path])
        code.add_command(job, job_files, line, workdir, layers.scrubber)


def own_python(entry: dict[str, Any], layers: Layers) -> str:
    """The job's `interpreter`, if it is a Python that is there."""
    named = str(entry.get("interpreter") or "").strip()
    path = expand(named, layers.home, "/") if named.startswith(("/", "~")) else ""
    is_python = os.path.basename(path).startswith(("python", "pypy")) and os.path.isfile(path)
    return path if is_python and os.access(path, os.X_OK) else ""


def uses_hermess_python(layers: Layers, install: Install) -> bool:
    """Whether the job's `interpreter` is a part of the build. A chamber has no other."""
    return bool(python := own_python(layers.entry, layers)) and install.build.holds(python)


def needs_own_python(layers: Layers) -> bool:
    """Whether Hermes would start a Python script of the job's with `python -c`, in the job's workdir."""
    has_script = not all(map(is_shell_script, scripts_of(layers.entry, layers)))
    return has_script and starts_python_in_workdir(layers)


def starts_python_in_workdir(layers: Layers) -> bool:
    return (
        layers.release.boots_scripts
        and bool(layers.entry.get("workdir"))
        and not layers.entry.get("interpreter")
    )


def _runner(entry: dict[str, Any], script: str, layers: Layers) -> str:
    if is_shell_script(script):
        return "bash"
    return expand(str(own), layers.home, layers.root) if (own := entry.get("interpreter")) else "python3"


def scripts_of(entry: dict[str, Any], layers: Layers) -> list[str]:
    named = names([entry.get(field) for field in SCRIPT_FIELDS])
    return [expand(name.strip(), layers.home, f"{layers.root}/scripts") for name in named if name]


def _helper_commands(value: Any, name: str = "") -> Iterator[str]:
    """Each setting that names a command, such as one that fetches a key. Hooks and servers are followed elsewhere."""
    if isinstance(value, dict) and name not in ("hooks", "mcp_servers"):
        for key, item in value.items():
            yield from _helper_commands(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from _helper_commands(item) if isinstance(item, dict) else ()
    elif isinstance(value, str) and value and re.search(r"(^|_)(cmd|command)$", name):
        yield value
