"""The watcher's timing. APScheduler's threads look and deliver; the main thread checks, one job at a time."""

import contextlib
import logging
import os
import queue
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.interval import IntervalTrigger

from guard.app.watch import notices
from guard.app.watch.alerts import Alerts, share_addresses
from guard.app.watch.files import locked, log
from guard.app.watch.rounds import Rounds
from guard.app.watch.settings import Settings, read_settings
from guard.errors import GuardError, InputError
from guard.policy.file import load_config
from guard.text import count

_DELIVERY_SECONDS = 2
_STUCK_SECONDS = 300


def once(path: Path) -> list[int]:
    """Do what is due. Returns each job's exit code."""
    with _only_watcher(path) as rounds:
        rounds.reload()
        _send(rounds, at_once=True)
        for name in rounds.settings.schedules:
            rounds.check(name)
            rounds.prune(name)
            _send(rounds)
        rounds.alerts.report(notices.watcher_state(path, ""))
        rounds.alerts.deliver()
        return list(rounds.exit_codes.values())


def forever(path: Path) -> None:
    """Until a signal unwinds the main thread."""
    with _only_watcher(path) as rounds:
        log.info("Watching %s of %s.", count(len(rounds.settings.schedules), "job"), path)
        if not rounds.alerts.destinations:
            log.warning("No [alerts] are set, so a HOLD shows only in this log.")
        rounds.alerts.report(notices.watcher_state(path, ""))
        _Watcher(rounds).run()


def tell_of_fault(path: Path, fault: str) -> None:
    """Under cron or a service manager, nobody reads our standard error."""
    _tell(Alerts.at(path), notices.watcher_state(path, fault))


def _tell(alerts: Alerts, notice: notices.Notice) -> None:
    with contextlib.suppress(GuardError):
        alerts.check_disk()
        alerts.report(notice)
        alerts.deliver(at_once=True)


@contextlib.contextmanager
def _only_watcher(path: Path) -> Iterator[Rounds]:
    config = None
    try:
        config = load_config(path)
        share_addresses(config)
        rounds = Rounds(read_settings(config))
        rounds.alerts.validate(path)
    except InputError as error:
        _tell(Alerts.salvaged(path), notices.config_state(path, error, loads=config is not None))
        raise
    rounds.alerts.check_disk()
    lock = rounds.folder / "running"
    if fault := rounds.alerts.disk_fault:
        try:
            lock.mkdir(parents=True, exist_ok=True)
        except OSError:
            rounds.alerts.deliver()
            raise GuardError(f"{rounds.folder}: {fault} Mend that, and start the watcher again.") from None
    try:
        # A gate that asks whether a watcher runs holds this lock for a moment.
        with locked(lock, patience=1) as held:
            if held is not None:
                with contextlib.suppress(OSError):
                    os.utime(held)
                yield rounds
                return
    except Exception:
        shut = not os.access(rounds.folder, os.W_OK)
        tell_of_fault(path, "it may not write its state folder" if shut else "the guard itself failed")
        raise
    raise GuardError(f"{path}: another watcher is running for this file. Stop that one first.")


def _send(rounds: Rounds, *, at_once: bool = False) -> None:
    rounds.alerts.deliver(at_once=at_once)
    rounds.check_in()


class _Watcher:
    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds
        self._due: queue.Queue[str] = queue.Queue()
        self._queued: set[str] = set()
        self._timed_by: Settings | None = None
        self._looked: float | None = None
        self._restarted = True
        # However late a run is, as after sleep, it happens, and happens once.
        defaults = {"coalesce": True, "max_instances": 1, "misfire_grace_time": None}
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults=defaults)
        logging.getLogger("apscheduler").setLevel(logging.CRITICAL)

    def run(self) -> None:
        for name, work in (("look", self._look), ("deliver", self._deliver)):
            trigger = IntervalTrigger(seconds=_DELIVERY_SECONDS, timezone=UTC)
            self._scheduler.add_job(_survive, trigger, [work], id=name, next_run_time=datetime.now(UTC))
        self._scheduler.start()
        try:
            for name in self._rounds.settings.schedules:
                _survive(self._rounds.prune, name)
            while True:
                self._check_next()
        finally:
            self._scheduler.shutdown(wait=False)

    def _check_next(self) -> None:
        try:
            name = self._due.get(timeout=5)
        except queue.Empty:
            # A clock that was set back leaves the next runs that much further off.
            now = datetime.now(UTC)
            for job in self._scheduler.get_jobs():
                if job.next_run_time > now + 2 * self._rounds.settings.poll:
                    job.modify(next_run_time=now)
            return
        _survive(self._rounds.check, name)
        self._queued.discard(name)

    def _look(self) -> None:
        self._rounds.reload()
        settings = self._rounds.settings
        if settings is not self._timed_by:
            polling = IntervalTrigger(seconds=settings.poll.total_seconds(), timezone=UTC)
            self._scheduler.reschedule_job("look", trigger=OrTrigger([polling, *settings.schedules.values()]))
            self._timed_by = settings
        for name in settings.schedules:
            if name not in self._queued and (why := self._rounds.look(name)):
                if self._queued:
                    log.info("%s: waits for its turn. %s", name, why)
                self._queued.add(name)
                self._due.put(name)
        self._looked = time.monotonic()

    def _deliver(self) -> None:
        at_once, self._restarted = self._restarted, False
        self._rounds.alerts.deliver(at_once=at_once)
        # A watcher that no longer looks is as good as dead, and should seem so.
        if self._looked is not None and time.monotonic() - self._looked < _STUCK_SECONDS:
            self._rounds.check_in()


def _survive(work: Callable[..., object], *arguments: str) -> None:
    try:
        work(*arguments)
    except Exception as error:
        log.error("%s", error if isinstance(error, GuardError) else f"internal error: {error!r}")
