"""Permission rules as they are written. The last rule that matches wins, so their order is policy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from guard.harnesses.documents import table

RULE_KEYS = ("permission", "tools")
"""`tools` is the older spelling, with true and false for allow and deny."""


@dataclass(frozen=True)
class Rule:
    tool: str
    pattern: str
    allows: bool
    asks: bool


def holders(config: dict[Any, Any]) -> list[dict[Any, Any]]:
    """The tables that can have rules: the top level, and each agent."""
    agents = (entry for key in ("agent", "mode") for entry in table(config, key).values())
    return [config, *(entry for entry in agents if isinstance(entry, dict))]


def rules_of(holder: dict[Any, Any]) -> Iterator[Rule]:
    for key in RULE_KEYS:
        for *matched, action in rows(holder.get(key, {})):
            tool, pattern = [*map(str, matched), "*", "*"][:2]
            yield Rule(tool, pattern, action in ("allow", True), action == "ask")


def rows(rules: Any) -> list[list[Any]]:
    """One row for each rule, in order: its tool and its pattern, where it has them, and its action."""
    if not isinstance(rules, dict):
        return [[rules]]
    # An empty table keeps its row, since it holds a place for the rules of a stronger layer.
    return [[key, *row] for key, value in rules.items() for row in rows(value) or [[{}]]]


def make_lockable(config: dict[Any, Any]) -> None:
    """Turn each table of rules into a list, in place.

    The lock ignores the order of keys, and receipts hold their names, where a command's password must not be.
    """
    for holder in holders(config):
        holder |= {key: rows(holder[key]) for key in RULE_KEYS if key in holder}
    # With `build` disabled, the first agent that is defined runs the job.
    if len(agents := table(config, "agent")) > 1:
        agents["(order)"] = list(agents)


def rewrite_patterns(config: dict[Any, Any], change: Callable[[str], str]) -> None:
    for permission in (table(holder, "permission") for holder in holders(config)):
        for tool, patterns in permission.items():
            if isinstance(patterns, dict):
                permission[tool] = {change(str(pattern)): action for pattern, action in patterns.items()}
