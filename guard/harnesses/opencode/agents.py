"""Which agent runs the job, and which others it could hand work to for more than it has itself."""

from typing import Any

from guard.harnesses.coding.arguments import values
from guard.harnesses.documents import merge, names, table
from guard.harnesses.opencode.layers import OpenCodeLayers
from guard.harnesses.opencode.rules import RULE_KEYS

USUAL, EXPLORER = "general", "explore"
_BUILT_IN = (EXPLORER, USUAL, "build", "plan")
_WITH_BUILT_IN_RULES = (EXPLORER, "plan")
MOST = 4
"""Each one that is probed takes every route again, and a run has a time limit."""


def defined(layers: OpenCodeLayers) -> dict[str, dict[Any, Any]]:
    """Every agent by name, disabled or not."""
    settings = layers.settings
    entries = merge(table(settings, "agent"), table(settings, "mode"))
    return {str(name): table(entries, name) for name in (*_BUILT_IN, *entries)}


def main_agent(layers: OpenCodeLayers) -> str:
    return names(["build", layers.settings.get("default_agent"), *values(layers.args, "--agent")])[-1]


def with_more(layers: OpenCodeLayers) -> list[str]:
    """The task tool starts any agent, a primary one too, and the main agent's own rules do not bind it.

    `explore` is always among them: its built-in rules let it read the .env files that others must ask for.
    """
    main = main_agent(layers)
    agents = {name: entry for name, entry in defined(layers).items() if entry.get("disable") is not True}
    own = [name for name, entry in agents.items() if any(key in entry for key in RULE_KEYS)]
    # Where the named agent cannot run the job, OpenCode takes another without failing.
    doubtful = main not in agents or main == USUAL or agents[main].get("mode") == "subagent"
    if doubtful or main in (*own, *_WITH_BUILT_IN_RULES):
        return [name for name in agents if doubtful or name != main]
    return [name for name in agents if name in (*own, EXPLORER)]


def left_to_a_plugin(layers: OpenCodeLayers) -> str:
    """A name for the agent that runs the job, when only a plugin can supply one. Otherwise empty."""
    if not (layers.unrun_code or any(each.data.get("plugin") for each in layers.documents)):
        return ""
    entries = defined(layers)
    if (main := main_agent(layers)) not in entries:
        return main
    modes = {
        name: entry.get("mode", "subagent" * (name in (USUAL, EXPLORER))) for name, entry in entries.items()
    }
    usable = any(modes[name] != "subagent" and not entry.get("disable") for name, entry in entries.items())
    return "" if usable else "plugin-agent"
