"""The gate for a job that its harness's own scheduler starts, and how the operator installs it."""

import shlex

from guard.app.watch import notices
from guard.app.watch.locate import guard_command, guard_environment
from guard.app.watch.notices import Notice
from guard.errors import InputError
from guard.harnesses.registry import SCHEDULERS, harness_of
from guard.harnesses.scheduler import GateDue, GateFault
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.store.disk import file_name


def gate_fault(job: Job) -> GateFault | None:
    scheduler = harness_of(job).scheduler
    return scheduler.gate_fault(job, JobFiles(), _script_name(job)) if scheduler else None


def gate_due(job: Job) -> GateDue | None:
    scheduler = harness_of(job).scheduler
    return scheduler.gate_due(job, JobFiles(), _script_name(job)) if scheduler else None


def last_run_notices(config: Config, job: Job) -> list[Notice]:
    if not (scheduler := harness_of(job).scheduler):
        return []
    shown_by = scheduler.runs_command(job) if scheduler.last_run_failed(job) else ""
    return [notices.last_run(config.path, job.name, shown_by)]


def repair_words(job: Job) -> list[str]:
    """The guard's command that prints the steps to mend such a fault."""
    scheduler = harness_of(job).scheduler
    return ["gate", job.name, *([scheduler.script_flag] if scheduler else [])]


def _script_name(job: Job) -> str:
    return f"guard-gate-{file_name(job.name)}.py"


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
    name, gate = _script_name(job), [*guard_command(config.path), "gate", job.name]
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
        *script.activate,
        shlex.join([*config.command, "check", job.name]),
    ]
