"""The gate for a job that Hermes's own scheduler starts, and how the operator installs it."""

import shlex

from guard.config.file import Config, Job
from guard.config.job_files import JobFiles
from guard.errors import InputError
from guard.harnesses.hermes.build import find_install
from guard.harnesses.hermes.layers import read_layers
from guard.harnesses.hermes.prerun import gate_script
from guard.receipts.disk import file_name
from guard.watch.locate import guard_command, guard_environment


def hermes_gate(config: Config, job: Job) -> tuple[str, list[str]]:
    """The script, and the commands that put it in place."""
    if job.table.harness != "hermes":
        usual = shlex.join([*config.command, "gate", job.name, "--"])
        raise InputError(
            f"--hermes-script: {job.name} is not a Hermes job. Put `{usual}` before its command."
        )
    job_files, install = JobFiles(), find_install(job)
    layers = read_layers(job, job_files, install)
    script = gate_script(
        job_files, layers, [*guard_command(config.path), "gate", job.name], guard_environment()
    )
    name, folder = f"guard-gate-{file_name(job.name)}.py", f"{layers.root}/scripts"
    # Never straight onto the installed script, which says what it chains.
    draft, again = shlex.quote(f"{folder}/{name}.new"), [*config.command, "gate", job.name, "--hermes-script"]
    edit = [install.build.program or "hermes", "cron", "edit", layers.entry["id"], "--script", name]
    return script, [
        shlex.join(["mkdir", "-p", folder]),
        f"{shlex.join(again)} > {draft} && mv {draft} {shlex.quote(f'{folder}/{name}')}",
        f"HERMES_HOME={shlex.quote(layers.root)} {shlex.join(edit)}",
        shlex.join([*config.command, "check", job.name]),
    ]
