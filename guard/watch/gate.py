"""`guard gate`: a command runs only with a valid APPROVE receipt. Alerts never decide that."""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from guard.config.file import Job, load_config
from guard.errors import InputError
from guard.harnesses.registry import job_named
from guard.pipeline.verify import Validity, live_lock, verify
from guard.verdict.records import Kind, Reason
from guard.watch import notices
from guard.watch.alerts import Alerts
from guard.watch.destinations import DSN_VARIABLE, URLS_VARIABLE
from guard.watch.files import log, watch_folder, watcher_running
from guard.watch.launch import compare_launch
from guard.watch.notices import Notice


def decide(path: Path, name: str, command: list[str], strict: bool) -> Validity:
    found, waited = _decide(path, name, command, strict, send=True)
    # Sending takes time, and the policy may have changed meanwhile.
    return _decide(path, name, command, strict, send=False)[0] if waited and not found.reasons else found


def become(command: list[str]) -> NoReturn:
    """Replace this process, so that streams, signals and the exit code are the command's own."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)  # Python ignores them, and that would be inherited.
    env = {key: value for key, value in os.environ.items() if key not in (DSN_VARIABLE, URLS_VARIABLE)}
    try:
        os.execvpe(command[0], command, env)
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", "") or "Not a program"
        raise InputError(f"gate: {command[0]}: {why}. Give the program's full path after --.") from None


def _decide(path: Path, name: str, command: list[str], strict: bool, *, send: bool) -> tuple[Validity, bool]:
    try:
        config = load_config(path)
    except Exception as error:
        broken = notices.config_state(path, error)
        _alert(Alerts.salvaged(path), lambda: [(broken, False)], send)
        raise
    alerts = Alerts.of(config)
    try:
        job = job_named(config, name)
        lock = live_lock(config, job)
        found, compared = (
            verify(config, job, lock=lock),
            compare_launch(job, command, dict(os.environ), os.getcwd()),
        )
    except Exception as error:
        unreadable = notices.unreadable(path, name, error)
        _alert(alerts, lambda: [(unreadable, False)], send)
        raise

    difference = compared.difference or (compared.doubt if strict else "")
    if compared.doubt and send and not (difference or found.reasons):
        log.warning(
            "%s: the command was not compared with the checked launch: %s. --strict refuses it.",
            name,
            compared.doubt,
        )

    def news() -> list[tuple[Notice, bool]]:
        # A running watcher is about to check this, and its one alert will say more.
        unchecked = found.receipt is None or any(reason.kind is Kind.STALE for reason in found.reasons)
        defer = unchecked and watcher_running(watch_folder(config.state, path))
        said = [
            (notices.config_state(path, None), False),
            (notices.verdict(config, name, found, lock, refused=True), defer),
        ]
        return said if found.reasons else [*said, (notices.launch(path, name, difference), False)]

    waited = _alert(alerts, news, send)
    return (_mislaunched(job, difference) if difference and not found.reasons else found), waited


def _alert(alerts: Alerts, news: Callable[[], list[tuple[Notice, bool]]], send: bool) -> bool:
    try:
        if alerts.destinations:
            alerts.check_disk()
        for notice, defer in news() if alerts.destinations else []:
            alerts.report(notice, defer=defer)
        return send and alerts.deliver()
    except Exception as error:
        log.warning("No alert was sent: %s", error)
        return True


def _mislaunched(job: Job, difference: str) -> Validity:
    message = f"The receipt does not cover this command: {difference}."
    advice = f"Launch the job as {job.place} says, or change that table and check the job again."
    return Validity([Reason(id="launch", kind=Kind.STALE, message=message, next=advice)])
