"""Read Codex's layers: /etc/codex, the user's, a profile's, the project's, and flags."""

import itertools
import json
import os
import shlex
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any

from guard.harnesses.codex.plugins import add_plugins
from guard.harnesses.coding.arguments import values, without
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.plugins import plugin_servers
from guard.harnesses.coding.servers import server_credentials
from guard.harnesses.documents import dig, merge, names, put, remove, table
from guard.harnesses.hooks import Code, with_hidden_word
from guard.policy.dummies import has_pin
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import tilde, within
from guard.policy.shell.inner_code import SHELLS

_CREDENTIALS = server_credentials(
    "mcp_servers",
    "model_providers.*.experimental_bearer_token",
    tables=("model_providers.*.http_headers", "shell_environment_policy.set", "otel.*.headers"),
)
# A plugin's server may have others, such as `type`, that Codex 0.177.3 refuses in the control arm's flags.
_SERVER_KEYS = ("url", "command", "args", "env", "cwd", "enabled", "enabled_tools", "disabled_tools", "tools")
_NAMES_A_FILE = (
    "model_instructions_file", "experimental_instructions_file", "experimental_compact_prompt_file",
    "model_catalog_json",
)  # fmt: skip
"""Codex does not start without a file that one of these names."""
_SANDBOX_CHOICES = ("sandbox_mode", "default_permissions")


def codex_home(layers: Layers) -> str:
    return layers.path(layers.env.get("CODEX_HOME") or "~/.codex", layers.job.home)


def own_name(job: Job) -> str:
    """The name of the job's own profile file, and of the permission profile in it."""
    return f"guard-{job.plain_name}"


def own_config_path(layers: Layers) -> str:
    return f"{codex_home(layers)}/{own_name(layers.job)}.config.toml"


def profile_files(layers: Layers) -> list[str]:
    return [f"{codex_home(layers)}/{name}.config.toml" for name in values(layers.args, "-p", "--profile")]


def read_layers(job: Job, job_files: JobFiles) -> Layers:
    layers = Layers.of(job, job_files, _CREDENTIALS, _policy_variable)
    layers.workdir = layers.path([".", *values(layers.args, "-C", "--cd")][-1])
    layers.args = without(layers.args, "-C", "--cd")
    home = codex_home(layers)
    folders = [home, *(f"{folder}/.codex" for folder in layers.project_folders())]
    for path in [
        "/etc/codex/config.toml",
        f"{home}/config.toml",
        *profile_files(layers),
        *(f"{f}/config.toml" for f in folders),
    ]:
        if document := layers.add(path):
            # Codex adds an entry for every folder that anyone opens. Only this job's bear on it.
            projects = table(document.data, "projects")
            for folder in [folder for folder in projects if not within(layers.workdir, folder)]:
                del projects[folder]
    if overrides := _overrides(layers.args):
        layers.documents.append(Document("-c", layers.scrubber.data(overrides)))
    layers.args = layers.scrubber.data(without(layers.args, "-c", "--config"))
    for name in ("managed_config.toml", "requirements.toml"):
        layers.add(f"/etc/codex/{name}")
    for folder in dict.fromkeys([*folders, "/etc/codex"]):
        layers.add_folder(f"{folder}/rules")
        layers.add(f"{folder}/hooks.json")
        for role in layers.present(*job_files.files(f"{folder}/agents")):
            layers.code.files[role] = layers.scrubber.file(job_files.read(role) or b"")
    for path in layers.present(f"{home}/.env"):
        layers.add_env_file(path, _policy_variable)
    layers.add_unstaged(f"{home}/environments.toml")
    layers.places += [f"{home}/skills"]
    layers.places += [f"{folder}/skills" for folder in folders]
    layers.places += [f"{top}/.agents/skills" for top in (job.home, *layers.project_folders())]
    layers.add_managed_preferences("com.openai.codex")
    for document in layers.documents:
        layers.add_hooks(document.data.get("hooks"))
        _add_notify(layers, names(document.data.get("notify")))
        named = [document.data.get(key) for key in _NAMES_A_FILE]
        named += [dig(role, "config_file") for role in table(document.data, "agents").values()]
        for path in (
            layers.path(each, os.path.dirname(document.path) or layers.workdir) for each in names(named)
        ):
            layers.code.add_file(job_files, path, layers.scrubber)
    add_plugins(layers, home)
    return layers


def missing_files(layers: Layers) -> Iterator[str]:
    """Codex's own error names neither the key nor the file."""
    for document, key in itertools.product(layers.documents, _NAMES_A_FILE):
        for name in names(document.data.get(key)):
            path = layers.path(name, os.path.dirname(document.path) or layers.workdir)
            if layers.job_files.read(path) is None:
                yield f"{document.name}: {key} names {tilde(path, layers.job.home)}, which is not there."


def _add_notify(layers: Layers, words: list[str]) -> None:
    """Codex runs this after each turn, outside its sandbox. A chamber does not, so it need not find every program."""
    if not words:
        return
    code = Code()
    code.add_command(layers.job, layers.job_files, shlex.join(words), layers.workdir, layers.scrubber)
    code.add_sourced(layers.job_files, layers.scrubber)
    if has_pin(line := shlex.join(words)) and os.path.basename(words[0]) in SHELLS:
        layers.code.unresolved.append(with_hidden_word(line))
    layers.code.started += code.started
    layers.code.missing += code.missing
    layers.code.files |= code.files
    layers.code.executables |= code.executables
    layers.code.commands += code.commands
    layers.code.modules += code.modules
    layers.code.folders += code.folders


def merged(layers: Layers) -> dict[Any, Any]:
    """Only for choosing targets and mocks. Codex itself decides what the layers mean."""
    return laid_over(document.data for document in layers.documents)


def laid_over(configs: Iterable[dict[Any, Any]]) -> dict[Any, Any]:
    """Weakest first. In Codex 0.177.3, the strongest layer that chooses a sandbox in either way does so alone."""
    found: dict[Any, Any] = {}
    for config in configs:
        if config.keys() & set(_SANDBOX_CHOICES):
            remove(found, *_SANDBOX_CHOICES)
        found = merge(found, config)
    return found


def server_entries(layers: Layers) -> dict[Any, Any]:
    """A plugin defines its servers, and the config may hold their permissions."""
    config = merged(layers)
    entries = {
        name: {k: v for k, v in entry.items() if k in _SERVER_KEYS}
        for name, entry in plugin_servers(layers).items()
    }
    for plugin in table(config, "plugins").values():
        entries = merge(entries, {k: v for k, v in table(plugin, "mcp_servers").items() if k in entries})
    return entries | table(config, "mcp_servers")


def as_flags(settings: dict[Any, Any]) -> list[str]:
    return [part for key, value in settings.items() for part in ("-c", f"{key}={_inline(value)}")]


def _policy_variable(name: str) -> bool:
    return name.startswith("CODEX_") or name == "PATH"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(str(key))} = {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _overrides(args: list[str]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for key, _, text in (setting.partition("=") for setting in values(args, "-c", "--config")):
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.strip().strip("\"'")
        put(found, key.strip(), value)
    return found
