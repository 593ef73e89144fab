"""One alert for each distinct HOLD, a reminder, and one on recovery.

Each destination has an outbox of its own. One that is down delays no other, one that is added hears of
the HOLDs that stand, and a gate and a watcher may know different ones. An alert is on disk before it is
sent and leaves only when the service has said that it took it. So it can be repeated, but not lost.
"""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from guard.app.watch import last_good
from guard.app.watch.destinations import Destination, destinations, ids_in, table_of_variables
from guard.app.watch.files import Stored, belongs_to_us, locked, log, own_watch_folder, state_of, watch_folder
from guard.app.watch.notices import Notice, disk_state
from guard.app.watch.outbox import Outbox, Spare
from guard.app.watch.sending import attempt
from guard.app.watch.state_disk import DiskFault, disk_fault, spare_folder, spare_folders
from guard.errors import GuardError, InputError
from guard.policy.file import Config, load_config, parse_duration
from guard.policy.needs import parse_path
from guard.policy.reading import decode, parse_toml, read_bytes
from guard.policy.unattended import AlertsTable
from guard.store.signing import ensure_key
from guard.text import short_id

_DEFERRED_FOR = timedelta(minutes=15)
_REMIND_OF_THE_UNKNOWN = timedelta(minutes=30)
_MOST_PASSED_OVER = 3
"""An alert that a service will not take must not block those on other topics. After so many, it takes none."""


class _GatesAddresses(BaseModel):
    version: Literal[1] = 1
    ids: dict[str, list[str]] = {}
    """For each job's gate, those of the destinations that it last had."""


class Alerts:
    def __init__(self, table: AlertsTable, folder: Path) -> None:
        shared = destinations(_of_watcher(folder), "the watcher's ")
        self.destinations, self._usual_folder = _distinct([*destinations(table), *shared]), folder
        self.folder = folder
        """Where the outboxes are. It is a spare one while the state disk has a fault."""
        self.disk_fault: DiskFault | None = None
        try:
            self._remind_after = parse_duration(table.remind_after)
        except ValueError:
            # The watcher and `doctor` report the mistake. It must not silence a gate.
            self._remind_after = parse_duration(AlertsTable().remind_after)

    @classmethod
    def of(cls, config: Config) -> "Alerts":
        """While an address in guard.toml is malformed, the last good ones are used as well."""
        folder = _outbox_folder(config.state, config.path)
        elsewhere = _of_watcher(last_good.watchers_folder(config.receipts) or folder)
        return cls(config.file.alerts, folder)._with(keep_last_good(config), elsewhere)

    @classmethod
    def salvaged(cls, config: Path) -> "Alerts":
        """For a guard.toml that does not load: whatever of it can be read, the last good one, and the variables."""
        table, folder = AlertsTable(), last_good.last_folder(config)
        with contextlib.suppress(GuardError, ValueError):
            document = _readable_part(decode(read_bytes(str(config)) or b"", ""))
            if isinstance(named := document.get("state"), str) and last_good.recall(folder) == table:
                state = Path(parse_path(named, str(Path.home()), os.path.dirname(config)))
                folder = _outbox_folder(state, config)
            table = AlertsTable.model_validate(document.get("alerts", {}))
        alerts = cls(table, folder)._with(last_good.recall(folder))
        if last_good.has_loaded(config):
            return alerts
        alerts.remind_soon()
        return alerts if alerts.destinations else alerts._with(*last_good.every_table())

    @classmethod
    def at(cls, config: Path) -> "Alerts":
        """Whether or not that guard.toml loads."""
        try:
            return cls.of(load_config(config))
        except GuardError:
            return cls.salvaged(config)

    def _with(self, *tables: AlertsTable) -> "Alerts":
        more = (each for table in tables for each in destinations(table))
        self.destinations = _distinct([*self.destinations, *more])
        return self

    def remind_soon(self) -> None:
        """For a config or a job that is not known. Its mend may be another name, which clears no alert."""
        self._remind_after = min(self._remind_after, _REMIND_OF_THE_UNKNOWN)

    def validate(self, config: Path) -> None:
        for destination in self.destinations:
            try:
                destination.validate()
            except InputError as error:
                if destination.place.startswith("alerts."):
                    raise InputError(f"{config}: {error}") from None
                raise

    def outbox(self, destination: Destination) -> Stored[Outbox]:
        usual = Stored(self._usual_folder / f"{destination.id}.json", Outbox)
        return usual if self.folder == self._usual_folder else Spare(self.folder, usual)

    def follow_addresses(self, job: str) -> None:
        """A gate's variables may hold addresses that no file and no watcher has."""
        ids, gate = {each.id for each in self.destinations}, short_id("gate", job)
        stored = Stored(self._usual_folder / "gates-addresses.json", _GatesAddresses)
        _hand_over(self._usual_folder, set(stored.read().ids.get(gate, ids)), ids)
        with stored.edit() as known:
            known.ids[gate] = sorted(ids)

    def check_disk(self) -> None:
        """Tell of a state disk that is full or read-only, and of its recovery. Call it before `report`."""
        usual = self._usual_folder
        self.disk_fault = fault = disk_fault(usual)
        unusable = fault or not os.access(usual, os.W_OK)
        self.folder = (spare_folder(usual) if unusable else None) or usual
        spares = [] if unusable else spare_folders(usual)
        for destination, spare in itertools.product(self.destinations, spares):
            Spare(spare, self.outbox(destination)).hand_back()
        for spare in spares:
            shutil.rmtree(spare, ignore_errors=True)
        self.report(disk_state(usual, fault))

    def report(self, notice: Notice, *, defer_for: Collection[str] = ()) -> None:
        """Say how things stand, as often as you like. Only news is queued.

        `defer_for` has the ids of the destinations that a watcher is about to tell more.
        """
        for destination in self.destinations:
            with self.outbox(destination).edit() as outbox:
                if destination.id in defer_for:
                    outbox.deferred.setdefault(notice.topic, notice)
                    continue
                refusal = outbox.deferred.pop(notice.topic, None)
                # A HOLD says more than the refusal did. An APPROVE does not undo the missed run.
                if refusal and not notice.cause:
                    outbox.tell(refusal, self._remind_after)
                outbox.tell(notice, self._remind_after)

    def deliver(self, *, at_once: bool = False) -> bool:
        """Send what waits, oldest first. Returns whether anything was tried."""
        tried = []
        for destination in self.destinations:
            for stored in self._left_behind(destination):
                with contextlib.suppress(GuardError):
                    tried.append(self._drain(destination, stored, at_once))
            tried.append(self._drain(destination, self.outbox(destination), at_once))
        return any(tried)

    def waiting(self, destination: Destination) -> list[Notice]:
        outboxes = (*self._left_behind(destination), self.outbox(destination))
        return [notice for stored in outboxes for notice in stored.read().waiting]

    def _left_behind(self, destination: Destination) -> list[Stored[Outbox]]:
        """Those of this user's other guard.toml files and state folders. A mistyped or former one has no later run."""
        if self.folder != self._usual_folder:
            return []
        others = (
            each
            for each in last_good.every_folder(earlier=True)
            if each != self.folder and belongs_to_us(each)
        )
        paths = (folder / f"{destination.id}.json" for folder in others)
        return [Stored(path, Outbox) for path in paths if os.path.isfile(path)]

    def _drain(self, destination: Destination, stored: Stored[Outbox], at_once: bool) -> bool:
        now, tried = datetime.now(UTC), False
        with stored.edit() as outbox:
            for topic in [t for t, n in outbox.deferred.items() if abs(now - n.created) > _DEFERRED_FOR]:
                outbox.tell(outbox.deferred.pop(topic), self._remind_after)
        if not outbox.waiting or (outbox.resting(now) and not at_once):
            return False
        passed_over: set[str] = set()
        with locked(stored.path.parent / f"sending-{destination.id}", patience=0) as held:
            while held is not None and len(passed_over) < _MOST_PASSED_OVER:
                notice = next((each for each in stored.read().waiting if each.topic not in passed_over), None)
                if notice is None:
                    break
                outcome, tried = attempt(destination, notice), True
                with stored.edit() as outbox:
                    if not outcome.problem:
                        outbox.waiting = [each for each in outbox.waiting if each.id != notice.id]
                    if not passed_over:
                        outbox.failures = outbox.failures + 1 if outcome.problem else 0
                        outbox.failed = datetime.now(UTC) if outcome.problem else None
                if not outcome.problem:
                    log.info("%s: sent: %s", destination.place, notice.title)
                    continue
                if not passed_over:
                    log.warning("%s The alert is kept, and will be tried again.", outcome.problem)
                if outcome.silent:
                    break
                passed_over.add(notice.topic)
        return tried


def keep_last_good(config: Config) -> AlertsTable:
    """Keep the config's `[alerts]` table, unless it is malformed or the file was emptied. Returns the last good one."""
    folder, table = _outbox_folder(config.state, config.path), config.file.alerts
    if not config.file.jobs and table == AlertsTable():
        return last_good.recall(last_good.last_folder(config.path))
    if table != (kept := last_good.recall(folder)):
        try:
            for destination in (each for each in destinations(table) if each.place.startswith("alerts.")):
                destination.validate()
        except InputError:
            # The same edit may have moved the state folder.
            return kept if kept != AlertsTable() else last_good.recall(last_good.last_folder(config.path))
        if folder != watch_folder(config.state, config.path):
            with contextlib.suppress(GuardError):
                ensure_key(state_of(folder))  # This user needs a key of their own to keep the addresses.
        _hand_over(folder, ids_in(kept), ids_in(table))
        last_good.remember(table, folder)
    last_good.point_to(folder, config.path, config.receipts)
    return table


def share_addresses(config: Config) -> None:
    """Keep those of the watcher's variables for every gate. A watcher without any, as by hand, removes none."""
    folder, table = _outbox_folder(config.state, config.path), table_of_variables()
    if table == AlertsTable():
        return
    with contextlib.suppress(GuardError):
        for destination in destinations(table):
            destination.validate()
        if table != (kept := _of_watcher(folder)):
            ensure_key(state_of(folder))
            _hand_over(folder, ids_in(kept), ids_in(table))
            last_good.remember(table, folder, last_good.WATCHERS)
        last_good.note_watcher(config.receipts, folder)


def _hand_over(folder: Path, old: set[str], new: set[str]) -> None:
    """What waits for an address that was mistyped or revoked goes to those that take its place."""
    if not (added := [Stored(folder / f"{name}.json", Outbox) for name in new - old]):
        return
    for dropped in (Stored(folder / f"{name}.json", Outbox) for name in old - new):
        with contextlib.suppress(GuardError, OSError):
            for stored in added:
                with stored.edit() as outbox:
                    outbox.take_over(dropped.read())
            if all(stored.is_saved for stored in added):
                dropped.path.unlink(missing_ok=True)


def _readable_part(text: str) -> dict[str, Any]:
    """The whole of a guard.toml, or else only its `[alerts]` table, if the mistake lies elsewhere."""
    try:
        return parse_toml(text, "")
    except InputError:
        alerts = re.search(r"(?ms)^\[alerts\].*?(?=^\[|\Z)", text)
        return parse_toml(alerts[0] if alerts else "", "")


def _distinct(listed: list[Destination]) -> list[Destination]:
    first = {each.id: each for each in reversed(listed)}
    return [first[name] for name in dict.fromkeys(each.id for each in listed)]


def _of_watcher(folder: Path) -> AlertsTable:
    return last_good.recall(folder, last_good.WATCHERS)


def _outbox_folder(state: Path, config: Path) -> Path:
    """A user who does not own the state folder keeps outboxes of their own."""
    shared = watch_folder(state, config)
    return shared if belongs_to_us(shared) else own_watch_folder(config)
