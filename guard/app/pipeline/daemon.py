"""Files are not the running process: a scheduler keeps its code, variables, folder and some policy from its start."""

import contextlib
import os

from pydantic import BaseModel

from guard.app.pipeline.processes import Process, described, running
from guard.core.records import Kind, Reason
from guard.errors import GuardError
from guard.harnesses.documents import matches
from guard.harnesses.protocol import Build
from guard.harnesses.registry import adapter_for, harness_of
from guard.harnesses.running_build import code_of, other_install
from guard.harnesses.scheduler import Daemon
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import in_the_jobs_project
from guard.policy.needs import Need
from guard.policy.paths import tilde
from guard.policy.reading import read_bytes
from guard.store.disk import write_whole
from guard.store.hashing import hash_trees, last_written
from guard.store.lock import Lock
from guard.text import short_id, some

RESTART = "restart"
_UNSETTING = (
    "If systemd passes a variable on, add UnsetEnvironment=NAME to the unit's [Service] section, "
    "and have systemd reload it. If launchd does, name it in the job's `env` and check again."
)
_CLOCK_ERROR = 1
"""The kernel gives the start of a process only to the second."""


class _Note(BaseModel):
    """What was live when a process was first seen to be up to date."""

    version: int
    process: str
    keys: dict[str, str]
    harness: str
    code: str


def daemon_of(job: Job, job_files: JobFiles) -> Daemon | None:
    scheduler = harness_of(job).scheduler
    return scheduler.daemon(job, job_files) if scheduler else None


def outdated_daemon(config: Config, job: Job, lock: Lock) -> list[Reason]:
    """Empty unless the job's scheduler is running, and may have another build or policy than the live one."""
    if not (daemon := daemon_of(job, JobFiles())) or not (process := running(daemon.pid_file)):
        return []

    def refusal(message: str, step: str) -> list[Reason]:
        return [Reason(id=RESTART, kind=Kind.STALE, message=f"The job's {message}.", next=step)]

    scheduler, variables = harness_of(job).scheduler, process.variables
    if (
        scheduler
        and variables is not None
        and (found := scheduler.checked_start(job).difference(job, variables))
    ):
        step = f"{_UNSETTING} Then start it by its service, and not from a terminal: {daemon.restart}"
        return refusal(f"running scheduler {found}", step)
    build, loaded = adapter_for(job).build, process.loaded()
    if other := other_install(build, (*process.commands, [] if loaded else daemon.command), loaded):
        step = f"Set the job's `program` to that install. Or let the service start `program`, then: {daemon.restart}"
        return refusal(
            f"running scheduler is another install than its `program`, with {tilde(other, job.home)}", step
        )
    if since := _changes(config, job, lock, daemon, process, build):
        return refusal(
            f"scheduler still has what it started with. It has run since before {since}", daemon.restart
        )
    return []


def outdated_starter(job: Job) -> str:
    """Any process of the harness may run a job's gate script, such as its desktop app."""
    scheduler = harness_of(job).scheduler
    if not (
        scheduler and (starter := scheduler.scripts_starter(job)) and (process := described(starter, 0, []))
    ):
        return ""
    daemon = daemon_of(job, JobFiles())
    if daemon and (gateway := running(daemon.pid_file)) and gateway.started == process.started:
        return ""
    build = adapter_for(job).build
    if other := other_install(build, process.commands, process.loaded()):
        return f"another install than the job's `program` runs it, with {tilde(other, job.home)}"
    return "the process that runs it is older than its own code, and needs a restart" * _is_older(
        process, build
    )


def _is_older(process: Process, build: Build) -> bool:
    return last_written(code_of(build)) > process.started + _CLOCK_ERROR


def _changes(config: Config, job: Job, lock: Lock, daemon: Daemon, process: Process, build: Build) -> str:
    live, cache = (
        {key: value for key, value in lock.keys.items() if matches(key, daemon.keys)},
        config.state / "cache",
    )
    path = cache / short_id("daemon", str(config.path), job.name)
    if then := _noted(str(path), lock.version, process.identity):
        changed = sorted(key for key in {*then.keys, *live} if then.keys.get(key) != live.get(key))
        if then.harness != lock.harness and then.code != hash_trees(code_of(build), cache):
            changed.insert(0, "its code")
        return f"{some(changed, 5)} changed" if changed else ""
    edited = [os.path.basename(each) for each in daemon.files if _changed_since(each, process)]
    if edited := edited or ["its code"] * _is_older(process, build):
        return f"{some(edited)} last changed"
    # From now on, a change to a key that it reads afresh for each run asks for no restart.
    code = hash_trees(code_of(build), cache)
    note = _Note(version=lock.version, process=process.identity, keys=live, harness=lock.harness, code=code)
    with contextlib.suppress(GuardError):
        write_whole(path, note.model_dump_json().encode(), 0o644)
    return ""


def start_caveats(job: Job, job_files: JobFiles, needs: list[Need], workdir: str) -> list[Caveat]:
    """A scheduler trusts the project that it starts in, and runs its linters and modules outside any shell."""
    if not (daemon := daemon_of(job, job_files)):
        return []
    process = running(daemon.pid_file)
    folders = dict.fromkeys(filter(None, [daemon.folder, process and process.folder]))
    return [
        Caveat(
            Unseen.PLACE,
            f"start:{name}",
            f"The job's scheduler starts in {name}, so it trusts a project that the job may write. It would run "
            "what the job leaves there, outside any sandbox.",
            "Start the scheduler in another folder, such as the home. A service has that as its WorkingDirectory.",
        )
        for name in (
            tilde(each, job.home) for each in folders if in_the_jobs_project(job, needs, workdir, each)
        )
    ]


def _noted(path: str, version: int, identity: str) -> _Note | None:
    with contextlib.suppress(GuardError, ValueError):
        note = _Note.model_validate_json(read_bytes(path) or b"")
        if (note.version, note.process) == (version, identity):
            return note
    return None


def _changed_since(path: str, process: Process) -> bool:
    """A file that is moved into place keeps its old modification time, but not its change time."""
    with contextlib.suppress(FileNotFoundError):
        found = os.stat(path)
        return found.st_mtime > process.started or found.st_ctime > process.ready
    return False
