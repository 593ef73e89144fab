"""Edit a policy file as its owner would, keeping the comments and layout of TOML and JSON."""

import codecs
import functools
import json
import re
from collections.abc import Callable
from typing import Any

import yaml

from guard.harnesses.documents import names, top_table
from guard.harnesses.layout import relaid
from guard.policy.job_files import JobFiles
from guard.policy.reading import decode, parse_jsonc, parse_yaml


def edited(
    job_files: JobFiles,
    path: str,
    change: Callable[[Any], object],
    parse: Callable[[str, str], Any] | None = None,
) -> dict[str, bytes]:
    """The file after a change to its parsed contents, or nothing when that changes nothing."""
    data = job_files.read(path) or b""
    text = decode(data, job_files.name(path))
    if path.endswith(".toml"):
        import tomlkit

        document = tomlkit.parse(text.replace("\r\n", "\n"))
        before = tomlkit.dumps(document)
        change(document)
        after = tomlkit.dumps(document)
    elif path.endswith(".yaml"):
        parsed = top_table(parse_yaml(text, job_files.name(path)), job_files.name(path))
        before = yaml.safe_dump(parsed)
        change(parsed)
        after = yaml.safe_dump(parsed)
    else:
        name = job_files.name(path)
        parse = parse or functools.partial(parse_jsonc, trailing_commas=path.endswith(".jsonc"))
        parsed = top_table(parse(text, name), name)
        indent = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
        before = json.dumps(parsed, indent=indent, ensure_ascii=False) + "\n"
        change(parsed)
        after = json.dumps(parsed, indent=indent, ensure_ascii=False) + "\n"
    if after == before:
        return {}
    after = after.replace("\n", "\r\n") if "\r\n" in text else after
    result = codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8) + after.encode()
    return {path: relaid(data, result) if path.endswith((".json", ".jsonc")) else result}


def section(document: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(document.get(key), dict):
            document[key] = {}
        document = document[key]
    return document


def include(table: Any, key: str, *items: str) -> None:
    if not isinstance(table.get(key), list):
        table[key] = names(table.get(key))
    table[key].extend([item for item in items if item not in table[key]])


def exclude(table: Any, key: str, unwanted: Callable[[str], bool]) -> None:
    for item in [item for item in names(table.get(key)) if unwanted(item)]:
        table[key].remove(item)
