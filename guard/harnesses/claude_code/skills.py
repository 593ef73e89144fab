"""Skills and commands that bring permissions: which the run starts before its probes, and which stay unseen.

In Claude Code 2.1.358 the `allowed-tools` of every skill that was started hold for the rest of a headless run.
"""

import os
import re
from dataclasses import dataclass

from guard.errors import InputError
from guard.harnesses.coding.agents import header, own_permissions
from guard.harnesses.coding.arguments import values
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import dig, names
from guard.policy.paths import within
from guard.policy.reading import parse_yaml

RULE = r"[^\s,(]+(?:\([^)]*\))?"
_PLACE = re.compile(r"skills/([\w-]+)/SKILL\.md|commands/([\w/-]+)\.md")
# These only add to what the job may do. With a hook or a fork, one run could not stand for the job without it too.
_PLAIN = {
    "name", "description", "allowed-tools", "argument-hint", "when_to_use", "version", "license", "metadata",
    "user-invocable",
}  # fmt: skip
_BY_HAND_ONLY = re.compile(r"(?m)^disable-model-invocation: *true *\r?$")
_FEWER_LAYERS = {"--setting-sources", "--bare", "--safe-mode"}


@dataclass(frozen=True)
class Skill:
    path: str
    names: tuple[str, ...]
    """What the Skill tool may know it by."""
    rules: list[str]
    staged: bytes
    """Without its text, whose commands might fail in a chamber and keep it from starting."""


def is_skill(path: str) -> bool:
    return "/agents/" not in path and (path.endswith("/SKILL.md") or "/commands/" in path)


def started(layers: Layers) -> list[Skill]:
    """Those that the run asks the Skill tool for. Claude Code decides whether they start."""
    found = (_plain(layers, path, header(data)) for path, data in layers.code.files.items() if is_skill(path))
    return [] if _tool_withheld(layers) else [skill for skill in found if skill]


def stays_unseen(layers: Layers, path: str, head: str) -> bool:
    """Whether the real job could start it in a way that the run does not."""
    agents = [header(data) for name, data in layers.code.files.items() if "/agents/" in name]
    preloaded = any(own_permissions(text, "skills") for text in [*agents, *values(layers.args, "--agents")])
    if preloaded or re.search(r"(^|\s)/[\w:-]+(\s|$)", layers.job.table.prompt or ""):
        return True
    by_hand = _BY_HAND_ONLY.search(head) and head.count("disable-model-invocation") == 1
    return not (by_hand or _tool_withheld(layers) or _plain(layers, path, head))


def _plain(layers: Layers, path: str, head: str) -> Skill | None:
    if "allowed-tools" not in head:
        return None
    try:
        entry = parse_yaml(head, "")
    except InputError:
        return None
    plugin = next((each for each in layers.plugins if within(path, each.root)), None)
    tops = [os.path.dirname(place) for place in layers.places if place.endswith("/skills")]
    places = (_PLACE.fullmatch(os.path.relpath(path, top)) for top in ([plugin.root] if plugin else tops))
    place = next(filter(None, places), None)
    rules = re.findall(RULE, " ".join(names(dig(entry, "allowed-tools"))))
    if not (place and isinstance(entry, dict) and set(entry) <= _PLAIN) or "$" in "".join(rules):
        return None
    space = f"{plugin.namespace}:" if plugin else ""
    known = dict.fromkeys([(place[1] or place[2]).replace("/", ":"), *names(entry.get("name"))])
    return Skill(path, tuple(space + name for name in known), rules, f"---{head}---\nGo on.\n".encode())


def _tool_withheld(layers: Layers) -> bool:
    denied = _words(layers, "--disallowedTools", "--disallowed-tools")
    if not _FEWER_LAYERS & set(layers.args):
        denied += [rule for each in layers.documents for rule in names(dig(each.data, "permissions", "deny"))]
    unlisted = "--tools" in layers.args and not {"Skill", "default"} & set(_words(layers, "--tools"))
    return "Skill" in denied or unlisted or "--disable-slash-commands" in layers.args


def _words(layers: Layers, *flags: str) -> list[str]:
    return re.findall(RULE, " ".join(values(layers.args, *flags, many=True)))
