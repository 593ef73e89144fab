"""`.env` files, with secrets replaced and every quirk that changes their meaning kept."""

import codecs
import io
import re
from collections.abc import Callable
from dataclasses import dataclass

from dotenv.parser import Binding, parse_stream

from guard.policy.reading import MAX_VALUES, decode, too_many
from guard.policy.secrets import Scrubber

BOM = "\ufeff"


@dataclass(frozen=True)
class EnvFile:
    values: dict[str, str]
    """A first variable behind a byte-order mark has the mark in its name, as its reader would see it."""
    text: str


def read_env(data: bytes, name: str, scrubber: Scrubber, wanted: Callable[[str], bool]) -> EnvFile:
    mark = BOM if data.startswith(codecs.BOM_UTF8) else ""
    values, lines = {}, [mark]
    for number, binding in enumerate(_bindings(_text(data, name))):
        raw = binding.original.string
        before, after = raw[: len(raw) - len(raw.lstrip())], raw[len(raw.rstrip()) :]
        if binding.key is None or binding.value is None:
            lines.append(f"{before}#{after}" if raw.strip() else raw)
            continue
        value = scrubber.variable(binding.key, binding.value, wanted)
        values[(mark if number == 0 and not before else "") + binding.key] = value
        lines.append(f"{before}{binding.key}={quoted(value)}{after}")
    return EnvFile(values, "".join(lines))


def with_variable(data: bytes, name: str, key: str, change: Callable[[str], str]) -> bytes:
    """The same file, with one variable's lines rewritten."""
    lines = [BOM if data.startswith(codecs.BOM_UTF8) else ""]
    for binding in _bindings(_text(data, name)):
        raw = binding.original.string
        if binding.key == key and binding.value:
            raw = raw.replace(binding.value, change(binding.value), 1)
            if next(iter(_bindings(raw))).value != change(binding.value):
                raw = f"{key}={quoted(change(binding.value))}\n"
        lines.append(raw)
    return "".join(lines).encode()


def quoted(value: str) -> str:
    if re.fullmatch(r"[\w/:~.@+-]*", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _bindings(text: str) -> list[Binding]:
    return list(parse_stream(io.StringIO(text, newline="")))


def _text(data: bytes, name: str) -> str:
    if max(map(data.count, (b"\n", b"\r"))) > MAX_VALUES:
        raise too_many(name, "lines")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return decode(data, name)
    return data.decode("utf-8-sig", errors="replace")
