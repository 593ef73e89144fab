"""What the operator has accepted for a job, with their reasons."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from guard.core.evidence import Record
from guard.core.records import Acceptance
from guard.policy.declared import Rule
from guard.policy.file import Config
from guard.policy.reading import decode, parse_json, read_bytes
from guard.policy.schema import validate
from guard.store import migrate
from guard.store.disk import exclusive, file_name, write_whole
from guard.text import short_id


class _File(Record):
    version: Literal[1]
    job: str
    acceptances: list[Acceptance]


class Acceptances:
    def __init__(self, config: Config, job: str) -> None:
        # Several configs may share one state folder, and each may have a job of the same name.
        owner = short_id("config", str(config.path.resolve()))
        self.path: Path = config.state / "acceptances" / owner / f"{file_name(job)}.json"
        self._job = job

    def current(self, now: datetime) -> list[Acceptance]:
        return [acceptance for acceptance in self._all() if now < acceptance.expires]

    def add(self, new: list[Acceptance]) -> None:
        with exclusive(self.path.parent):
            kept = {acceptance.id: acceptance for acceptance in [*self._all(), *new]}
            stored = _File(version=1, job=self._job, acceptances=list(kept.values()))
            write_whole(self.path, stored.model_dump_json(indent=2).encode() + b"\n", 0o644)

    def migrate(self, rules: list[Rule], home: str) -> None:
        stored = self._all()
        if renamed := [new for each in stored if (new := migrate.named_as_today(each, rules, home)) != each]:
            self.add(renamed)

    def _all(self) -> list[Acceptance]:
        name, data = str(self.path), read_bytes(str(self.path))
        if data is None:
            return []
        return validate(_File, migrate.with_ways(parse_json(decode(data, name), name)), name).acceptances
