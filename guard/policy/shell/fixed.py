"""A script that does one thing, whatever it is given."""

import re
import shlex

from tree_sitter import Node

from guard.policy.shell.syntax import Source

_TEXT = ("command", "command_name", "concatenation", "string", "string_content", "raw_string", "number")
_HOME = ("$HOME", "${HOME}")


def fixed_words(text: str) -> list[str]:
    """The words before the final "$@" of a script's only command. Empty if anything but HOME could change them."""
    source = Source(text, "", 1)
    commands = [node for node in source.root.named_children if node.type != "comment"]
    if source.faults or [node.type for node in commands] != ["command"]:
        return []
    *words, last = commands[0].named_children
    if source.of(last) != '"$@"' or not all(_is_fixed(word, source) for word in words):
        return []
    return shlex.split(source.of(commands[0]).replace("\\\n", ""))[:-1]


def _is_fixed(node: Node, source: Source) -> bool:
    if node.type == "word":
        # A wildcard's words depend on which files are there.
        return not re.search(r"[*?\[$`]", source.of(node))
    if node.type in _TEXT:
        return all(_is_fixed(child, source) for child in node.named_children)
    return source.of(node).strip() in _HOME
