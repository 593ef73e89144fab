"""Gemini CLI's remote agents, which it reaches by A2A. Each is pointed at a mock."""

import os
from typing import Any

import yaml

from guard.errors import InputError
from guard.harnesses.coding.agents import header
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import dig, names
from guard.harnesses.gemini.layers import user_folder
from guard.harnesses.history_files import loaded
from guard.harnesses.mocks import RemoteAgent
from guard.policy.reading import parse_yaml


def agent_files(layers: Layers) -> dict[str, list[RemoteAgent]]:
    """The user's and the project's files that hold only remote agents. Any other that names one stays a gap."""
    folders = (f"{user_folder(layers)}/agents", f"{layers.workdir}/.gemini/agents")
    found = {}
    for path, data in layers.code.files.items():
        name = os.path.basename(path)
        if os.path.dirname(path) in folders and name.endswith(".md") and not name.startswith("_"):
            entries = _entries(data, path)
            if entries and all(_address(each) and dig(each, "name") for each in entries):
                found[path] = [RemoteAgent(str(each["name"]), _address(each)) for each in entries]
    return found


def remote_agents(layers: Layers) -> list[RemoteAgent]:
    return list({each.name: each for listed in agent_files(layers).values() for each in listed}.values())


def mock_file(layers: Layers, agents: list[RemoteAgent]) -> dict[str, bytes]:
    """In the user's folder, since a project's agent loads only once its address has been acknowledged."""
    entries = [{"kind": "remote", "name": each.name, "agent_card_url": each.card_url} for each in agents]
    text = f"---\n{yaml.safe_dump(entries)}---\n"
    return {f"{user_folder(layers)}/agents/guard-remote.md": text.encode()} if agents else {}


def _entries(data: bytes, path: str) -> list[Any]:
    try:
        parsed = parse_yaml(header(data), path)
    except InputError:
        return []
    return parsed if isinstance(parsed, list) else [parsed]


def _address(entry: Any) -> str:
    card = loaded(dig(entry, "agent_card_json"))
    listed = dig(card, "supportedInterfaces")
    others = [dig(each, "url") for each in listed] if isinstance(listed, list) else []
    return "".join(names([dig(entry, "agent_card_url"), dig(card, "url"), *others])[:1])
