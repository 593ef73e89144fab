"""Keep the last `[alerts]` table that worked, so that a mistake in guard.toml can still be told of.

Its addresses are secrets, and a job may be able to read the state folder. So the copy is encrypted with a key made
from the signing key, which every check tries to reach.
"""

import base64
import contextlib
from pathlib import Path
from typing import Literal

from cryptography.fernet import Fernet, InvalidToken
from pydantic import BaseModel

from guard.app.watch.files import Stored, own_watch_folder, state_of
from guard.errors import GuardError
from guard.policy.unattended import AlertsTable
from guard.store.signing import derived_key

_POINTER, _WATCHER, _LAST_GOOD = "elsewhere.json", ".watcher.json", "last-good.json"
WATCHERS = "watchers-addresses.json"
"""Those that the watcher's variables hold. A service has variables that a gate under cron lacks."""


class _Copy(BaseModel):
    version: Literal[1] = 1
    encrypted: str = ""


class _Pointer(BaseModel):
    """A guard.toml that does not parse cannot say where the state folder is."""

    version: Literal[1] = 1
    folder: str = ""
    earlier: list[str] = []
    """Alerts may still wait in those, as under a mistyped `state`."""
    receipts: str = ""


def remember(table: AlertsTable, folder: Path, name: str = _LAST_GOOD) -> None:
    """A failure here must not stop an alert, and the next command tries again."""
    with contextlib.suppress(GuardError, OSError):
        if cipher := _cipher(folder):
            with Stored(folder / name, _Copy).edit() as copy:
                copy.encrypted = cipher.encrypt(table.model_dump_json().encode()).decode()


def point_to(folder: Path, config: Path, receipts: Path) -> None:
    """Note that a guard.toml has loaded, and where this user keeps its outboxes and receipts."""
    with contextlib.suppress(GuardError, OSError), _pointer(config).edit() as pointer:
        pointer.earlier = sorted({*pointer.earlier, pointer.folder} - {"", str(folder)})
        pointer.folder, pointer.receipts = str(folder), str(receipts)


def note_watcher(receipts: Path, folder: Path) -> None:
    """A gate's variables may lead it to another state folder than the watcher's. Its receipts are the same."""
    with contextlib.suppress(GuardError, OSError), Stored(receipts / _WATCHER, _Pointer).edit() as pointer:
        pointer.folder = str(folder)


def watchers_folder(receipts: Path) -> Path | None:
    return Path(folder) if (folder := Stored(receipts / _WATCHER, _Pointer).read().folder) else None


def has_loaded(config: Path) -> bool:
    return bool(_pointer(config).read().folder)


def recall(folder: Path, name: str = _LAST_GOOD) -> AlertsTable:
    """Empty when none was kept."""
    with contextlib.suppress(GuardError, InvalidToken, ValueError):
        if (encrypted := Stored(folder / name, _Copy).read().encrypted) and (cipher := _cipher(folder)):
            return AlertsTable.model_validate_json(cipher.decrypt(encrypted))
    return AlertsTable()


def every_folder(*, earlier: bool = False) -> list[Path]:
    """Where the outboxes are of each guard.toml that this user has named, and if asked, where they were."""
    found = []
    with contextlib.suppress(OSError):
        for own in sorted(own_watch_folder(Path("/")).parent.glob("*/")):
            pointer = Stored(own / _POINTER, _Pointer).read()
            found += [own, Path(pointer.folder or own), *map(Path, pointer.earlier if earlier else [])]
    return list(dict.fromkeys(found))


def every_table() -> list[AlertsTable]:
    """Those that are kept there, for when a guard.toml is missing or is something else."""
    tables = (recall(folder, name) for folder in every_folder() for name in (_LAST_GOOD, WATCHERS))
    return [table for table in tables if table != AlertsTable()]


def last_folder(config: Path) -> Path:
    """Where this user last kept the outboxes for a guard.toml."""
    return Path(_pointer(config).read().folder or own_watch_folder(config))


def last_receipts(config: Path) -> Path | None:
    return Path(folder) if (folder := _pointer(config).read().receipts) else None


def _pointer(config: Path) -> Stored[_Pointer]:
    return Stored(own_watch_folder(config) / _POINTER, _Pointer)


def _cipher(folder: Path) -> Fernet | None:
    key = derived_key(state_of(folder), b"last good destinations")
    return Fernet(base64.urlsafe_b64encode(key)) if key else None
