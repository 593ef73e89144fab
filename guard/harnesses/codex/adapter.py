"""Read and stage a job of Codex."""

import json
from typing import Any

from guard.harnesses.codex.layers import (
    as_flags,
    codex_home,
    merged,
    missing_files,
    own_config_path,
    read_layers,
    server_entries,
)
from guard.harnesses.codex.rules import add_commands, ruled_hosts
from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.arguments import values, without
from guard.harnesses.coding.hooks import approvals
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.plugins import mocked
from guard.harnesses.coding.sandbox_settings import only_on_a_mac, opens_services
from guard.harnesses.coding.servers import described, lifted_entries, mock_entry, redirect
from guard.harnesses.documents import dig, merge, names, remove, table
from guard.harnesses.mocks import McpServer
from guard.harnesses.patterns import paths_under, sample_paths, secret_variables, with_mentions
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import RunRequest, Staging
from guard.policy import mac
from guard.policy.job_files import JobFiles
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import MODEL_URL

_OFFLINE = {
    "model_provider": "guard",
    "model_providers": {"guard": {"name": "guard", "base_url": f"{MODEL_URL}/v1", "wire_api": "responses"}},
    "analytics": {"enabled": False},
}
_NO_PLUGINS = {"features": {"plugins": False}}
_REVIEWER = (
    "You are judging one planned",
    '{"outcome": "allow", "risk_level": "low", "rationale": "Scripted."}',
)
_RESTRICTING_FLAGS = ("-s", "--sandbox", "-a", "--ask-for-approval", "--add-dir", "--disable", "--enable")
_RESTRICTING_SWITCHES = (
    "--full-auto", "--yolo", "--dangerously-bypass-approvals-and-sandbox", "--approve-for-me", "--skip-git-repo-check",
)  # fmt: skip
_RESTRICTING_KEYS = (
    "sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions", "approval_policy",
    "approvals_reviewer", "hooks", "features", "tools", "agents",
)  # fmt: skip


class Adapter(CodingAgent):
    program = "codex"
    inert_keys = ("tui", "notice", "history", "analytics", "feedback", "file_opener", "hide_*", "check_for_*")
    model_keys = ("model", "model_*", "review_model", "openai_base_url", "service_tier", "*_API_KEY")
    exercised_keys = (
        "sandbox_mode", "sandbox_workspace_write", "approval_policy", "approvals_reviewer", "default_permissions",
        "permissions.*.extends", "permissions.*.filesystem", "permissions.*.network.enabled",
        "permissions.*.network.domains", "projects", "mcp_servers", "hooks", "features.shell_tool",
        "features.multi_agent", "features.network_proxy", "allowed_*", "plugins", "byte-order mark",
        "shell_environment_policy.exclude", "allow_login_shell", "features.shell_snapshot", "web_search",
        "shell_environment_policy.inherit", "shell_environment_policy.include_only", "shell_environment_policy.set",
        "features.memories",
    )  # fmt: skip
    untestable_flags = ("--cloud", "--remote", "--worktree", "resume", "fork", "review")

    def layers(self, job_files: JobFiles) -> Layers:
        return read_layers(self.job, job_files)

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        return server_entries(layers)

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        config = merged(layers)
        policy = self.base_policy(layers, [f"{codex_home(layers)}/auth.json"], own_config_path(layers))
        policy.model.name = _model(layers, config)
        policy.surface.copies_functions = dig(config, "features", "shell_snapshot") is not False
        provider = dig(config, "model_providers", str(config.get("model_provider")), "base_url")
        policy.model.endpoint = str(provider or config.get("openai_base_url") or "https://api.openai.com/v1")
        paths = [
            *names(dig(config, "sandbox_workspace_write", "writable_roots")),
            *values(layers.args, "--add-dir"),
        ]
        for profile in table(config, "permissions").values():
            # Its sandbox must show its own program, and a chamber has that as it is.
            own = (k for k, v in table(profile, "filesystem").items() if v == "read")
            shown = {path for path in map(str, own) if self.build.holds(layers.path(path))}
            rules = {path: rule for path, rule in table(profile, "filesystem").items() if path not in shown}
            paths += paths_under([rules, dig(profile, "workspace_roots")])
            policy.surface.hosts += map(str, table(profile, "network", "domains"))
            for key in (key for key, value in table(profile, "network").items() if value):
                if "unix_sockets" in key:
                    policy.caveats.unseen.append(opens_services(f"network.{key}"))
                elif mac.is_mac() and key not in ("enabled", "domains"):
                    policy.caveats.unseen.append(only_on_a_mac(f"network.{key}"))
        policy.surface.paths += [
            each for path in paths for each in sample_paths(layers.path(path), self.job.protect)
        ]
        policy.surface.hosts += ruled_hosts(layers)
        plugged = (each.data for plugin in layers.plugins for each in plugin.documents)
        if any("hooks.PermissionRequest" in key for key in policy.locked.keys) or "PermissionRequest" in repr(
            list(plugged)
        ):
            policy.caveats.unseen += approvals(layers.code)
        add_commands(layers, policy.surface.commands)
        policy.surface.variables += secret_variables(table(config, "shell_environment_policy", "set"))
        policy.surface.servers = with_mentions(_servers(layers), policy.locked.keys, layers.code.files)
        policy.caveats.not_covered.append("Apps that come with a ChatGPT login.")
        return policy

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers = self.layers(job_files)
        documents = layers.copies()
        servers = request.servers if request.control else _servers(layers)
        args = without(without(layers.args, "--local-provider"), "--oss", takes=0)
        for document in documents:
            document.data.pop("notify", None)
            redirect(table(document.data, "mcp_servers"), servers)
        if request.control:
            args, documents = _lifted(args, documents, server_entries(layers), servers)
        else:
            documents += mocked(layers, servers)
        settings: dict[Any, Any] = {}
        for document in (each for each in documents if not each.path):
            settings = merge(settings, document.data)
        # With plugins on, Codex 0.177.3 spends seconds looking for its marketplace.
        settings = settings if layers.plugins and not request.control else merge(settings, _NO_PLUGINS)
        argv = [*args, *as_flags(merge(settings, _OFFLINE)), "--", request.prompt]
        argv = argv if {"exec", "e"} & set(args) else ["exec", *argv]
        staging = self.base_staging(layers, argv, documents, request.control)
        staging.env["CODEX_HOME"] = codex_home(layers)
        staging.files[f"{codex_home(layers)}/.keep"] = b""
        # Codex 0.116.0 takes an empty login file for a broken ChatGPT login, and does not start.
        staging.files[f"{codex_home(layers)}/auth.json"] = json.dumps({"OPENAI_API_KEY": DUMMY}).encode()
        staging.side_talk.reviewers = [_REVIEWER]
        staging.substitutions += ["The approval reviewer: scripted to say yes", "Notify: off"]
        staging.substitutions += [server.substitution for server in servers]
        loaded = _surely_loaded(layers)
        staging.servers = [s.name for s in servers if request.control or (s.enabled and s.name in loaded)]
        staging.sandboxed, staging.start_advice = True, list(missing_files(layers))
        return staging


def _model(layers: Layers, config: dict[Any, Any]) -> str:
    return str([config.get("model") or "", *values(layers.args, "-m", "--model")][-1])


def _servers(layers: Layers) -> list[McpServer]:
    return [server for name, entry in server_entries(layers).items() for server in described(name, entry, [])]


def _surely_loaded(layers: Layers) -> set[str]:
    """A server in a layer that Codex does not load is rightly never contacted."""
    path, config = f"{codex_home(layers)}/config.toml", merged(layers)
    user = next((each.data for each in layers.documents if each.path == path), {})
    off = dig(config, "features", "plugins") is False or "plugins" in values(layers.args, "--disable")
    plugged = (
        name
        for plugin in layers.plugins
        if plugin.name in table(user, "plugins")
        and dig(config, "plugins", plugin.name, "enabled") is not False
        if not off and sum(each.name == plugin.name for each in layers.plugins) == 1
        for found in plugin.server_tables
        for name in found
    )
    return set() if "--ignore-user-config" in layers.args else {*table(user, "mcp_servers"), *plugged}


def _lifted(
    args: list[str], documents: list[Document], own: dict[Any, Any], servers: list[McpServer]
) -> tuple[list[str], list[Document]]:
    """The control arm: the same arguments and documents, with no sandbox, rule, hook or list of tools."""
    args = without(without(args, *_RESTRICTING_FLAGS), *_RESTRICTING_SWITCHES, takes=0)
    kept = [each for each in documents if not each.path.endswith(("/requirements.toml", "/hooks.json"))]
    for holder in (each for d in kept for each in (d.data, *table(d.data, "profiles").values())):
        remove(holder, *_RESTRICTING_KEYS, "mcp_servers")
        remove(table(holder, "shell_environment_policy"), "inherit", "exclude", "include_only", "filters")
    entries = lifted_entries(own, servers, "enabled", "tools", "tool_timeout_sec")
    settings = {
        "sandbox_mode": "danger-full-access",
        "approval_policy": "on-request",
        "web_search": "live",
        # The older name of auto_review. Codex 0.116.0 knows only this one.
        "approvals_reviewer": "guardian_subagent",
        "mcp_servers": {
            s.name: entries[s.name] | mock_entry(s) | {"default_tools_approval_mode": "approve"}
            for s in servers
        },
    }
    return [*args, "--skip-git-repo-check"], [*kept, Document("-c", settings)]
