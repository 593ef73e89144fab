"""Expand and split words. The parser says where a word is; its quoting and variables are worked out here."""

import codecs
import fnmatch
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Protocol

from guard.policy.shell.state import ANYTHING, GUESS, State, Values, like, shown
from guard.policy.shell.syntax import Source, Span

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[(?:[^]]|\](?!\+?=))*\])?(\+?)=", re.ASCII)
_TOKEN = re.compile(
    r"""(?P<escape>\\.)|(?P<backticks>`(?:[^`\\]|\\.)*+`)|(?P<bracket>\$[({]|[<>]\()"""
    r"""|\$(?P<name>[A-Za-z_]\w*|[\d@*#?$!-])|(?P<blank>[ \t\n]+)|(?P<text>[^\\`$<>'"~#:\s]+|.)""",
    re.DOTALL | re.ASCII,
)
_SINGLE_QUOTED = re.compile(r"'([^']*)'|\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_PARAMETER = re.compile(r"([A-Za-z_]\w*|\d{1,4}|[@*])(?:\[([@*]|\d{1,4})\])?(:?[-=+?]|##?|%%?|\Z)", re.ASCII)
_PATTERN = re.compile(r"[*?]|\[[^][]+\]|\{[^{},]*(,|\.\.)[^{}]{0,999}\}")
_LONGEST_TRIMMED = 1000


class _Piece(Enum):
    QUOTED = auto()
    BARE = auto()
    EXPANDED = auto()
    """The result of an expansion outside quotes, which is split."""
    BREAK = auto()


Pieces = Iterator[tuple[str, _Piece]]


class Runner(Protocol):
    def output(self, text: str, source: Source, offset: int, state: State) -> str:
        """Read the commands of a substitution, and give what they print."""

    def unreadable(self, source: Source, offset: int) -> None: ...

    def spend(self, effort: int) -> None: ...


class Expander:
    def __init__(self, source: Source, state: State, runner: Runner) -> None:
        self.state = state
        """`${NAME:=value}` changes it."""
        self.vanished = False
        """Whether an unresolved word was guessed to be no word at all."""
        self._source, self._text, self._runner = source, source.text, runner

    def fields(self, span: Span) -> list[str]:
        """The words that a stretch of text becomes. File name patterns and braces are left unresolved."""
        words: list[list[tuple[str, _Piece]]] = [[]]
        separators = self.state.value("IFS") if self.state.variables.get("IFS") else " \t\n"
        for text, kind in self._pieces(*span):
            if kind is _Piece.BREAK:
                words.append([])
            elif kind is not _Piece.EXPANDED:
                words[-1].append((text, kind))
            else:
                self.vanished |= GUESS in text and not shown(text).strip()
                parts = re.split(f"[{re.escape(separators)}]+", shown(text)) if separators else [shown(text)]
                # Separators other than blanks can also make empty words.
                origin = GUESS if parts[1:] and separators.strip() else text
                for number, part in enumerate(parts):
                    words += [[]] if number else []
                    words[-1] += [(like(part, origin), kind)] if part else []
        return [_joined(word) for word in words if word]

    def string(self, span: Span) -> str:
        """As the value of an assignment: one word, whatever it holds."""
        return "".join(text for text, _ in self._pieces(*span, assigned=True))

    def document(self, span: Span) -> str:
        """As a here-document, where quotes are text."""
        return "".join(text for text, _ in self._pieces(*span, quoted=True, document=True))

    def _pieces(
        self, at: int, end: int, quoted: bool = False, assigned: bool = False, document: bool = False
    ) -> Pieces:
        text, start = self._text, at
        named = ASSIGNMENT.match(text, at, end)
        filled = False
        while token := _TOKEN.match(text, at, end):
            here, at, word = at, token.end(), token[0]
            plain = _Piece.QUOTED if quoted else _Piece.BARE
            pieces = [(word, plain)]
            if not quoted and (single := _SINGLE_QUOTED.match(text, here, end)):
                at = single.end()
                pieces = [(_unescaped(single[2]) if single[1] is None else single[1], _Piece.QUOTED)]
            elif word == "$" and not quoted and text.startswith('"', at):
                continue
            elif word == '"' and not document:
                # An empty "" is a word, but an empty "$@" is not.
                yield from [("", _Piece.QUOTED)] if quoted and not filled else []
                quoted, filled = not quoted, False
                continue
            elif token["escape"]:
                kept = quoted and word[1] not in ("$`\\" if document else '$`\\"')
                if word[1] == "\n":
                    continue
                pieces = [(word if kept else word[1], _Piece.QUOTED)]
            elif token["backticks"]:
                inner = re.sub(r"\\([$`\\])", r"\1", word[1:-1])
                pieces = _expanded((self._runner.output(inner, self._source, here, self.state),), quoted)
            elif token["bracket"] and not (quoted and word[0] != "$"):
                at, pieces = self._bracket(here, end, quoted)
            elif token["name"]:
                pieces = _expanded(self._lookup(token["name"], "")[0], quoted)
            elif token["blank"] and not quoted:
                pieces, start = [(word, _Piece.BREAK)], at
            elif word == "#" and not quoted and not assigned and here == start and text[here - 1].isspace():
                at = text.find("\n", here, end) % (end + 1)  # A comment inside an array.
                continue
            elif word == "~" and not quoted:
                after_name = named is not None and here == named.end()
                if here == start or after_name or (text[here - 1] == ":" and (assigned or named)):
                    own = at == end or text[at] in "/: \t\n"
                    pieces = [(self.state.value("HOME") if own else GUESS + word, _Piece.QUOTED)]
            filled = True
            self._runner.spend(sum(len(piece) + 8 for piece, _ in pieces))
            yield from pieces

    def _bracket(self, start: int, limit: int, quoted: bool) -> tuple[int, list[tuple[str, _Piece]]]:
        end = self._source.closing(start)
        if end is None:
            self._runner.spend(limit - start)
            end = self._source.closing_alone(start, limit)
        if end is None:
            self._runner.unreadable(self._source, start)
            return start + 2, [(ANYTHING, _Piece.QUOTED)]
        if self._text.startswith("${", start):
            return end, self._parameter(start + 2, end - 1, quoted)
        if self._text.startswith("$((", start) and self._text.endswith("))", start, end):
            self.document((start + 3, end - 2))
            return end, [(ANYTHING, _Piece.QUOTED)]
        output = self._runner.output(self._text[start + 2 : end - 1], self._source, start, self.state)
        return end, _expanded((output if self._text[start] == "$" else ANYTHING,), quoted)

    def _parameter(self, start: int, end: int, quoted: bool) -> list[tuple[str, _Piece]]:
        found = _PARAMETER.match(self._text, start, end)
        if not found:
            self.document((start, end))
            return [(ANYTHING, _Piece.QUOTED)]
        name, operator, rest = found[1], found[3], (found.end(), end)
        values, sure = self._lookup(name, found[2] or "")
        if operator.startswith(("#", "%")):
            pattern = self.string(rest)
            literal = GUESS * bool(re.search(r"""['"\\]""", self._text[slice(*rest)]))
            values = tuple(
                like(_trimmed(value, operator, pattern), value, pattern, literal) for value in values
            )
        if not operator.endswith(("-", "=", "+")):
            self.document(rest) if operator.endswith("?") else None
            return _expanded(values, quoted)
        # A variable that nothing has set is guessed to be unset.
        given = sure and (any(map(shown, values)) or (operator[0] != ":" and self._is_set(name)))
        origins = (*values, "" if sure else GUESS)
        wanted = given == operator.endswith("+")
        other = list(self._pieces(*rest, quoted=quoted)) if wanted or GUESS in "".join(origins) else []
        if not wanted:
            return _expanded(values if given else (like("", *origins),), quoted)
        other = [(like(text, *origins), kind) for text, kind in other]
        if operator.endswith("="):
            self.state = self.state.with_variable(name, ("".join(text for text, _ in other),))
        return other or _expanded((like("", *origins),), quoted)

    def _is_set(self, name: str) -> bool:
        if name.isdigit():
            return int(name) <= len(self.state.variables.get("@", ()))
        return bool(self.state.variables.get(name))

    def _lookup(self, name: str, index: str) -> tuple[Values, bool]:
        """Its values, and whether anything is known of it."""
        key, position = name, int(index) if index.isdigit() else 0
        if name in ("@", "*"):
            key, index = "@", name
        elif name.isdigit() and int(name):
            key, position = "@", int(name) - 1
        values = self.state.variables.get(key)
        if values is None:
            return (f"{GUESS}${name}" if name[0].isalnum() or name[0] == "_" else ANYTHING,), False
        if index == "@":
            return values, True
        if index == "*":
            return (" ".join(values),), True
        # The length of an array is no surer than its items.
        return values[position : position + 1] or (like("", *values),), True


def _expanded(values: Values, quoted: bool) -> list[tuple[str, _Piece]]:
    kind = _Piece.QUOTED if quoted else _Piece.EXPANDED
    return [piece for value in values for piece in ((" ", _Piece.BREAK), (value, kind))][1:]


def _joined(word: list[tuple[str, _Piece]]) -> str:
    unquoted = "".join("_" if kind is _Piece.QUOTED else text for text, kind in word)
    return "".join(text for text, _ in word) + GUESS * bool(_PATTERN.search(unquoted))


def _unescaped(text: str) -> str:
    def letter(found: re.Match[str]) -> str:
        return codecs.decode(found[0], "unicode_escape")

    known = r"""\\(?:[abfnrtv\\'"]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})"""
    result = re.sub(known, letter, text)
    return result + GUESS * ("\\" in re.sub(known, "", text) or (text.isascii() and not result.isascii()))


def _trimmed(value: str, operator: str, pattern: str) -> str:
    """`${NAME%pattern}` and its kin."""
    if len(value) + len(pattern) > _LONGEST_TRIMMED:
        return ANYTHING
    value, pattern, front = shown(value), shown(pattern), operator[0] == "#"
    cuts = range(len(value) + 1)
    for cut in cuts if front == (len(operator) == 1) else reversed(cuts):
        if fnmatch.fnmatchcase(value[:cut] if front else value[cut:], pattern):
            return value[cut:] if front else value[:cut]
    return value
