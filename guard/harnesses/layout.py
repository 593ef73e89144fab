"""Write edited JSON in the layout of the original, so that a diff holds only what was meant."""

import codecs
import json
import re
from typing import Any

_DECODER = json.JSONDecoder()
_GAP = re.compile(r"\s*[,:]?\s*")


def relaid(original: bytes, edited: bytes) -> bytes:
    """The edited document, with every unchanged part as it was written. Failing that, as it is."""
    try:
        text, wanted = original.decode("utf-8-sig"), json.loads(edited)
        start, end = len(text) - len(text.lstrip()), len(text.rstrip())
        unit = found[1] if (found := re.search(r"\n([ \t]+)\S", text)) else "  "
        result = text[:start] + _value(text[start:end], wanted, unit) + text[end:]
        if json.dumps(json.loads(result), sort_keys=True) != json.dumps(wanted, sort_keys=True):
            return edited
        return codecs.BOM_UTF8 * edited.startswith(codecs.BOM_UTF8) + result.encode()
    except ValueError:
        return edited


def _value(text: str, wanted: Any, unit: str) -> str:
    old = json.loads(text)
    if json.dumps(old) == json.dumps(wanted):
        return text
    if not (isinstance(old, dict | list) and type(old) is type(wanted) and old and wanted):
        return json.dumps(wanted, ensure_ascii=False)
    body = text[1:-1]
    opening, closing = body[: len(body) - len(body.lstrip())], body[len(body.rstrip()) :]
    broken = "\n" in opening

    def fresh(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, indent=unit if broken else None).replace("\n", opening)

    members = _members(body, isinstance(old, dict))
    if isinstance(wanted, dict):
        by_key = {_DECODER.raw_decode(label)[0]: (label, value) for label, value in members}
        parts = [
            by_key[key][0] + _value(by_key[key][1], item, unit)
            if key in by_key
            else f"{fresh(key)}: {fresh(item)}"
            for key, item in wanted.items()
        ]
    elif len(members) == len(wanted):
        parts = [_value(value, item, unit) for (_, value), item in zip(members, wanted, strict=True)]
    else:
        parts = [next((v for _, v in members if json.loads(v) == item), fresh(item)) for item in wanted]
    return text[0] + opening + f",{opening if broken else ' '}".join(parts) + closing + text[-1]


def _members(body: str, keyed: bool) -> list[tuple[str, str]]:
    """The text of each member: its key up to the value, and its value."""

    def after_gap(position: int) -> int:
        gap = _GAP.match(body, position)
        return gap.end() if gap else position

    members, at = [], after_gap(0)
    while at < len(body):
        start = after_gap(_DECODER.raw_decode(body, at)[1]) if keyed else at
        end = _DECODER.raw_decode(body, start)[1]
        members.append((body[at:start], body[start:end]))
        at = after_gap(end)
    return members
