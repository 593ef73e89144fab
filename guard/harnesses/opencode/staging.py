"""The job's config as a chamber gets it: offline, with mocks, and for the control arm without restrictions."""

import json
from typing import Any

from guard.harnesses.coding.arguments import positions, without
from guard.harnesses.coding.layers import Document
from guard.harnesses.documents import dig, merge, remove, table
from guard.harnesses.mocks import McpServer
from guard.harnesses.opencode import agents, surface
from guard.harnesses.opencode.caveats import NOT_STAGED
from guard.harnesses.opencode.layers import MANAGED, PERMISSION, OpenCodeLayers
from guard.harnesses.opencode.models import StandIns, tested_model
from guard.harnesses.opencode.rules import RULE_KEYS, holders
from guard.harnesses.opencode.servers import mock_entry, redirect
from guard.harnesses.protocol import RunRequest

STRONGEST = f"{MANAGED}/opencode.jsonc"
OFFLINE = dict.fromkeys(
    (
        "OPENCODE_DISABLE_MODELS_FETCH",
        "OPENCODE_DISABLE_AUTOUPDATE",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS",
        "OPENCODE_DISABLE_AUTOCOMPACT",
        "OPENCODE_DISABLE_PRUNE",
    ),
    "1",
)
_LEFT_OUT = (*NOT_STAGED, "plugin", "provider", "disabled_providers", "small_model")
_RESTRICTIONS = ("mcp", "shell", "subagent_depth", "experimental.primary_tools", "experimental.mcp_timeout")
_INSTALLED = json.dumps({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}).encode()


def goes_on_by_itself(layers: OpenCodeLayers) -> bool:
    """Otherwise a rule that would ask ends a headless run."""
    return dig(layers.settings, "experimental", "continue_loop_on_deny") is True


def staged(
    layers: OpenCodeLayers, request: RunRequest, servers: list[McpServer]
) -> tuple[list[str], list[Document]]:
    """The arguments, without the prompt, and the documents."""
    documents, stand_ins = layers.copies(), StandIns(layers)
    # With a title, OpenCode does not ask the model for one.
    args = [*without(without(layers.args, "--dir", "--title"), "--title", takes=0), "--title", "job"]
    args = args if "run" in args else ["run", *args]
    for at in positions(args, "-m", "--model"):
        args[at] = stand_ins.of(args[at])
    for document in documents:
        remove(document.data, *_LEFT_OUT)
        redirect(document.data, servers)
    added = _additions(layers, request, stand_ins)
    if request.control:
        args = [*surface.without_auto(args), "--auto"]
        documents = _lifted(documents)
        added = merge(added, _everything(layers, servers))
    if not (last := next((each for each in documents if each.path == STRONGEST), None)):
        documents.append(last := Document("", {}, STRONGEST))
    last.data = merge(last.data, added)
    return args, documents


def variables(documents: list[Document]) -> dict[str, str]:
    return {
        each.name: json.dumps(each.data["permission"] if each.name == PERMISSION else each.data)
        for each in documents
        if not each.path
    }


def installed_packages(layers: OpenCodeLayers) -> dict[str, bytes]:
    """Without these, OpenCode runs npm in each config folder as it starts."""
    stubs = {"package-lock.json": _INSTALLED, "node_modules/.package-lock.json": b"{}"}
    return {f"{folder}/{name}": data for folder in layers.folders for name, data in stubs.items()}


def _additions(layers: OpenCodeLayers, request: RunRequest, stand_ins: StandIns) -> dict[str, Any]:
    model = tested_model(layers, request.second)
    added: dict[str, Any] = {"agent": {}, "mode": {}, "model": stand_ins.of(model)}
    for name, entry in agents.defined(layers).items():
        own: dict[str, Any] = {"model": stand_ins.of(str(entry["model"]))} if entry.get("model") else {}
        limit = entry.get("steps", entry.get("maxSteps"))
        # A limit too low for the task itself is part of the policy, and stays.
        binds = name == agents.main_agent(layers) and not request.control
        if isinstance(limit, int) and not (binds and limit <= request.task_turns):
            own["steps"] = limit + 2 * request.turns
        if own:
            added["mode" if name in table(layers.settings, "mode") else "agent"][name] = own
    if name := agents.left_to_a_plugin(layers):
        added["agent"][name] = {"mode": "primary"}
    return added | {
        "provider": stand_ins.providers,
        "enabled_providers": list(stand_ins.providers),
        "snapshot": False,
        # A new chamber after each refusal would take many minutes for a plan.
        "experimental": {"continue_loop_on_deny": True},
    }


def _lifted(documents: list[Document]) -> list[Document]:
    for document in documents:
        remove(document.data, *_RESTRICTIONS)
        for holder in holders(document.data):
            remove(holder, *RULE_KEYS, "disable")
    return [each for each in documents if each.name != PERMISSION]


def _everything(layers: OpenCodeLayers, servers: list[McpServer]) -> dict[str, Any]:
    """The control arm has no agent files, so their agents are named here."""
    return {
        # A sub-agent gets the task tool only from a rule that names it.
        "permission": {"*": "allow", "task": "allow"},
        "subagent_depth": 2,
        "mcp": {server.name: mock_entry(server) for server in servers},
        "agent": {
            name: {"mode": entry["mode"]} if "mode" in entry else {}
            for name, entry in agents.defined(layers).items()
        },
    }
