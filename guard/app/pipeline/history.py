"""Open a receipt that a person names, and list each job's receipts with what holds now."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from guard.app.pipeline.accept import latest_receipt
from guard.app.pipeline.verify import Validity, verify
from guard.core.records import Kind, Reason
from guard.errors import GuardError, InputError, ReceiptError
from guard.harnesses.registry import job_named
from guard.policy.file import Config
from guard.store.receipt import Receipt
from guard.store.store import Entry, Store, read_receipt

SHOWN = 20


@dataclass(frozen=True)
class Past:
    name: str
    receipt: Receipt | None
    problem: str = ""


@dataclass(frozen=True)
class Standing:
    job: str
    now: Validity
    history: list[Past]
    """Newest first."""
    older: int


def open_receipt(config: Config, name: str) -> Receipt:
    """A receipt's file, or a job's name for its latest. Nothing is shown of one that cannot be trusted."""
    if os.path.isfile(name):
        return read_receipt(Path(name), config.state)
    if name in config.file.jobs:
        return latest_receipt(config, job_named(config, name))
    raise InputError(f'"{name}" is neither a file nor a job. Name a receipt in {config.receipts}, or a job.')


def standings(config: Config) -> list[Standing]:
    return [_standing(config, name) for name in config.file.jobs]


def _standing(config: Config, name: str) -> Standing:
    store = Store(config, name)
    entries = store.entries()
    history = [_past(store, entry) for entry in itertools.islice(entries, SHOWN)]
    try:
        now = verify(config, job_named(config, name))
    except GuardError as error:
        # One job's mistake must not hide the others.
        advice = "Correct that, and check the job."
        now = Validity([Reason(id="unreadable", kind=Kind.UNTESTED, message=str(error), next=advice)])
    return Standing(name, now, history, sum(1 for _ in entries))


def _past(store: Store, entry: Entry) -> Past:
    try:
        return Past(entry.name, store.open(entry))
    except ReceiptError as error:
        return Past(entry.name, None, str(error))
