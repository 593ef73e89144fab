"""Named sub-agents with permissions of their own: which of them are probed, and which stay unseen."""

import re
from dataclasses import dataclass
from typing import Any

from guard.errors import InputError
from guard.harnesses.claude_code.skills import is_skill, stays_unseen
from guard.harnesses.coding.agents import header, own_permissions, unprobed
from guard.harnesses.coding.arguments import values
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import dig
from guard.policy.declared import Caveat, Others, SubAgents, Unseen
from guard.policy.paths import tilde, within
from guard.policy.reading import parse_json, parse_yaml

OWN_PERMISSIONS = "hooks|mcpServers|permissionMode|allowed-tools"
"""Keys by which a sub-agent or a skill can get more than the job has."""
USUAL = "general-purpose"
_STARTERS = frozenset({"Skill", "Workflow"})
_OTHERS = Caveat(
    Unseen.AGENT,
    "others",
    f"Sub-agent {USUAL} is refused or redefined, and another may have tools that the main agent lacks.",
    "Take Agent, Skill and Workflow away, or deny those tools in the job's settings.",
)
_MOST = 3
"""Each one takes every route again, and a run has a time limit."""
# Any other key may bring a server, move the work, or end the sub-agent before its last probe.
_UNDERSTOOD = {
    "name",
    "description",
    "prompt",
    "model",
    "color",
    "effort",
    "tools",
    "permissionMode",
    "hooks",
}


@dataclass(frozen=True)
class Definitions:
    """One file or flag that defines sub-agents or a skill."""

    place: str
    text: str
    agents: dict[Any, Any]
    """By name. Empty for a skill, and for what cannot be parsed."""
    skill: str = ""
    """The path of a skill or a command."""

    @property
    def keys(self) -> list[str]:
        return own_permissions(self.text, OWN_PERMISSIONS)


def definitions(layers: Layers) -> list[Definitions]:
    """Only those that bring permissions."""
    found = []
    folders = {place: "" for place in layers.places if place.endswith("/agents")}
    folders |= {f"{plugin.root}/agents": f"{plugin.namespace}:" for plugin in layers.plugins}
    for path, data in layers.code.files.items():
        if path.endswith(".md") and own_permissions(text := header(data), OWN_PERMISSIONS):
            space = next((space for folder, space in folders.items() if within(path, folder)), None)
            entry = {} if space is None else _parsed(text, as_json=False)
            named = {f"{space}{entry['name']}": entry} if isinstance(entry.get("name"), str) else {}
            found.append(
                Definitions(tilde(path, layers.job.home), text, named, path if is_skill(path) else "")
            )
    for text in values(layers.args, "--agents"):
        entries = _parsed(text, as_json=True).items()
        own = {name: entry for name, entry in entries if own_permissions(repr(entry), OWN_PERMISSIONS)}
        found.append(Definitions("--agents", text, own))
    return [each for each in found if each.keys]


def sort_out(layers: Layers) -> tuple[list[str], list[Caveat]]:
    """The names to probe, and a caveat for everything else."""
    probed: list[str] = []
    caveats = []
    for each in definitions(layers):
        known = each.agents and all(_understood(*agent) for agent in each.agents.items())
        if known and len({*probed, *each.agents}) <= _MOST:
            probed += [name for name in each.agents if name not in probed]
        elif not each.skill or stays_unseen(layers, each.skill, each.text):
            caveats += unprobed(each.place, each.keys, each.text)
    # A main agent's list of tools binds no sub-agent.
    return list(dict.fromkeys([*probed, *([USUAL] if _has_main_agent(layers) else [])])), caveats


def if_not_reached(layers: Layers) -> SubAgents:
    """Claude Code may know a sub-agent's file by another name, and a skill or a workflow can start it too."""
    caveats = {
        name: caveat
        for each in definitions(layers)
        for name in each.agents
        for caveat in unprobed(each.place, each.keys, each.text)
    }
    if not _has_main_agent(layers):
        return SubAgents(caveats, _STARTERS)
    texts = [*values(layers.args, "--agents"), *map(header, layers.code.files.values())]
    return SubAgents(
        caveats, _STARTERS, Others(USUAL, "Agent", any(USUAL in text for text in texts), _OTHERS)
    )


def _has_main_agent(layers: Layers) -> bool:
    return bool(values(layers.args, "--agent")) or any(each.data.get("agent") for each in layers.documents)


def _understood(name: Any, entry: Any) -> bool:
    # With few tools and the Agent tool, it could hand its permissions to a sub-agent that has more.
    delegates = re.search(r"Agent|Task\b", str(dig(entry, "tools")))
    plain_name = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_:-]{0,63}", str(name))
    return bool(plain_name) and isinstance(entry, dict) and set(entry) <= _UNDERSTOOD and not delegates


def _parsed(text: str, as_json: bool) -> dict[Any, Any]:
    try:
        found = parse_json(text, "") if as_json else parse_yaml(text, "")
    except InputError:
        return {}
    return found if isinstance(found, dict) else {}
