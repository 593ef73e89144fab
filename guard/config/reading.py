"""The one place where outside files are read and parsed, within stated limits."""

import codecs
import json
import os
import stat
import tomllib
from typing import Any

import yaml

from guard.errors import InputError

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 200_000


def read_bytes(path: str, limit: int = MAX_BYTES) -> bytes | None:
    """A file's bytes, or None when there is no such file."""
    try:
        # Non-blocking, so that a named pipe is refused rather than waited for.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Run guard as a user who can read it.") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise InputError(f"{path}: this is not a regular file. Put a file there, or remove it.")
    with open(descriptor, "rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit // 1024 // 1024} MiB. Make it smaller.")
    return data


def decode(data: bytes, name: str, *, utf16: bool = True) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide and utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}: line {line} is not UTF-8 text. Save the file as UTF-8.") from None


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return dict(_bounded(tomllib.loads(text), name))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{name}: not valid TOML: {error}. Correct that line.") from None
    except RecursionError:
        raise _too_deep(name) from None


def parse_json(text: str, name: str, strict: bool = True) -> Any:
    try:
        return _bounded(json.loads(text, strict=strict), name)
    except ValueError as error:
        raise InputError(f"{name}: not valid JSON: {error}. Correct that line.") from None
    except RecursionError:
        raise _too_deep(name) from None


def parse_yaml(text: str, name: str) -> Any:
    """YAML 1.1, as the harnesses read it: `off` is false."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _measure_yaml(text, loader, name)
        return _bounded(yaml.load(text, loader), name)
    except (yaml.YAMLError, ValueError) as error:
        # The library's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = getattr(error, "problem", None) or "a character or value that YAML does not allow"
        raise InputError(f"{name}: not valid YAML{place}: {problem}. Correct that line.") from None


def _measure_yaml(text: str, loader: Any, name: str) -> None:
    """Count what the aliases would expand to, before anything is built."""
    total = 0
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_nodes) > MAX_DEPTH:
            raise _too_deep(name)
        if total > MAX_VALUES:
            raise InputError(f"{name}: over {MAX_VALUES:,} values, aliases included. Make it smaller.")


def _bounded(document: Any, name: str) -> Any:
    pending = [(document, 0)]
    while pending:
        value, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise _too_deep(name)
        if isinstance(value, dict | list):
            pending += [(item, depth + 1) for item in (value.values() if isinstance(value, dict) else value)]
    return document


def _too_deep(name: str) -> InputError:
    return InputError(f"{name}: nested more than {MAX_DEPTH} levels deep. Flatten it.")
