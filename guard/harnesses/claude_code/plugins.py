"""Find the plugins that Claude Code would load, and the records by which it finds them."""

import os
import re
from typing import Any

from guard.harnesses.coding.layers import Document, Layers, Plugin
from guard.harnesses.coding.plugins import (
    add_plugin,
    document,
    not_installed,
    note_unknown,
    parts,
    plugging,
    subfolders,
)
from guard.harnesses.documents import dig, table
from guard.policy.paths import within

_MANIFEST = ".claude-plugin/plugin.json"
_CATALOGUE = ".claude-plugin/marketplace.json"
_RUN = ("hooks", "mcpServers", "agents", "commands", "skills", "outputStyles", "themes", "defaultEnabled")
_LISTING = ("source", "category", "tags", "strict")
_NOT_RUN = (".lsp.json", "monitors", "settings.json")
_LONG_AGO = "2000-01-01T00:00:00.000Z"


def add_plugins(layers: Layers, user: str) -> None:
    """Those that any layer enables. Claude Code itself decides which layer wins."""
    store = layers.path(layers.env.get("CLAUDE_CODE_PLUGIN_CACHE_DIR") or f"{user}/plugins")
    records: dict[str, dict[Any, Any]] = {}
    listed = (table(each.data, "enabledPlugins") for each in layers.documents)
    for name in dict.fromkeys(str(name) for each in listed for name, enabled in each.items() if enabled):
        if not name.endswith("@skills-dir"):
            with plugging(layers, name):
                _add_installed(layers, store, name, records)
    with plugging(layers, "records"):
        for path, data in records.items():
            layers.code.files[path] = Document(path, layers.scrubber.data(data), path).dumped()
    layers.plugin_records += records
    # A folder of skills that has a manifest is a plugin, with no setting.
    for folder in dict.fromkeys([user, *(f"{project}/.claude" for project in layers.project_folders())]):
        for root in subfolders(f"{folder}/skills", lambda each: os.path.isfile(f"{each}/{_MANIFEST}")):
            with plugging(layers, name := f"{os.path.basename(root)}@skills-dir"):
                _add(layers, store, name, root, {})


def switched_off(layers: Layers, server: str) -> bool:
    """Whether it is the server of a plugin that some layer disables."""
    listed = [table(each.data, "enabledPlugins") for each in layers.documents]
    return any(
        server.startswith(plugin.server_name("")) and any(each.get(plugin.name) is False for each in listed)
        for plugin in layers.plugins
    )


def _add_installed(layers: Layers, store: str, name: str, records: dict[str, dict[Any, Any]]) -> None:
    """Claude Code 2.1.358 loads a plugin only if its marketplace is known and lists it.

    The records are cut down to the job's plugins, without the dates that change at every refresh.
    """
    short, _, market = name.partition("@")
    index, markets = f"{store}/installed_plugins.json", f"{store}/known_marketplaces.json"
    known = table(layers.parse(markets), market)
    location = layers.path(str(known.get("installLocation") or f"{store}/marketplaces/{market}"))
    listing = (
        location if location.endswith(".json") or os.path.isfile(location) else f"{location}/{_CATALOGUE}"
    )
    catalogue = (layers.parse(listing) or {}) if known else {}
    entry = next((each for each in _tables(catalogue.get("plugins")) if each.get("name") == short), None)
    installs = [
        {key: each[key] for key in ("scope", "projectPath", "installPath", "version") if key in each}
        for each in _tables(dig(layers.parse(index), "plugins", name))
        if within(layers.workdir, str(each.get("projectPath") or "/"))
    ]
    roots = [layers.path(str(each["installPath"])) for each in installs if each.get("installPath")]
    # The plugin of a marketplace on this machine is loaded where it lies.
    if dig(known, "source", "source") in ("directory", "file") and isinstance(dig(entry, "source"), str):
        roots = [layers.path(dig(entry, "source"), listing.removesuffix(f"/{_CATALOGUE}"))]
    if not (entry and roots and all(map(os.path.isdir, roots))):
        not_installed(layers, name, dig(layers.merged(), "enabledPlugins", name))
        return
    for root in dict.fromkeys(roots):
        _add(layers, store, name, root, entry)
    records.setdefault(index, {"version": 2, "plugins": {}})["plugins"][name] = installs
    source = {"source": known.get("source"), "installLocation": location, "lastUpdated": _LONG_AGO}
    records.setdefault(markets, {})[market] = source | {"autoUpdate": False}
    head: dict[str, Any] = {"name": catalogue.get("name"), "owner": {"name": "owner"}, "plugins": []}
    records.setdefault(listing, head)["plugins"].append(entry)


def _add(layers: Layers, store: str, name: str, root: str, entry: dict[Any, Any]) -> None:
    data = f"{store}/data/{re.sub(r'[^A-Za-z0-9_-]', '-', name)}"
    variables = {"CLAUDE_PLUGIN_ROOT": root, "CLAUDE_PLUGIN_DATA": data, "CLAUDE_PROJECT_DIR": layers.workdir}
    plugin = Plugin(name, root, variables)
    manifest = document(layers, plugin, _MANIFEST)
    plugin.namespace = str(manifest.get("name") or name.partition("@")[0])
    hooks = parts(layers, plugin, manifest.get("hooks"), "hooks/hooks.json")
    hooks += parts(layers, plugin, layers.scrubber.data(entry.get("hooks")))
    add_plugin(layers, plugin, hooks, parts(layers, plugin, manifest.get("mcpServers"), ".mcp.json"))
    note_unknown(layers, plugin, manifest, *_RUN)
    note_unknown(layers, plugin, entry, *_LISTING, *(key for key in _RUN if key != "mcpServers"))
    others = [each for each in _NOT_RUN if os.path.exists(f"{root}/{each}")]
    others += ["modules" for each in hooks if "modules" in each]
    note_unknown(layers, plugin, dict.fromkeys(others))
    # The listing is staged as it is, so a server in it would be the real one.
    entry.pop("mcpServers", None)


def _tables(value: Any) -> list[dict[Any, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
