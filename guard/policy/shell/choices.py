"""The comparisons whose outcome the text itself settles, as where a script chooses by its first argument."""

import fnmatch

from tree_sitter import Node

from guard.policy.shell.state import GUESS
from guard.policy.shell.syntax import Source
from guard.policy.shell.words import Expander


def value_of(node: Node | None, source: Source, expander: Expander) -> str:
    """Unresolved where it holds a command, which must not be listed a second time."""
    if node is None or "$(" in source.of(node) or "`" in source.of(node):
        return GUESS
    return expander.string((node.start_byte, node.end_byte))


def matches(value: str, patterns: list[str]) -> bool | None:
    """None where only a run would tell."""
    if any(GUESS in text for text in (value, *patterns)):
        return None
    return any(fnmatch.fnmatchcase(value, pattern) for pattern in patterns)


def compared(words: list[str]) -> bool | None:
    """For the arguments of `test`."""
    if len(words) != 3 or words[1] not in ("=", "==", "!="):
        return None
    same = matches(words[0], words[2:])
    return None if same is None else same != (words[1] == "!=")


def tested(test: Node, source: Source, expander: Expander) -> bool | None:
    """For one in brackets."""
    if [child.type for child in test.named_children] != ["binary_expression"]:
        return None
    parts = test.named_children[0].children
    if any(part.type.endswith("_expression") for part in parts):
        return None
    return compared([value_of(part, source, expander) for part in parts])
