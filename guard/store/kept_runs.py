"""Runs that a later check may reuse. They are a cache: whatever is wrong with one makes it a miss."""

import contextlib
import json
import os
from datetime import datetime, timedelta
from typing import Literal

import zstandard
from pydantic import AwareDatetime

from guard.core.evidence import Record, Run
from guard.errors import GuardError
from guard.policy.file import Config
from guard.policy.reading import read_bytes
from guard.store import migrate
from guard.store.disk import exclusive, file_name, write_whole
from guard.store.signing import open_envelope, sign

LONGEST = timedelta(days=7)
MOST = 12
"""For each job. Those that were used last stay."""
_PAYLOAD_TYPE = "application/vnd.agent-policy-guard.run+json+zstd"


class KeptRun(Record):
    version: Literal[1] = 1
    setting: str
    """A digest of all that the run's probes had in common."""
    measured: AwareDatetime
    """When its oldest part ran."""
    needs: list[str]
    probes: dict[str, str]
    """For each probe, a digest of what was particular to it."""
    run: Run


class KeptRuns:
    def __init__(self, config: Config, job: str) -> None:
        self._state, self._folder = config.state, config.state / "kept-runs" / file_name(job)
        self._lifetime = min(LONGEST, config.valid_for)

    def find(self, setting: str, now: datetime) -> KeptRun | None:
        path = self._folder / f"{setting}.json"
        with contextlib.suppress(GuardError, OSError, ValueError, KeyError, zstandard.ZstdError):
            payload = open_envelope(read_bytes(str(path)) or b"", self._state, _PAYLOAD_TYPE)
            stored = json.loads(zstandard.decompress(payload))
            migrate.runs([stored["run"]])
            kept = KeptRun.model_validate(stored)
            if kept.setting == setting and kept.measured <= now < kept.measured + self._lifetime:
                os.utime(path)
                return kept
        return None

    def keep(self, kept: KeptRun) -> None:
        """A check goes on without, on a full disk for example."""
        data = sign(zstandard.compress(kept.model_dump_json().encode()), self._state, _PAYLOAD_TYPE)
        with contextlib.suppress(GuardError), exclusive(self._folder):
            write_whole(self._folder / f"{kept.setting}.json", data)
            for old in sorted(self._folder.glob("*.json"), key=lambda path: path.lstat().st_mtime_ns)[:-MOST]:
                old.unlink()
