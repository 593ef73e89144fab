"""The gate for a job that its harness's own scheduler starts, and how the operator installs it."""

import shlex

from guard.config.file import Config, Job
from guard.errors import InputError
from guard.harnesses.registry import SCHEDULERS, harness_of
from guard.receipts.disk import file_name
from guard.watch.locate import guard_command, guard_environment


def gate_script(config: Config, job: Job) -> tuple[str, list[str]]:
    """The script, and the commands that put it in place."""
    if not (scheduler := harness_of(job).scheduler):
        usual, flags = (
            shlex.join([*config.command, "gate", job.name, "--"]),
            [s.script_flag for s in SCHEDULERS],
        )
        raise InputError(
            f"{', '.join(flags)}: {job.name} is not started by its harness's own scheduler. "
            f"Put `{usual}` before its command."
        )
    name, gate = f"guard-gate-{file_name(job.name)}.py", [*guard_command(config.path), "gate", job.name]
    script = scheduler.gate_script(job, name, gate, guard_environment())
    # Never straight onto the installed script, which says what it chains.
    path, again = (
        f"{script.folder}/{name}",
        shlex.join([*config.command, "gate", job.name, scheduler.script_flag]),
    )
    draft = shlex.quote(f"{path}.new")
    return script.source, [
        shlex.join(["mkdir", "-p", script.folder]),
        f"{again} > {draft} && mv {draft} {shlex.quote(path)}",
        script.activate,
        shlex.join([*config.command, "check", job.name]),
    ]
