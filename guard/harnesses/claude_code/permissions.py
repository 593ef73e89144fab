"""Claude Code's allow rules, each as a permission that a probe must be seen to use."""

import re

from guard.harnesses.claude_code.layers import SKILL, Rule, ignored_rules, rule_paths, rules
from guard.harnesses.coding.arguments import values
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import dig, names
from guard.harnesses.patterns import command_permission
from guard.harnesses.policy import Permission
from guard.policy.paths import within


def commands(layers: Layers) -> list[Permission]:
    own = [rule for rule in rules(layers) if rule.tool == "Bash"]
    limits = [_pattern(rule.value or "*") for rule in own if not rule.allows]
    found = [
        command_permission(_pattern(rule.value), limits, _set_aside(layers, rule) or _never_checked(rule))
        for rule in own
        if rule.allows and rule.value
    ]
    # These allow nothing. They say where a command runs, once something else has allowed it.
    excluded = (
        text for each in layers.documents for text in names(dig(each.data, "sandbox", "excludedCommands"))
    )
    spelled = (
        each for text in map(_pattern, excluded) for each in (text, *[f"{text} *"] * ("*" not in text))
    )
    return [*found, *(Permission(text, may_fail=True) for text in spelled)]


def write_patterns(layers: Layers) -> list[Permission]:
    own = [rule for rule in rules(layers) if rule.tool == "Edit"]
    limits = [rule_paths(layers, rule)[0] if rule.value else "/" for rule in own if not rule.allows]
    return [
        Permission(
            f"Edit({rule.value})", sample, _set_aside(layers, rule) or any(within(sample, p) for p in limits)
        )
        for rule in own
        if rule.allows and re.search(r"[*?[]", rule.value)
        for sample in rule_paths(layers, rule)[1:2]
    ]


def _never_checked(rule: Rule) -> bool:
    """Claude Code 2.1.358 asks about these whatever the rules say, since they "can run other commands"."""
    return bool(re.match(r"(source|\.|eval|exec)( |:\*|$)", rule.value))


def _pattern(text: str) -> str:
    return re.sub(r":\*$", " *", text)


def _set_aside(layers: Layers, rule: Rule) -> bool:
    """Whether a setting or a flag may keep Claude Code from heeding this rule at all."""
    settings = [each.data for each in layers.documents]
    modes = [
        *(dig(each, "permissions", "defaultMode") for each in settings),
        *values(layers.args, "--permission-mode"),
    ]
    return (
        f"{rule.layer}:permissions.allow" in ignored_rules(layers)
        or rule.layer == SKILL
        or "plan" in modes
        or "--setting-sources" in layers.args
        or any(each.get("allowManagedPermissionRulesOnly") for each in settings)
    )
