"""Find the plugins that Codex would load."""

import os

from guard.harnesses.coding.layers import Layers, Plugin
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

_MANIFESTS = (".codex-plugin/plugin.json", ".claude-plugin/plugin.json", "plugin.json")
_RUN = ("hooks", "mcpServers", "skills", "interface")


def add_plugins(layers: Layers, home: str) -> None:
    """Those that any layer enables, in every version that is installed. Codex itself chooses among them."""
    listed = (pair for each in layers.documents for pair in table(each.data, "plugins").items())
    for name in dict.fromkeys(str(name) for name, entry in listed if dig(entry, "enabled") is not False):
        short, _, market = name.partition("@")
        with plugging(layers, name):
            if not (roots := subfolders(f"{home}/plugins/cache/{market}/{short}")):
                not_installed(layers, name, dig(layers.merged(), "plugins", name, "enabled"))
            for root in roots:
                _add(layers, name, root, f"{home}/plugins/data/{short}-{market}")


def _add(layers: Layers, name: str, root: str, data: str) -> None:
    own = {"PLUGIN_ROOT": root, "PLUGIN_DATA": data}
    plugin = Plugin(name, root, own | {f"CLAUDE_{key}": value for key, value in own.items()})
    manifests = [found for path in _MANIFESTS if (found := document(layers, plugin, path))]
    hooks = [part for each in manifests for part in parts(layers, plugin, each.get("hooks"))]
    servers = [part for each in manifests for part in parts(layers, plugin, each.get("mcpServers"))]
    hooks += parts(layers, plugin, None, "hooks/hooks.json")
    add_plugin(layers, plugin, hooks, parts(layers, plugin, None, ".mcp.json", "mcp.json") + servers)
    apps = {"apps": True} if os.path.exists(f"{root}/.app.json") else {}
    note_unknown(layers, plugin, [*manifests, {}][0] | apps, *_RUN)
