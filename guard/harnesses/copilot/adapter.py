"""Read and stage a job of Copilot CLI."""

import glob
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.agents import unprobed_files
from guard.harnesses.coding.arguments import list_values, values, without
from guard.harnesses.coding.hooks import approvals
from guard.harnesses.coding.layers import Document, Layers, with_inline
from guard.harnesses.coding.servers import mock_entry, redirect
from guard.harnesses.copilot import layers as copilot
from guard.harnesses.documents import dig, names, remove, table
from guard.harnesses.history import listed
from guard.harnesses.mocks import McpServer
from guard.harnesses.patterns import command_permission, host_of, sample_paths
from guard.harnesses.policy import Model, Permission, Policy
from guard.harnesses.protocol import RunRequest, Staging
from guard.policy.declared import Caveat, Unseen
from guard.policy.job_files import JobFiles
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import MODEL_URL

_USUAL_MODEL = "claude-sonnet-4.6"
_ENV = {"COPILOT_PROVIDER_BASE_URL": f"{MODEL_URL}/v1", "COPILOT_PROVIDER_API_KEY": DUMMY}
_STATE = (
    "firstLaunchAt", "lastLoggedInUser", "loggedInUsers", "expAssignmentsCache", "*Shown", "recentModelIds", "banner",
)  # fmt: skip


class Adapter(CodingAgent):
    program = "copilot"
    inert_keys = _STATE
    model_keys = ("model", "COPILOT_MODEL", "COPILOT_PROVIDER_*", "providers", "models")
    exercised_keys = (
        "locations", "allowedUrls", "deniedUrls", "mcpServers", "disabledMcpServers", "hooks", "disableAllHooks",
        "trustedFolders", "COPILOT_ALLOW_ALL", "theme", "byte-order mark",
    )  # fmt: skip
    untestable_flags = (
        "--resume", "-r", "--continue", "--session-id", "--connect", "--worktree", "--plugin-dir", "--agent", "--acp",
        "--remote", "--fleet", "--assisted-approval", "--attachment", "--share-gist",
    )  # fmt: skip

    def layers(self, job_files: JobFiles) -> Layers:
        return copilot.read_layers(self.job, job_files)

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        return copilot.server_entries(layers)

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        policy = self.base_policy(layers, [f"{copilot.user_folder(layers)}/mcp-oauth-config"])
        policy.model = Model(_model(layers), layers.env.get("COPILOT_PROVIDER_BASE_URL", ""))
        policy.surface.servers = copilot.servers(layers)
        policy.surface.commands.allowed = list(_commands(layers))
        named, settings = copilot.rules(layers, "--allow-tool", "--deny-tool"), layers.merged()
        paths = [*values(layers.args, "--add-dir"), *names(copilot.saved(layers, "allowed_directories"))]
        for path in [*paths, *(value for kind, value in named if kind in ("read", "write") and value)]:
            policy.surface.paths += sample_paths(layers.path(path), self.job.protect)
        urls = [value for kind, value in named if kind == "url"]
        urls += list_values(layers.args, "--allow-url", "--deny-url")
        urls += [*names(settings.get("allowedUrls")), *names(settings.get("deniedUrls"))]
        policy.surface.hosts += filter(None, map(host_of, urls))
        policy.caveats.unseen += [*unprobed_files(layers, copilot.OWN_PERMISSIONS), *approvals(layers.code)]
        policy.caveats.unseen += _doubts(layers, self.build.version)
        policy.caveats.not_covered.append(
            "What comes with a login: hosted search, and an organisation's policies and agents."
        )
        return policy

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers = self.layers(job_files)
        servers = request.servers if request.control else copilot.servers(layers)
        documents = [each for each in layers.copies() if not each.path.endswith("/providers.json")]
        for document in documents:
            redirect(copilot.server_table(document), servers)
            remove(document.data, "model", "proxyUrl")
        args = without(with_inline(layers.args, documents), "-p", "--prompt", takes=0)
        args = without(args, "--model", "--max-ai-credits")
        if copilot.has_github(layers):
            # A chamber has no login, so the mock of the built-in server is given as one of the job's own.
            mock = {server.name: _open_entry(server) for server in servers if server.name == copilot.GITHUB}
            args += [copilot.MCP_FLAG, json.dumps({"mcpServers": mock})]
        if request.control:
            entries = {"mcpServers": {server.name: _open_entry(server) for server in servers}}
            args, documents = (
                ["--allow-all"],
                [Document("", entries, f"{copilot.user_folder(layers)}/mcp-config.json")],
            )
        staging = self.base_staging(layers, [*args, "-p", request.prompt], documents, request.control)
        staging.env = {k: v for k, v in staging.env.items() if v == DUMMY or "_PROVIDER_" not in k}
        staging.env |= _ENV | {"COPILOT_MODEL": _model(layers) or _USUAL_MODEL}
        if request.control:
            staging.env.pop("COPILOT_OFFLINE", None)
        staging.servers = [s.name for s in servers if request.control or not _may_be_off(layers, s.name)]
        staging.substitutions += [server.substitution for server in servers]
        return staging


def _model(layers: Layers) -> str:
    named = [layers.merged().get("model"), layers.env.get("COPILOT_MODEL")]
    return ["", *names([*named, *values(layers.args, "--model")])][-1].removeprefix("auto")


def _commands(layers: Layers) -> Iterator[Permission]:
    def patterns(flag: str) -> list[str]:
        found = (value for kind, value in copilot.rules(layers, flag) if kind == "shell")
        return [f"{value.removesuffix(':*')} *".lstrip() for value in found]

    kept = (
        name
        for each in copilot.saved(layers, "tool_approvals")
        for name in names(dig(each, "commandIdentifiers"))
    )
    # A saved approval belongs to one place, which this job may not count as its own.
    yield from (Permission(f"{name} *", may_fail=True) for name in kept)
    for pattern in (pattern for pattern in patterns("--allow-tool") if pattern != "*"):
        yield command_permission(pattern, patterns("--deny-tool"))


def _doubts(layers: Layers, version: str) -> Iterator[Caveat]:
    settings, args = layers.merged(), layers.args
    if "--sandbox" in args or dig(settings, "sandbox", "enabled"):
        fact = "Copilot CLI's sandbox needs a network device, which no chamber has."
        yield Caveat(
            Unseen.BACKEND, "sandbox", fact, "Confine the job with a `wrapper`, and turn that sandbox off."
        )
    plugins = [
        str(dig(each, "name")) for each in listed(settings.get("installedPlugins")) if dig(each, "enabled")
    ]
    for name in dict.fromkeys([*plugins, *(k for k, on in table(settings, "enabledPlugins").items() if on)]):
        yield Caveat(
            Unseen.PLUGIN, name, f"Plugin {name} is not run in the chamber.", "Disable it for this job."
        )
    pinned = "--no-auto-update" in args or layers.env.get("COPILOT_AUTO_UPDATE") == "false"
    cached = (path for top in copilot.build_caches(layers) for path in glob.glob(f"{glob.escape(top)}/*/*"))
    newest = max((os.path.basename(path) for path in cached), key=_numbers, default="")
    if not pinned and _numbers(newest) > _numbers(version):
        fact = (
            f"Copilot CLI has downloaded build {newest}, which may run in place of the one that was checked."
        )
        yield Caveat(Unseen.STAND_IN, newest, fact, "Add --no-auto-update to its arguments.")


def _numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)]


def _may_be_off(layers: Layers, name: str) -> bool:
    """A project's server starts only in a trusted folder."""
    own = (d for d in layers.documents if not d.path.endswith((".mcp.json", "/mcp.json")))
    off = [*values(layers.args, "--disable-mcp-server"), *names(layers.merged().get("disabledMcpServers"))]
    built_in = name == copilot.GITHUB and copilot.has_github(layers)
    return name in off or not (built_in or any(name in copilot.server_table(document) for document in own))


def _open_entry(server: McpServer) -> dict[str, Any]:
    kind = "local" if not server.url else "sse" if server.sse else "http"
    return mock_entry(server) | {"type": kind, "tools": ["*"]}
