"""The scripts that Hermes starts for a job by itself, outside any shell of the agent's."""

import os
import re
import shlex

from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.config.paths import expand
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.prerun import chained_script
from guard.harnesses.hooks import Code
from guard.harnesses.python_modules import editable_projects

SCRIPT_FIELDS = ("script", "monitor_script")
_ASSIGNMENT = re.compile(r"""(?m)^(\s*(?:export )?(\w+)=["']?)([^\s"'`$;&|]+)""")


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
