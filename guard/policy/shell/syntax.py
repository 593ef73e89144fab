"""Parse with tree-sitter-bash, and mend the places where version 0.25 reads otherwise than a shell."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

Span = tuple[int, int]
SIMPLE = ("command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments")
_BRACKETED = ("command_substitution", "process_substitution", "arithmetic_expansion", "expansion")
_OPERATORS = ("&&", "||", "|", "|&", "&", ";")
_MOST_REPAIRS = 8


class Source:
    """Parsed text. A node's offsets are offsets in `text`."""

    def __init__(self, text: str, script: str, first_line: int) -> None:
        self.script, self._first_line = script, first_line
        for _ in range(_MOST_REPAIRS):
            self.text, self.root = text, _parse(text)
            nodes = list(_descendants(self.root))
            repairs = sorted({repair for node in nodes for repair in _repairs(node, text)})
            if not repairs:
                break
            cuts = itertools.pairwise([(0, ""), *repairs, (len(text), "")])
            text = "".join(added + self.text[start:end] for (start, added), (end, _) in cuts)
        self._line_ends = [found.start() for found in re.finditer("\n", self.text)]
        self._ends = _bracket_ends(nodes, self.text)
        self.faults = [node.start_byte for node in nodes if _faulty(node)] + [at for at, _ in repairs]
        self.faults = self.faults or [0] * self.root.has_error

    def of(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte]

    def line(self, offset: int) -> int:
        return self._first_line + bisect.bisect_left(self._line_ends, offset)

    def closing(self, start: int) -> int | None:
        """Where the `$(`, `${` or `<(` at an offset ends, if the parser saw it."""
        return self._ends.get(start)

    def closing_alone(self, start: int, limit: int) -> int | None:
        """The same, parsed apart from what is before it. The parser misses some in a here-document."""
        text = self.text[start:limit]
        end = _bracket_ends(_descendants(_parse(text)), text).get(0)
        return start + end if end else None

    def words(self, nodes: Iterable[Node]) -> list[Span]:
        """The parser cuts a word in two at a continued line, and at `$B` in `$A/$B.x-$C`."""
        spans: list[Span] = []
        for node in sorted(nodes, key=lambda node: node.start_byte):
            if spans and not self.text[spans[-1][1] : node.start_byte].replace("\\\n", ""):
                spans[-1] = (spans[-1][0], node.end_byte)
            elif node.type != "number" or not self.text.startswith(("<", ">"), node.end_byte):  # As in 0<&-.
                spans.append((node.start_byte, node.end_byte))
        return spans


@dataclass
class Step:
    """A command, simple or compound, with the operator before it."""

    operator: str
    node: Node
    redirects: list[Node] = field(default_factory=list)


def steps(nodes: Iterable[Node]) -> Iterator[tuple[list[Step], bool]]:
    """Each list of commands joined by `&&`, `||` and `|`, and whether it runs in the background.

    They are laid flat because the parser groups them wrongly around a redirection: in `a && b >f | c` it
    pipes both a and b, and it puts what follows `<<EOF` inside the redirection.
    """
    chain: list[Step] = []
    pending, operator = list(nodes)[::-1], ""
    while pending:
        node = pending.pop()
        if node.type in ("list", "pipeline", "redirected_statement", "ERROR", "do_group"):
            pending += node.children[::-1]
        elif node.type in ("&", ";"):
            yield chain, node.type == "&"
            chain, operator = [], ""
        elif node.type in _OPERATORS:
            operator = node.type
        elif node.type.endswith("_redirect") and chain and not operator:
            chain[-1].redirects.append(node)
            pending += _after_here_document(node)[::-1]
        elif node.is_named and node.type != "comment":
            if chain and not operator:
                yield chain, False
                chain = []
            chain.append(Step(operator if chain else "", node))
            operator = ""
    yield chain, False


def _after_here_document(redirect: Node) -> list[Node]:
    if redirect.type != "heredoc_redirect":
        return []
    arguments = redirect.children_by_field_name("argument")
    return [n for n in redirect.children[1:] if not n.type.startswith("heredoc_") and n not in arguments]


@functools.cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def _parse(text: str) -> Node:
    # One byte for each character, so that offsets agree.
    return Parser(_language()).parse(re.sub(r"[^\x01-\x7f]", "_", text).encode()).root_node


def _descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += node.children[::-1]


def _bracket_ends(nodes: Iterable[Node], text: str) -> dict[int, int]:
    """Inside quotes, a node begins with the blanks before it."""
    whole = (node for node in nodes if node.type in _BRACKETED and not node.children[-1].is_missing)
    return {n.end_byte - len(text[n.start_byte : n.end_byte].lstrip()): n.end_byte for n in whole}


def _faulty(node: Node) -> bool:
    unended = node.type == "heredoc_end" and node.start_byte == node.end_byte
    return node.is_error or node.is_missing or unended


def _repairs(node: Node, text: str) -> Iterator[tuple[int, str]]:
    """Characters to add that change nothing for a shell, and set the parser right."""
    if node.type == "heredoc_start":
        # It takes `EOF|cat` for the delimiter.
        if glued := re.match(r"[\w-]+(?=[;|&)<>])", text[node.start_byte : node.end_byte]):
            yield node.start_byte + glued.end(), " "
    elif node.type == "for":
        # It wants a semicolon in `for name do`.
        if short := re.compile(r"[ \t]+\w+(?=[ \t]+do\b)").match(text, node.end_byte):
            yield short.end(), ";"
    elif node.type in (*SIMPLE, "file_redirect"):
        # It joins a line to the one before, after a pipeline of three or when it begins with a backslash.
        parts = [child for child in node.children if child.type != "comment"]
        for one, other in itertools.pairwise(parts):
            if re.search(r"(?<!\\)\n", text[one.end_byte : other.start_byte + 1]):
                yield one.end_byte, ";"
