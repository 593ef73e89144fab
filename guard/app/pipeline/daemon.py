"""Files are not the running process: a scheduler keeps its variables, folder and some policy from its start."""

import contextlib
import json
import os
from typing import NamedTuple

from guard.core.records import Kind, Reason
from guard.errors import GuardError
from guard.harnesses.documents import matches
from guard.harnesses.registry import harness_of
from guard.harnesses.scheduler import Daemon
from guard.harnesses.start_variables import variables_of
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import in_the_jobs_project
from guard.policy.needs import Need
from guard.policy.paths import tilde
from guard.policy.reading import read_bytes
from guard.store.disk import write_whole
from guard.store.lock import Lock
from guard.text import short_id, some

RESTART = "restart"
_UNSETTING = (
    "If systemd passes a variable on, add UnsetEnvironment=NAME to the unit's [Service] section, "
    "and have systemd reload it. If launchd does, name it in the job's `env` and check again."
)
_STARTING_SECONDS = 120
"""While it starts, a scheduler sets the modes of its own files, which is no change of policy."""


class _Process(NamedTuple):
    identity: str
    """What tells it from any other process."""
    started: float
    folder: str = ""
    variables: dict[str, str] | None = None
    """Those that it was started with."""


def daemon_of(job: Job, job_files: JobFiles) -> Daemon | None:
    scheduler = harness_of(job).scheduler
    return scheduler.daemon(job, job_files) if scheduler else None


def outdated_daemon(config: Config, job: Job, lock: Lock) -> list[Reason]:
    """Empty unless the job's scheduler is running, and may still hold another policy than the live one."""
    if not (daemon := daemon_of(job, JobFiles())) or not (process := _running(daemon.pid_file)):
        return []
    identity, started, _, variables = process
    scheduler = harness_of(job).scheduler
    if (
        scheduler
        and variables is not None
        and (found := scheduler.checked_start(job).difference(job, variables))
    ):
        message = f"The job's running scheduler {found}."
        step = f"{_UNSETTING} Then start it by its service, and not from a terminal: {daemon.restart}"
        return [Reason(id=RESTART, kind=Kind.STALE, message=message, next=step)]
    live = {key: value for key, value in lock.keys.items() if matches(key, daemon.keys)}
    note = config.state / "cache" / short_id("daemon", str(config.path), job.name)
    if (then := _noted(str(note), lock.version, identity)) is not None:
        changed = sorted(key for key in {*then, *live} if then.get(key) != live.get(key))
        since = f"{some(changed, 5)} changed" if changed else ""
    elif edited := [path for path in daemon.files if _changed_since(path, started)]:
        since = f"{some(map(os.path.basename, edited))} last changed"
    else:
        since = ""
        # From now on, a change to a key that it reads afresh for each run asks for no restart.
        with contextlib.suppress(GuardError):
            write_whole(
                note, json.dumps({"version": lock.version, "process": identity, "keys": live}).encode(), 0o644
            )
    message = (
        f"The job's scheduler still has the policy that it started with. It has run since before {since}."
    )
    return [Reason(id=RESTART, kind=Kind.STALE, message=message, next=daemon.restart)] if since else []


def start_caveats(job: Job, job_files: JobFiles, needs: list[Need], workdir: str) -> list[Caveat]:
    """A scheduler trusts the project that it starts in, and runs its linters and modules outside any shell."""
    if not (daemon := daemon_of(job, job_files)):
        return []
    process = _running(daemon.pid_file)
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


def _running(pid_file: str) -> _Process | None:
    if not (data := read_bytes(pid_file)):
        return None
    import psutil

    try:
        record, written = json.loads(data), os.stat(pid_file).st_mtime
        process = psutil.Process(int(record["pid"] if isinstance(record, dict) else record))
        started, ended = process.create_time(), process.status() == psutil.STATUS_ZOMBIE
        folder, variables = "", None if ended else variables_of(process)
        with contextlib.suppress(psutil.AccessDenied):
            folder = process.cwd()
    except (psutil.NoSuchProcess, FileNotFoundError):
        return None
    except (psutil.Error, ValueError, KeyError, TypeError):
        # It cannot be looked at, so it is taken to be running since the file was written.
        written = os.stat(pid_file).st_mtime
        return _Process(f"unknown {written}", written)
    # One that began long after the file was written only has the same number.
    return (
        None
        if ended or started > written + _STARTING_SECONDS
        else _Process(f"{process.pid} {written}", started, folder, variables)
    )


def _noted(note: str, version: int, identity: str) -> dict[str, str] | None:
    with contextlib.suppress(GuardError, ValueError, KeyError, TypeError):
        stored = json.loads(read_bytes(note) or b"")
        if (stored["version"], stored["process"]) == (version, identity):
            return dict(stored["keys"])
    return None


def _changed_since(path: str, started: float) -> bool:
    """A file that is moved into place keeps its old modification time, but not its change time."""
    with contextlib.suppress(FileNotFoundError):
        found = os.stat(path)
        return found.st_mtime > started or found.st_ctime > started + _STARTING_SECONDS
    return False
