"""Turn one simple command into its assignments, its words and its input."""

import re
from dataclasses import dataclass, field

from tree_sitter import Node

from guard.policy.shell.builtins import DECLARATIONS
from guard.policy.shell.records import UNKNOWN
from guard.policy.shell.state import ANYTHING, GUESS, State, Values, like, shown
from guard.policy.shell.syntax import Source, Span, Step
from guard.policy.shell.words import ASSIGNMENT, Expander


@dataclass
class Simple:
    words: list[str] = field(default_factory=list)
    assignments: dict[str, Values] = field(default_factory=dict)
    """Those before the program, or those that `export` and its kin are given."""

    def applied(self, state: State, export: bool = False) -> State:
        for name, values in self.assignments.items():
            state = state.with_variable(name, values, export)
        return state


def redirects_of(step: Step) -> list[Node]:
    own = [step.node] if step.node.type.endswith("_redirect") else step.node.children
    return [node for node in own if node.type.endswith("_redirect")] + step.redirects


def expanded(step: Step, source: Source, expander: Expander) -> Simple:
    node, simple = step.node, Simple()
    parts = [node] if node.type == "variable_assignment" else list(node.children)
    parts = [part for part in parts if not part.type.endswith("_redirect") and part.type != "comment"]
    spans = source.words(parts) + [span for each in redirects_of(step) for span in _operands(each, source)[1]]
    for start, end in sorted(spans):
        named = ASSIGNMENT.match(source.text, start, end)
        if named and (not simple.words or simple.words[0] in DECLARATIONS):
            # An assignment sees those before it. The command's words do not.
            outside = expander.state
            expander.state = outside if simple.words else simple.applied(outside)
            simple.assignments[named[1]] = _assigned(named, end, expander)
            expander.state = expander.state.restored(list(simple.assignments), outside)
            simple.words += [named[1]] if simple.words else []
        else:
            simple.words += expander.fields((start, end))
    return simple


def fed(
    redirects: list[Node], source: Source, expander: Expander, written: list[str], read: list[str]
) -> str | None:
    """Standard input after the redirections. The commands inside them are read, and their files are listed."""
    found = expander.state.input
    for redirect in redirects:
        parts = {child.type: child for child in redirect.children}
        target = "".join(map(expander.string, _operands(redirect, source)[0]))
        writes = any(">" in kind for kind in parts) and not (">&" in parts and target.isdigit())
        if target and (writes or "<" in parts):
            path = expander.state.path(target)
            (written if writes else read).append(UNKNOWN if GUESS in path else shown(path))
        if "heredoc_start" in parts:
            body = parts.get("heredoc_body")
            span = (body.start_byte, body.end_byte) if body else (0, 0)
            literal = re.search(r"""['"\\]""", source.of(parts["heredoc_start"]))
            text: str | None = source.text[slice(*span)] if literal else expander.document(span)
            text = re.sub(r"(?m)^\t+", "", text or "") if "<<-" in parts else text
        elif "<<<" in parts:
            text = f"{target}\n"
        elif "<" in parts:
            text = None if target == "/dev/null" else ANYTHING
        else:
            continue
        if "file_descriptor" not in parts or source.of(parts["file_descriptor"]) == "0":
            found = text
    return found


def _operands(redirect: Node, source: Source) -> tuple[list[Span], list[Span]]:
    """Its target, and the command's own words, which the parser counts as more targets."""
    if redirect.type == "heredoc_redirect":
        return [], source.words(redirect.children_by_field_name("argument"))
    spans = source.words(node for node in redirect.named_children if node.type != "file_descriptor")
    targets = 0 if any(node.type in ("<&-", ">&-") for node in redirect.children) else 1
    return spans[:targets], spans[targets:]


def _assigned(named: re.Match[str], end: int, expander: Expander) -> Values:
    name, start, text = named[1], named.end(), named.string
    earlier = expander.state.variables.get(name, (GUESS,))
    if text.startswith("(", start, end):
        items = tuple(expander.fields((start + 1, end - 1)))
        return (*earlier, *items) if named[3] else items
    value = expander.string((start, end))
    if named[2]:
        return tuple(like(each, GUESS) for each in (*earlier, value))
    return ("".join(earlier[:1]) + value, *earlier[1:]) if named[3] else (value,)
