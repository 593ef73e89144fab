"""Write edited JSON with the layout and comments of the original, so that a diff holds only what was meant."""

import codecs
import itertools
import json
import re
from dataclasses import dataclass
from typing import Any

from guard.policy.reading import without_comments, without_trailing_commas

_DECODER = json.JSONDecoder()
_GAP = re.compile(r"\s*[,:]?\s*")
_REST_OF_LINE = re.compile(r"(?:[ \t]|/\*(?:[^*]|\*(?!/))*+\*/|//[^\r\n]*+)*+(?=\r?\n)")


@dataclass(frozen=True)
class _Member:
    before: str
    """Blanks and comments."""
    label: str
    """Its key, up to the value."""
    value: str
    after: str
    """The comments that end its line."""


def relaid(original: bytes, edited: bytes) -> bytes:
    """The edited document, with every unchanged part as it was written. Failing that, as it is."""
    try:
        text, wanted = original.decode("utf-8-sig"), json.loads(edited)
        bare = without_comments(text)
        start, end = len(bare) - len(bare.lstrip()), len(bare.rstrip())
        unit = found[1] if (found := re.search(r"\n([ \t]+)[^\s*]", text)) else "  "
        if end:
            result = text[:start] + _value(text[start:end], wanted, unit) + text[end:]
        else:
            result = f"{text.rstrip()}\n{edited.decode('utf-8-sig')}".lstrip()
        if json.dumps(_loaded(result), sort_keys=True) != json.dumps(wanted, sort_keys=True):
            return edited
        return codecs.BOM_UTF8 * edited.startswith(codecs.BOM_UTF8) + result.encode()
    except ValueError:
        return edited


def _loaded(text: str) -> Any:
    return json.loads(without_trailing_commas(without_comments(text)))


def _value(text: str, wanted: Any, unit: str) -> str:
    old = _loaded(text)
    if json.dumps(old) == json.dumps(wanted):
        return text
    commented = without_comments(text) != text
    if not (isinstance(old, dict | list) and type(old) is type(wanted) and (commented or (old and wanted))):
        return json.dumps(wanted, ensure_ascii=False)
    head, members, closing = _members(text[1:-1], isinstance(old, dict))
    opening = _line_start(members[0].before if members else closing)
    broken = "\n" in opening
    opening += unit * (broken and not members)

    def fresh(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, indent=unit if broken else None).replace("\n", opening)

    parts, unused = [], dict(enumerate(members))
    for number, (match, key, item) in enumerate(_matched(members, wanted)):
        gap = opening if broken or not number else " "
        if match is not None and (member := unused.pop(match, None)):
            before = member.before if member.before.strip() or "\n" in member.before else gap
            parts.append((before + member.label + _value(member.value, item, unit), member.after))
        else:
            parts.append((gap + ("" if key is None else f"{fresh(key)}: ") + fresh(item), ""))
    # A comment outlives the member that it stood by: it may be a setting that someone has switched off.
    kept = [c.strip() for member in unused.values() for c in (member.before, member.after) if c.strip()]
    last = "," * without_comments(text[:-1]).rstrip().endswith(",")
    pieces = [part + ("," if n < len(parts) else last) + after for n, (part, after) in enumerate(parts, 1)]
    pieces += [(opening or " ") + comment for comment in kept]
    return _joined([text[0] + head, *pieces, closing + text[-1]])


def _matched(members: list[_Member], wanted: Any) -> list[tuple[int | None, str | None, Any]]:
    """For each wanted item: the place of the member that it comes from, its key, and the item."""
    if isinstance(wanted, dict):
        places = {_DECODER.raw_decode(member.label)[0]: number for number, member in enumerate(members)}
        return [(places.get(key), key, item) for key, item in wanted.items()]
    if len(members) == len(wanted):
        return [(number, None, item) for number, item in enumerate(wanted)]
    places = {json.dumps(_loaded(member.value)): number for number, member in enumerate(members)}
    return [(places.get(json.dumps(item)), None, item) for item in wanted]


def _members(body: str, keyed: bool) -> tuple[str, list[_Member], str]:
    """What ends the opening bracket's line, the members, and what stands before the closing bracket."""
    bare = without_comments(body)
    plain = without_trailing_commas(bare)

    def after_gap(position: int) -> int:
        gap = _GAP.match(bare, position)
        return gap.end() if gap else position

    def divided(start: int, end: int) -> tuple[str, str]:
        """A gap without its comma: the part that belongs to what is before it, and the rest."""
        comma = bare.find(",", start, end)
        left, right = (body[start:comma], body[comma + 1 : end]) if comma >= 0 else ("", body[start:end])
        line = _REST_OF_LINE.match(left + right)
        cut = line.end() if line else len(left)
        return (left + right)[:cut].rstrip(), (left + right)[cut:]

    members, at = [], after_gap(0)
    head, before = divided(0, at)
    while at < len(body):
        start = after_gap(_DECODER.raw_decode(plain, at)[1]) if keyed else at
        end = _DECODER.raw_decode(plain, start)[1]
        after, following = divided(end, after_gap(end))
        members.append(_Member(before, body[at:start], body[start:end], after))
        at, before = after_gap(end), following
    return head, members, before


def _line_start(gap: str) -> str:
    """The last line break in a gap, with its indentation."""
    breaks = re.findall(r"\r?\n[ \t]*", gap)
    return str(breaks[-1]) if breaks else gap[: len(gap) - len(gap.lstrip())]


def _joined(pieces: list[str]) -> str:
    """Nothing may follow a // comment on its line."""
    breaks = [
        "\n" * (not following.startswith(("\n", "\r\n")) and without_comments(f"{piece}x")[-1] != "x")
        for piece, following in itertools.pairwise([*pieces, "\n"])
    ]
    return "".join(piece + end for piece, end in zip(pieces, breaks, strict=True))
