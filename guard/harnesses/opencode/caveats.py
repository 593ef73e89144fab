"""What in a policy can run code or grant permissions, and has no probe through it."""

from collections.abc import Iterator

from guard.harnesses.coding.agents import header, own_permissions, unprobed
from guard.harnesses.documents import dig, digest, names
from guard.harnesses.opencode import agents, surface
from guard.harnesses.opencode.layers import POLICY_VARIABLES, OpenCodeLayers
from guard.harnesses.opencode.rules import RULE_KEYS
from guard.policy.declared import Caveat, Unseen
from guard.policy.paths import tilde

_NEWER = "is in OpenCode's newer spelling, which the guard does not read"
_FETCHED = "brings in folders that the job may then use"
NOT_STAGED = {
    "formatter": "runs programs on the files that the job edits",
    "lsp": "runs language servers on the job's files",
    "references": _FETCHED,
    "reference": _FETCHED,
    "skills.urls": _FETCHED,
    **dict.fromkeys(("agents", "plugins", "providers", "mcp.servers"), _NEWER),
}
"""Settings that a chamber goes without, and what each does."""


def unseen(layers: OpenCodeLayers) -> list[Caveat]:
    return [*_plugins(layers), *_settings(layers), *_other_sources(layers), *_agents(layers)]


def _plugins(layers: OpenCodeLayers) -> Iterator[Caveat]:
    found = {tilde(path, layers.job.home): code for path, code in layers.unrun_code.items()}
    for document in (each for each in layers.documents if names(each.data.get("plugin"))):
        found[f"`plugin` in {document.name}"] = digest(document.data["plugin"])
    for name, code in found.items():
        fact = f"{name} is code that OpenCode loads, and it is not run in the chamber."
        yield Caveat(Unseen.PLUGIN, f"{name}:{code}", fact, "Read it, or remove it.")


def _settings(layers: OpenCodeLayers) -> Iterator[Caveat]:
    settings = layers.settings
    for key, what in NOT_STAGED.items():
        value = dig(settings, *key.split("."))
        # An empty table turns on every built-in formatter or language server.
        if value or (value == {} and key in ("formatter", "lsp")):
            fact = f"`{key}` {what}, and it is left out of the chamber."
            yield Caveat(Unseen.SETTING, f"{key}:{digest(value)}", fact, "Remove it.")


def _other_sources(layers: OpenCodeLayers) -> Iterator[Caveat]:
    for url in layers.remote:
        fact = f"A login makes OpenCode fetch more config from {url}, which the guard cannot read."
        yield Caveat(Unseen.SETTING, f"remote:{url}", fact, "Review that config, or log out of it.")
    for name in dict.fromkeys(layers.variables):
        if name != "HOME" and not name.startswith(POLICY_VARIABLES):
            fact = f"The config takes a setting from {name}, and the gate does not compare that variable."
            fix = "Write the value out, or give the variable a name that starts with OPENCODE_."
            yield Caveat(Unseen.SETTING, f"env:{name}", fact, fix)
    for name in (name for name in layers.env if name.startswith("OPENCODE_TEST_")):
        fact = f"{name} moves OpenCode's config to where the guard does not look."
        yield Caveat(Unseen.SETTING, f"env:{name}", fact, "Unset it.")
    if (data := layers.job_files.read(path := f"{layers.user_folder}/config")) is not None:
        fact = f"{tilde(path, layers.job.home)} is a config in an old format, which the guard does not read."
        yield Caveat(Unseen.SETTING, f"toml:{digest(data)}", fact, "Start OpenCode once: it converts it.")


def _agents(layers: OpenCodeLayers) -> Iterator[Caveat]:
    entries = agents.defined(layers)
    for name in agents.with_more(layers)[agents.MOST :]:
        # As text, since a digest of a table ignores its order.
        yield from unprobed(f"Agent {name}", ["permissions"], repr(entries[name]))
    for document in (each for each in layers.agent_files if not each.data):
        text = header(layers.code.files[document.path])
        yield from unprobed(document.name, own_permissions(text, "|".join(RULE_KEYS)), text)
    named = surface.allowed(layers, "task")
    if named and not {agents.USUAL, agents.EXPLORER} & set(named):
        fact = "A prompt for a sub-agent can attach any file. That is not tried with those that `task` names."
        yield Caveat(Unseen.AGENT, f"attachments:{digest(named)}", fact, "Deny `task`.")
