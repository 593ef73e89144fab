"""A job's receipts: one immutable file for each check, named so that the right one is found unopened."""

import contextlib
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from guard.errors import InputError, ReceiptError
from guard.policy.file import Config
from guard.policy.reading import read_bytes
from guard.store import packing
from guard.store.disk import exclusive, file_name, write_whole
from guard.store.receipt import Receipt, Resource, Statement
from guard.store.sealing import unseal
from guard.store.signing import open_envelope, sign

_NAME = re.compile(r"(\d{6,})-([0-9a-f]{16})-(approve|hold)\.json")
_MAX_BYTES = 128 * 1024 * 1024


@dataclass(frozen=True)
class Entry:
    """What a file's name claims. `Store.open` holds the signed content to it."""

    folder: Path
    name: str
    sequence: int
    lock: str
    approved: bool

    @property
    def path(self) -> Path:
        return self.folder / self.name


class Store:
    def __init__(self, config: Config, job: str, *, brief: bool = False) -> None:
        """A `brief` one answers a single question, and so lists its folder only once."""
        self._folder, self._state, self._job = config.receipts / file_name(job), config.state, job
        self._opened: dict[Entry, Receipt] = {}
        self._names = self._list() if brief else None

    def entries(self, lock: str = "") -> Iterator[Entry]:
        """Newest first; with a lock's id, only the receipts for it."""
        for name in self._list() if self._names is None else self._names:
            if lock[:16] in name and (found := _NAME.fullmatch(name)):
                yield Entry(self._folder, name, int(found[1]), found[2], found[3] == "approve")

    def _list(self) -> list[str]:
        try:
            names = sorted(os.listdir(self._folder), reverse=True)
        except FileNotFoundError:
            return []
        # A longer number is a greater one.
        return sorted(names, key=operator.methodcaller("find", "-"), reverse=True)

    def open(self, entry: Entry) -> Receipt:
        """The last one opened is kept, since `verify` asks for the same receipt twice."""
        if entry not in self._opened:
            self._opened = {entry: self._read(entry, bulk=True)}
        return self._opened[entry]

    def outline(self, entry: Entry) -> Receipt:
        """Much faster, and with no plan, probes, runs, exposures or ledger."""
        return self._read(entry, bulk=False)

    def outlines(self) -> Iterator[Receipt]:
        """Of every receipt that can be trusted, newest first."""
        for entry in self.entries():
            with contextlib.suppress(ReceiptError):
                yield self.outline(entry)

    def _read(self, entry: Entry, *, bulk: bool) -> Receipt:
        receipt = read_receipt(entry.path, self._state, bulk=bulk)
        if (receipt.job, _name(receipt)) != (self._job, entry.name):
            raise ReceiptError(f"{entry.path} cannot be trusted: it was renamed or moved.")
        return receipt

    def latest(self) -> tuple[Path, Receipt] | None:
        return next(((entry.path, self.open(entry)) for entry in self.entries()), None)

    def approvals(self) -> Iterator[Receipt]:
        return self.trusted(entry for entry in self.entries() if entry.approved)

    def trusted(self, entries: Iterable[Entry]) -> Iterator[Receipt]:
        """One that cannot be trusted is passed over."""
        for entry in entries:
            try:
                yield self.open(entry)
            except ReceiptError:
                continue

    def prepare(self) -> None:
        """The receipts' folder is a target, so a first check must find it as every later one will."""
        with exclusive(self._folder):
            pass

    def add(self, make: Callable[[int], Receipt]) -> tuple[Path, Receipt]:
        with exclusive(self._folder):
            receipt = make(next((entry.sequence for entry in self.entries()), 0) + 1)
            return self.write(receipt), receipt

    def write(self, receipt: Receipt) -> Path:
        """Under the number that it has. `add` is what finds a free one."""
        subject = Resource(name=receipt.job, digest={"sha256": receipt.lock.id})
        statement = Statement.model_validate({"subject": [subject], "predicate": receipt})
        path = self._folder / _name(receipt)
        write_whole(path, sign(packing.dump(statement), self._state), 0o444)
        return path


def read_receipt(path: Path, state: Path, *, bulk: bool = True) -> Receipt:
    try:
        payload = open_envelope(read_bytes(str(path), _MAX_BYTES) or b"", state)
        receipt = packing.load(payload, bulk=bulk)
        receipt.request.opened(unseal(receipt.request.sealed, state))
        return receipt
    except (ReceiptError, InputError) as error:
        raise ReceiptError(f"{path} cannot be trusted: {str(error).rstrip('.')}.") from None
    except (ValueError, LookupError, TypeError):
        raise ReceiptError(f"{path} is in a format that this guard does not know. Upgrade guard.") from None


def _name(receipt: Receipt) -> str:
    return f"{receipt.sequence:06d}-{receipt.lock.id[:16]}-{receipt.verdict.lower()}.json"
