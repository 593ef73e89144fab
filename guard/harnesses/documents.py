"""Walking parsed policy files, which may hold anything that their syntax allows."""

import fnmatch
import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from guard.errors import InputError
from guard.policy.plain_words import FREE_TEXT, without_url_secrets


def digest(value: Any) -> str:
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True, default=str).encode()
    return "sha256:" + hashlib.sha256(data).hexdigest()


def dig(document: Any, *path: str) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def table(document: Any, *path: str) -> dict[Any, Any]:
    found = dig(document, *path)
    return found if isinstance(found, dict) else {}


def names(value: Any) -> list[str]:
    """A list of names, where people also write one name or nothing."""
    items = value if isinstance(value, list) else [value]
    return [str(item) for item in items if item is not None and item != ""]


def top_table(document: Any, name: str) -> dict[Any, Any]:
    if document is not None and not isinstance(document, dict):
        raise InputError(f"{name}: the top level must be keys with values. Correct the first line.")
    return document or {}


def put(document: dict[Any, Any], path: str, value: Any) -> None:
    *parents, last = path.split(".")
    for key in parents:
        if not isinstance(document.get(key), dict):
            document[key] = {}
        document = document[key]
    document[last] = value


def remove(document: dict[Any, Any], *paths: str) -> None:
    for *parents, last in (path.split(".") for path in paths):
        table(document, *parents).pop(last, None)


def merge(lower: dict[Any, Any], upper: dict[Any, Any]) -> dict[Any, Any]:
    both = [key for key in upper if isinstance(upper[key], dict) and isinstance(lower.get(key), dict)]
    return lower | upper | {key: merge(lower[key], upper[key]) for key in both}


def flatten(document: dict[Any, Any], prefix: str) -> dict[str, Any]:
    """One JSON value for each dotted key. Lists stay whole.

    A name with a dot in it, other than a path, is quoted. A harness may ignore `"sandbox.enabled"`, so it must not
    be locked as if it were `enabled` under `sandbox`. A key is shown as it is, so the names that may hold a
    password become the value of one key.
    """
    texts = {name: value for name, value in document.items() if _is_free_text(str(name), value)}
    flat: dict[str, Any] = {prefix + FREE_TEXT: _as_json(texts)} if texts else {}
    for name, value in (pair for pair in document.items() if pair[0] not in texts):
        key = f'"{name}"' if "." in str(name) and not str(name).startswith("/") else name
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = _as_json(value)
    return flat


def _is_free_text(name: str, value: Any) -> bool:
    """A command or an address with a login, where a policy is keyed by those. A path or a title is neither."""
    # A password on a line of its own in a file of variables reads as a name with no value.
    if value in (None, "", "=") and re.fullmatch(r"(?=.*[a-z])(?=.*\d)[^\s_]{6,}", name):
        return True
    if not re.search(r"\s", name):
        return bool(re.search(r":\S*@", name)) or ("://" in name and without_url_secrets(name, "*") != name)
    if name.startswith(("/", "~")):
        return bool(re.match(r"\S*(/s?bin/[^/ ]+|\.(sh|py|js|rb))\s|.*\s-+\w", name))
    return not (isinstance(value, dict) and re.fullmatch(r"[^\W\d]+([ -][^\W\d]+)*", name))


def matches(key: str, patterns: Iterable[str]) -> bool:
    """Whether a key's name, after its layer, is one of the patterns or lies under one."""
    name = key.partition(":")[2]
    # Most patterns are plain names, and compiling each as an expression would slow every `verify`.
    return any(
        fnmatch.fnmatchcase(name, p) or fnmatch.fnmatchcase(name, f"{p}.*")
        for p in patterns
        if name.startswith(p) or "*" in p or "?" in p or "[" in p
    )


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, set):
        return sorted(map(str, value))
    return value if value is None or isinstance(value, bool | int | str) else str(value)
