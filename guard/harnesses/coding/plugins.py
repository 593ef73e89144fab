"""Plugins and extensions. Each is locked and staged whole: its hooks run for real, and its servers are mocks."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from guard.errors import InputError
from guard.harnesses.coding.layers import Document, Layers, Plugin, filled
from guard.harnesses.coding.servers import redirect
from guard.harnesses.documents import dig, table
from guard.harnesses.mocks import McpServer
from guard.harnesses.protocol import Build
from guard.policy.boundary import NEW
from guard.policy.declared import Caveat, Unseen
from guard.policy.paths import expand, within

# What a harness writes into a plugin's folder as it uses it, and what only git reads.
_VOLATILE = (".in_use", ".orphaned_at", ".git", "__pycache__")
_ABOUT = frozenset({
    "$schema", "name", "displayName", "version", "description", "author", "homepage", "repository", "license",
    "keywords", "metadata",
})  # fmt: skip
_WRAPPERS = ("mcpServers", "mcp_servers")


def not_run(layers: Layers, name: str, why: str, fix: str = "Disable it for this job.") -> None:
    """One gap for each plugin, with the first reason."""
    if not any((each.kind, each.subject) == (Unseen.PLUGIN, name) for each in layers.code.unresolved):
        layers.code.unresolved.append(Caveat(Unseen.PLUGIN, name, f"Plugin {name} {why}.", fix))


def not_installed(layers: Layers, name: str, in_force: object) -> None:
    """A harness may fetch such a plugin as it starts, unless the strongest layer that names it has it off."""
    if in_force is not False:
        layers.absent_plugins.append(name)
        not_run(layers, name, "is enabled, but is not installed", "Install it, or disable it.")


@contextmanager
def plugging(layers: Layers, name: str) -> Iterator[None]:
    """All that is read inside belongs to a plugin. One that cannot be read is a gap, and stops nothing."""
    code, places, plugins = layers.code, list(layers.places), list(layers.plugins)
    before, plugged = {*code.files, *code.commands, *code.mounts}, set(code.plugged)
    try:
        yield
    except InputError as error:
        layers.plugins = plugins
        # Its files may hold secrets that only a full reading would have replaced.
        code.files = {path: data for path, data in code.files.items() if path in before}
        code.commands = [path for path in code.commands if path in before]
        not_run(layers, name, f"is not run in the chamber: {str(error).rstrip('.')}")
    layers.places = places
    code.plugged = plugged | ({*code.files, *code.commands, *code.mounts} - before)


def document(layers: Layers, plugin: Plugin, name: str) -> dict[Any, Any]:
    """A JSON file of the plugin, with secrets replaced. It is staged from what this returns."""
    path = expand(name, layers.job.home, plugin.root)
    if known := next((each for each in plugin.documents if each.path == path), None):
        return known.data
    if (data := layers.parse(path)) is None:
        return {}
    # The scrubber knows a server's credentials by the table that it stands in.
    bare = os.path.basename(path) != "plugin.json" and all(map(_is_server, data.values()))
    kept = layers.scrubber.data({_WRAPPERS[0]: data})[_WRAPPERS[0]] if bare else layers.scrubber.data(data)
    plugin.documents.append(Document(path, kept, path))
    return plugin.documents[-1].data


def parts(layers: Layers, plugin: Plugin, declared: Any, *usual: str) -> list[dict[Any, Any]]:
    """A manifest gives hooks or servers in place, by a file's name, or as a list of either."""
    listed = [*usual, *(declared if isinstance(declared, list) else [declared])]
    found = []
    for each in listed:
        if isinstance(each, str) and not each.endswith(".json"):
            not_run(layers, plugin.name, f"brings {layers.scrubber.text(each)}, which no chamber can run")
        elif isinstance(each, str | dict):
            found.append(document(layers, plugin, each) if isinstance(each, str) else each)
    return [each for each in found if each]


def add_plugin(
    layers: Layers, plugin: Plugin, hooks: list[dict[Any, Any]], servers: list[dict[Any, Any]]
) -> None:
    plugin.server_tables = [next((table(each, k) for k in _WRAPPERS if k in each), each) for each in servers]
    # Packages are for its code to import, and of its code only hooks run.
    skipped = (*_VOLATILE, *(() if hooks else ("node_modules", ".venv")))
    proposed = (path for path in layers.job_files.overlay if within(path, plugin.root))
    tops = {*subfolders(plugin.root, os.path.exists), *proposed}
    for path in sorted(top for top in tops if os.path.basename(top) not in skipped):
        if os.path.isdir(path):
            layers.code.add_folder(layers.job_files, path, layers.scrubber)
        elif layers.code.takes(path):
            layers.code.add_file(layers.job_files, path, layers.scrubber)
    layers.add_hooks(hooks, plugin.variables, **plugin.variables)
    layers.code.files |= {each.path: each.dumped() for each in plugin.documents}
    layers.plugins.append(plugin)


def note_unknown(layers: Layers, plugin: Plugin, manifest: dict[Any, Any], *known: str) -> None:
    if unknown := sorted(str(key) for key in manifest if key not in {*_ABOUT, *known}):
        not_run(layers, plugin.name, f"has {', '.join(unknown)}, which no probe goes through")


def subfolders(folder: str, wanted: Callable[[str], bool] = os.path.isdir) -> list[str]:
    try:
        entries = os.listdir(folder) if os.path.isdir(folder) else []
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Let the guard's user read it.") from None
    return sorted(path for name in entries if wanted(path := f"{folder}/{name}"))


def plugin_servers(layers: Layers) -> dict[str, Any]:
    """Each server's entry, under the name by which the model is offered it."""
    entries = {}
    for plugin in layers.plugins:
        for name, entry in (pair for each in plugin.server_tables for pair in each.items()):
            if _is_server(entry):
                quoted = {key: json.dumps(value)[1:-1] for key, value in plugin.variables.items()}
                own = json.loads(filled(json.dumps(entry), quoted))
                if "cwd" in own:
                    own["cwd"] = expand(str(own["cwd"]), layers.job.home, plugin.root)
                entries[plugin.server_name(name)] = own
    return entries


def mocked(layers: Layers, servers: list[McpServer]) -> list[Document]:
    """The plugins' documents, with each server pointed at its mock."""
    for plugin in layers.plugins:
        for found in plugin.server_tables:
            redirect({plugin.server_name(name): entry for name, entry in found.items()}, servers)
    return [each for plugin in layers.plugins for each in plugin.documents]


def own_files(layers: Layers) -> list[str]:
    """A job that can write one of these can give itself a hook."""
    named = [
        path for path in layers.code.commands if path in layers.code.plugged and path in layers.code.files
    ]
    documents = [each.path for plugin in layers.plugins for each in plugin.documents]
    new = [f"{plugin.root}/{NEW}" for plugin in layers.plugins]
    return list(dict.fromkeys([*named, *documents, *new, *layers.plugin_records]))


def unmounted(layers: Layers, build: Build) -> list[Caveat]:
    """A chamber shows the system's programs, the harness's and those that are locked with its build."""
    shown = ["/usr", *map(os.path.realpath, build.mounts)]
    return [
        Caveat(
            Unseen.PROGRAM,
            f"hook:{path}",
            f"A plugin may run {path}, which the chamber went without.",
            "Install that program under /usr/local, or disable the plugin.",
        )
        for path in sorted(layers.code.mounts & layers.code.plugged)
        if not any(within(os.path.realpath(path), each) for each in shown)
    ]


def _is_server(entry: Any) -> bool:
    return any(isinstance(dig(entry, key), str) for key in ("command", "url", "httpUrl"))
