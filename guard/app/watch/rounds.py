"""The watcher's work, apart from its timing: look at every job, check one, send what waits."""

import os
import re
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

from guard.app.watch import notices
from guard.app.watch.alerts import Alerts
from guard.app.watch.destinations import CHECK_IN_MINUTES, DSN_VARIABLE, URLS_VARIABLE, Sentry
from guard.app.watch.due import Failure, Progress, Standing, resting, standing, why_due
from guard.app.watch.files import Stored, locked, log, watch_folder
from guard.app.watch.gate_script import gate_fault, last_run_notices, repair_words
from guard.app.watch.locate import guard_command
from guard.app.watch.missed import Expected, missed_start
from guard.app.watch.running import take_lost_runs
from guard.app.watch.settings import Settings, read_settings
from guard.errors import GuardError, InputError
from guard.harnesses.registry import job_named
from guard.policy import mac
from guard.policy.file import Job, load_config
from guard.store.retention import prune
from guard.text import count

_RESTLESS = 3
"""So many checks in a row overtaken by a change, and the operator is told."""


class Rounds:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.alerts = settings, Alerts.of(settings.config)
        self.folder = watch_folder(settings.config.state, settings.config.path)
        self.exit_codes: dict[str, int] = {}
        self._said: dict[str, str] = {}
        self._config_error: Exception | None = None
        # Held from reading a job's standing to reporting it, so that old news never follows new.
        self._turn = threading.RLock()

    @property
    def _progress(self) -> Stored[Progress]:
        return Stored(self.alerts.folder / "progress.json", Progress)

    def reload(self) -> None:
        """A guard.toml that does not load is reported, and the last good one stays in use."""
        old, loads = self.settings.config, False
        try:
            config, loads = load_config(old.path), True
            if config.state != old.state:
                raise InputError(f"{old.path}: state: it has moved. Restart the watcher.")
            if config.file != old.file:
                alerts = Alerts.of(config)
                alerts.validate(old.path)
                alerts.check_disk()
                self.settings, self.alerts = read_settings(config), alerts
                log.info("Reloaded %s.", old.path)
            self._config_error = None
        except GuardError as error:
            self._config_error = error
        self._say("config", str(self._config_error or ""))
        self.alerts.check_disk()
        self._say("disk", str(self.alerts.disk_fault or ""))
        with self._progress.edit() as progress:
            progress.destinations = [each.id for each in self.alerts.destinations]
        self.alerts.report(notices.config_state(old.path, self._config_error, loads=loads))

    def look(self, name: str) -> str:
        """Why the job is due for a check. When it is not, how it stands is reported."""
        with self._turn:
            settings, now = self.settings, datetime.now(UTC)
            if name not in settings.schedules or not (found := self._standing(name)):
                return ""
            why = why_due(settings.config, found, settings.schedules[name], now)
            with self._progress.edit() as progress:
                if not why:
                    progress.failures.pop(name, None)
            if why and self._able and not resting(progress.failures.get(name), found, now):
                return why
            self._report(name, found, failed=bool(why) and name in progress.failures)
            return ""

    @property
    def _able(self) -> bool:
        """Otherwise a check would meet the same broken guard.toml, or the same disk."""
        return not (self._config_error or self.alerts.disk_fault)

    def check(self, name: str) -> None:
        if self.alerts.disk_fault:
            self.look(name)
            return
        # The check inherits this lock, so one that outlives a killed watcher is waited for.
        with locked(self.folder / "checking") as held:
            if not (why := self.look(name)) or not (before := self._standing(name)):
                return
            log.info("%s: checking. %s", name, why)
            complaint = _run_check(self.settings.config.path, name, held)
        with self._turn:
            self.alerts.check_disk()
            if name not in self.settings.schedules or not (after := self._standing(name)):
                return
            overtaken = after.situation != before.situation
            failed = not after.conclusive or after.validity.path == before.validity.path
            with self._progress.edit() as progress:
                earlier = progress.failures.pop(name, None)
                tries = earlier.count + 1 if earlier else 1
                if failed:
                    failure = Failure(count=tries, last=datetime.now(UTC), situation=before.situation)
                    progress.failures[name] = failure
            if failed:
                log.warning("%s: the check settled nothing. %s", name, complaint)
            self.exit_codes[name] = after.validity.exit_code
            if not (failed and overtaken) or tries >= _RESTLESS:
                self._report(name, after, failed=failed)
        self.prune(name)

    def prune(self, name: str) -> None:
        settings = self.settings
        wanted = name in settings.schedules and not self.alerts.disk_fault
        if settings.retention and wanted and (found := self._standing(name)):
            gone = prune(settings.config, name, found.lock, settings.retention, datetime.now(UTC))
            if gone:
                log.info("%s: pruned %s.", name, count(len(gone), "old receipt"))

    def check_in(self) -> None:
        """Tell Sentry that the watcher lives. A missed check-in is not made up for: that is its use."""
        now, last = datetime.now(UTC), self._progress.read().checked_in
        if last and abs(now - last) < timedelta(minutes=CHECK_IN_MINUTES / 3):
            return
        for sentry in (each for each in self.alerts.destinations if isinstance(each, Sentry)):
            try:
                sentry.check_in(monitor_name(self.folder), healthy=self._able)
            except GuardError as error:
                self._say("check-in", f"The check-in failed: {error}")
                continue
            self._say("check-in", "")
            with self._progress.edit() as progress:
                progress.checked_in = now

    def _standing(self, name: str) -> Standing | None:
        config = self.settings.config
        try:
            return standing(config, name, datetime.now(UTC))
        except Exception as error:
            # One job's trouble, whatever it is, must not end the watch over the others.
            self.exit_codes[name] = error.exit_code if isinstance(error, GuardError) else 3
            self._say(f"job:{name}", f"HOLD  {name}: {error}")
            self.alerts.report(notices.unreadable(config.path, name, error))
            return None

    def _report(self, name: str, found: Standing, *, failed: bool) -> None:
        config, validity = self.settings.config, found.validity
        self.exit_codes[name] = validity.exit_code
        first = validity.reasons[0].message if validity.reasons else ""
        self._say(f"job:{name}", f"HOLD  {name}: {first}" if first else f"APPROVE  {name}")
        if self.alerts.destinations:
            self.alerts.report(notices.verdict(config, name, validity, found.lock))
            lost = notices.lost_run(config.path, name)
            take_lost_runs(self.alerts.folder, name, lambda: self.alerts.report(lost))
            job = job_named(config, name)
            broken = fault.message if (fault := gate_fault(job)) and fault.broke else ""
            self.alerts.report(notices.arrangement(config.path, name, broken, repair_words(job)))
            if not (broken or self.alerts.disk_fault):
                self.alerts.report(notices.missed(config.path, name, self._missed(job)))
            # A run that the gate refuses is recorded as a good one.
            for notice in [] if validity.reasons else last_run_notices(config, job):
                self.alerts.report(notice)
            # The disk's own alert says why nothing is renewed.
            if validity.receipt and not validity.reasons and not self.alerts.disk_fault:
                self.alerts.report(
                    notices.renewal(config.path, name, validity.receipt.expires, failed=failed)
                )

    def _missed(self, job: Job) -> str:
        settings, now = self.settings, datetime.now(UTC)
        if job.name not in settings.start_within:
            with self._progress.edit() as progress:
                progress.expected.pop(job.name, None)
            return ""
        # Gates wait for the lock that an edit holds, so the crontab is read outside it.
        expected = self._progress.read().expected.get(job.name) or Expected(first=now)
        complaint = missed_start(settings.config, job, expected, settings.start_within[job.name], now)
        with self._progress.edit() as progress:
            progress.expected[job.name] = expected
        return complaint

    def _say(self, topic: str, line: str) -> None:
        if line and self._said.get(topic) != line:
            log.info("%s", line)
        self._said[topic] = line


def monitor_name(watch_folder: Path) -> str:
    host = re.sub(r"[^a-z0-9]+", "-", mac.machine_name().lower())[:30]
    return f"guard-{host}-{watch_folder.name[-10:]}"


def _run_check(config: Path, name: str, lock: int | None) -> str:
    """In a process of its own, so that it uses today's guard and its crash is not ours."""
    process = subprocess.Popen(
        [*guard_command(config), "check", "--", name],
        env={key: value for key, value in os.environ.items() if key not in (DSN_VARIABLE, URLS_VARIABLE)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        pass_fds=[] if lock is None else [lock],
    )
    try:
        errors = process.communicate()[1].decode(errors="replace")
    except BaseException:
        process.terminate()
        process.communicate()
        raise
    return " ".join(line for line in errors.splitlines() if line.startswith("guard: "))
