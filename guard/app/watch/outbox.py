"""What one destination has been told and is still to be told, and where that is kept while the state disk fails."""

import contextlib
import hmac
import uuid
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, model_validator

from guard.app.watch.files import Stored, state_of
from guard.app.watch.notices import (
    DISK_TOPIC,
    LAST_RUN_TOPIC,
    LAUNCH_TOPIC,
    RUN_TOPIC,
    SUMMARY_TOPIC,
    Notice,
    summary,
    unverified,
)
from guard.errors import GuardError
from guard.policy.reading import read_bytes
from guard.store import migrate
from guard.store.signing import derived_key

_MOST_WAITING = 200


class Told(BaseModel):
    cause: str
    since: AwareDatetime
    last: AwareDatetime


class Outbox(BaseModel):
    version: Literal[2] = 2
    told: dict[str, Told] = {}
    """By topic, the trouble that this destination has been, or is about to be, told of."""
    waiting: list[Notice] = []
    deferred: dict[str, Notice] = {}
    """Refusals by a gate, kept back while the watcher finds out more."""
    failures: int = 0
    failed: AwareDatetime | None = None
    seal: str = ""
    """In a spare outbox, proof that the guard wrote it. In the usual one, what keeps a spare from being used twice."""

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        return migrate.outbox(stored)

    def tell(self, notice: Notice, remind_after: timedelta) -> None:
        told, now = self.told.get(notice.topic), notice.created
        if not notice.cause:
            if told and notice.clears in ("", told.cause):
                del self.told[notice.topic]
                # "Recovered" must not stay the last word on a job whose command goes on failing or being refused.
                job = notice.topic.partition(":")[2]
                for kind in (RUN_TOPIC, LAST_RUN_TOPIC, LAUNCH_TOPIC):
                    self.told.pop(f"{kind}:{job}", None)
                is_open = job and any(topic.partition(":")[2] == job for topic in self.told)
                self.waiting.append(notice.with_more_open() if is_open else notice)
        elif not told or told.cause != notice.cause:
            self.told[notice.topic] = Told(cause=notice.cause, since=now, last=now)
            self.waiting.append(notice)
        elif abs(now - told.last) >= remind_after and all(n.topic != notice.topic for n in self.waiting):
            told.last = now
            self.waiting.append(notice.reminder(told.since))
        self._fold()

    def take_over(self, other: "Outbox") -> None:
        known = {each.id for each in self.waiting}
        self.waiting += [each for each in other.waiting if each.id not in known]
        self.told |= {
            each.topic: other.told[each.topic] for each in other.waiting if each.topic in other.told
        }
        self.deferred |= other.deferred

    def _fold(self) -> None:
        """Past the limit, one alert counts the oldest. The latest on a topic always stays whole."""
        earlier = [each for each in self.waiting if each.topic == SUMMARY_TOPIC]
        whole = [each for each in self.waiting if each.topic != SUMMARY_TOPIC]
        latest = {each.topic: each.id for each in whole}
        overtaken = [each for each in whole if each.id != latest[each.topic]]
        if not (folded := overtaken[: max(0, len(whole) - _MOST_WAITING)]):
            return
        counts = sum((Counter(each.counts) for each in earlier), Counter(each.title for each in folded))
        first = summary(dict(counts), [*earlier, *folded][0].created)
        self.waiting = [first, *(each for each in whole if each not in folded)]

    def resting(self, now: datetime) -> bool:
        pause = timedelta(seconds=min(600, 2 ** min(self.failures, 10)))
        return self.failed is not None and self.failed <= now < self.failed + pause


class Spare(Stored[Outbox]):
    """Continues the usual outbox in a place where a job can write too. Only a sealed one is believed."""

    def __init__(self, folder: Path, usual: Stored[Outbox]) -> None:
        super().__init__(folder / usual.path.name, Outbox)
        self._usual, self._key = usual, b""
        with contextlib.suppress(GuardError):
            self._key = derived_key(state_of(usual.path.parent), b"outbox")

    def read(self) -> Outbox:
        found = super().read()
        return found if self._sealed(found) else self._usual.read()

    @contextlib.contextmanager
    def edit(self) -> Iterator[Outbox]:
        with super().edit() as outbox:
            yield outbox
            outbox.seal = self._seal(outbox)

    def hand_back(self) -> None:
        """Without a key, anyone could have sealed it. Then its alerts are counted, and their text is not believed."""
        found = super().read()
        with self._usual.edit() as outbox:
            if self._key and self._sealed(found):
                for name, value in found:
                    setattr(outbox, name, value)
                outbox.seal = uuid.uuid4().hex
                return
            if told := found.told.get(DISK_TOPIC):
                outbox.told[DISK_TOPIC] = told
            if untold := [each for each in found.waiting if each not in outbox.waiting]:
                outbox.waiting.append(unverified(len(untold)))

    def _sealed(self, outbox: Outbox) -> bool:
        return hmac.compare_digest(outbox.seal.encode(), self._seal(outbox).encode())

    def _seal(self, outbox: Outbox) -> str:
        continued = b""
        with contextlib.suppress(GuardError):
            continued = read_bytes(str(self._usual.path)) or b""
        parts = (bytes(self._usual.path), continued, outbox.model_dump_json(exclude={"seal"}).encode())
        return hmac.digest(self._key, b"\0".join(parts), "sha256").hex()
