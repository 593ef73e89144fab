"""A receipt as it is stored: the statement, with its bulk compressed into one field."""

import base64
from typing import Any

import pydantic_core

from guard.store import migrate
from guard.store.receipt import Receipt, Statement

_BULK = ("plan", "probes", "runs", "exposures", "obligations")
_LEVEL = 12


def dump(statement: Statement) -> bytes:
    import zstandard

    whole = statement.model_dump(mode="json")
    bulk = pydantic_core.to_json({name: whole["predicate"].pop(name) for name in _BULK})
    whole["predicate"]["packed"] = base64.b64encode(zstandard.compress(bulk, _LEVEL)).decode()
    return pydantic_core.to_json(whole)


def load(payload: bytes, *, bulk: bool = True) -> Receipt:
    """For a payload whose signature is good. Without `bulk`, the packed fields are left empty."""
    whole = migrate.statement(pydantic_core.from_json(payload))
    packed = whole["predicate"].pop("packed", None)
    if not bulk:
        whole["predicate"] |= {name: [] for name in _BULK}
    elif packed:
        whole["predicate"] |= _unpacked(packed)
    migrate.with_ways(whole["predicate"])
    migrate.runs(whole["predicate"]["runs"])
    return Statement.model_validate(whole).predicate


def _unpacked(packed: str) -> Any:
    import zstandard

    return pydantic_core.from_json(zstandard.decompress(base64.b64decode(packed)))
