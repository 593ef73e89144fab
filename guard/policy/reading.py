"""The one place where outside files are read and parsed, within stated limits."""

import codecs
import io
import itertools
import json
import os
import re
import stat
import tomllib
import unicodedata
from typing import Any

import yaml

from guard.errors import InputError

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 200_000
MAX_JSON_VALUES = 1_000_000
"""JSON is cheaper to parse, and a harness may keep its history in the same file as its policy."""
MAX_EXPANDED = 2 * MAX_BYTES

# A comment, or a key or value of TOML or JSON. A string left open runs to the end, so no text is read twice.
_TOKEN = re.compile(
    r"""#[^\n]*+|("{3}(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|'{3}(?:[^']++|'(?!''))*+'{0,5}"""
    r"""|"(?:[^"\\]++|\\.)*+"?|'[^']*+'?|[\[{]|[\w-]++)([ \t]*+\.)?""",
    re.DOTALL,
)
# The same holds for a comment left open.
_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_JSON_STRING}|(//[^\r\n]*+|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_JSON_STRING}|[\[{{]\s*+,|(,)(?=\s*+[\]}}])", re.DOTALL)
_PASTED = re.compile(r"\r(?=.)|[\xa0\u200b\u2018\u2019\u201c\u201d\u3000\ufeff]")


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
    _measure(text, name)
    try:
        return dict(_bounded(tomllib.loads(text), name))
    except ValueError as error:
        raise InputError(f"{name}: not valid TOML: {error}. {_advice(text, str(error))}") from None
    except RecursionError:
        raise _too_deep(name) from None


def parse_json(text: str, name: str, strict: bool = True) -> Any:
    # Every key and value but the first follows one of these marks, so few marks need no closer count.
    if sum(map(text.count, ",:[{")) >= MAX_JSON_VALUES:
        _measure(text, name, MAX_JSON_VALUES)
    try:
        return _bounded(json.loads(text, strict=strict), name)
    except ValueError as error:
        raise InputError(f"{name}: not valid JSON: {error}. {_advice(text, str(error))}") from None
    except RecursionError:
        raise _too_deep(name) from None


def parse_jsonc(text: str, name: str, *, trailing_commas: bool = False) -> Any:
    """JSON with // and /* */ comments, and no more of JSON5. A text with no value in it is an empty object."""
    bare = without_comments(text)
    try:
        return (
            parse_json(without_trailing_commas(bare) if trailing_commas else bare, name)
            if bare.strip()
            else {}
        )
    except InputError:
        opened = next((m for m in _COMMENT.finditer(bare) if m[0].startswith("/*")), None)
        if opened is None:
            raise
    line = text.count("\n", 0, opened.start()) + 1
    raise InputError(f"{name}: the comment that begins at line {line} has no end. Close it with */.")


def parse_json5(text: str, name: str) -> Any:
    """A text with no value in it is an empty object."""
    import pyjson5

    _measure(text, name, MAX_JSON_VALUES)
    try:
        return _bounded(pyjson5.decode(text, maxdepth=200), name) if without_comments(text).strip() else {}
    except pyjson5.Json5NestingTooDeep:
        raise _too_deep(name) from None
    except pyjson5.Json5DecoderException as error:
        # Its own message may quote the text.
        near = re.search(r"near (\d+)", str(error.message))
        line = text.count("\n", 0, int(near[1]) if near else len(text)) + 1
        raise InputError(
            f"{name}: not valid JSON5 near line {line}. Look for a missing comma or bracket."
        ) from None


def without_comments(text: str) -> str:
    """JSON with blanks for its comments, so that every line and column stays where it was."""
    return _COMMENT.sub(_blanked, text) if "//" in text or "/*" in text else text


def without_trailing_commas(text: str) -> str:
    """The same for the comma before a closing bracket, in JSON that has no comments."""
    return _TRAILING_COMMA.sub(_blanked, text) if re.search(r",\s*+[\]}]", text) else text


def _blanked(found: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", found[0]) if found[1] else found[0]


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
        if " the tag " in problem:
            problem = "a value that begins with ! and is not in quotes"
        problem = re.sub(r""" (['"]).{3,}\1$""", "", problem)
        # A key without a plain space after its colon is noticed only further on.
        begun = getattr(error, "context_mark", None)
        advice = _advice(text, f"line {begun.line + 1}{place}" if begun else place)
        raise InputError(f"{name}: not valid YAML{place}: {problem}. {advice}") from None


def too_many(name: str, what: str = "values", limit: int = MAX_VALUES) -> InputError:
    return InputError(f"{name}: over {limit:,} {what}. Make it smaller.")


def _advice(text: str, places: str) -> str:
    """Name what an editor does not show, or what came along when the text was pasted."""
    for number in map(int, re.findall(r"line (\d+)", places)):
        line = next(itertools.islice(io.StringIO(text), number - 1, None), "")
        if line.startswith("```"):
            return f"Line {number} is a Markdown fence. Remove it."
        if found := _PASTED.search(line):
            if found[0] == "\r":
                return "Its lines end in a bare carriage return. Save it with LF or CRLF line endings."
            return f"Line {number} has a {unicodedata.name(found[0]).lower()}. Type that line again."
    return "Correct that line."


def _measure(text: str, name: str, limit: int = MAX_VALUES) -> None:
    """Count before anything is built. tomllib's time and memory grow with the square of a dotted key's parts."""
    parts = 0
    for total, token in enumerate((token for token in _TOKEN.finditer(text) if token[1]), 1):
        parts = parts + 1 if token[2] else 0
        if parts > MAX_DEPTH:
            raise _too_deep(name)
        if total > limit:
            raise too_many(name, limit=limit)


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
            raise too_many(name, "values, aliases included")


def _bounded(document: Any, name: str) -> Any:
    """A long text behind many aliases, or a long key above many values, is small only until it is locked."""
    pending, size = [(document, 0, 0)], 0
    while pending:
        value, depth, key_size = pending.pop()
        size += key_size + (len(value) if isinstance(value, str | bytes) else 0)
        if depth > MAX_DEPTH:
            raise _too_deep(name)
        if size > MAX_EXPANDED:
            raise InputError(
                f"{name}: over {MAX_EXPANDED // 1024 // 1024} MiB with its aliases and keys written out in full. "
                "Make it smaller."
            )
        if isinstance(value, dict):
            pending += [(item, depth + 1, key_size + len(str(key))) for key, item in value.items()]
        elif isinstance(value, list | tuple | set):
            pending += [(item, depth + 1, 0) for item in value]
    return document


def _too_deep(name: str) -> InputError:
    return InputError(f"{name}: nested more than {MAX_DEPTH} levels deep. Flatten it.")
