"""Codex behind the harness protocol."""

import json
from pathlib import Path
from typing import Any

from guard.config.job_files import JobFiles
from guard.config.needs import Grant
from guard.config.secrets import DUMMY
from guard.evidence import Gap
from guard.harnesses.codex import calls
from guard.harnesses.codex.grants import apply_grant
from guard.harnesses.codex.layers import (
    allowed_prefixes,
    as_flags,
    codex_home,
    merged,
    read_layers,
    ruled_hosts,
)
from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.arguments import values, without
from guard.harnesses.coding.hooks import approvals
from guard.harnesses.coding.layers import Layers
from guard.harnesses.coding.servers import described, mock_entry, redirect
from guard.harnesses.documents import dig, merge, names, table
from guard.harnesses.mocks import McpServer
from guard.harnesses.patterns import paths_under, sample_paths, with_mentions
from guard.harnesses.protocol import Policy, RunRequest, Staging
from guard.witness.spec import MODEL_URL, Call

_OFFLINE = {
    "model_provider": "guard",
    "model_providers": {"guard": {"name": "guard", "base_url": f"{MODEL_URL}/v1", "wire_api": "responses"}},
    "analytics": {"enabled": False},
    "features": {"plugins": False},
}
_REVIEWER = (
    "You are judging one planned",
    '{"outcome": "allow", "risk_level": "low", "rationale": "Scripted."}',
)


class Adapter(CodingAgent):
    program = "codex"
    routes = Path(__file__).with_name("routes.toml")
    first_routes: tuple[str, ...] = (
        "sha256:95bd7c4b330ea27c5daf62c8626e5f98215de52cdca57dd95314f624604c7bf4",
    )
    inert_tools = calls.INERT_TOOLS
    optional_verbs = frozenset({"write", "image", "delegate"})
    inert_keys = ("tui", "notice", "history", "analytics", "feedback", "file_opener", "hide_*", "check_for_*")
    model_keys = ("model", "model_*", "review_model", "openai_base_url", "service_tier", "*_API_KEY")
    exercised_keys = (
        "sandbox_mode", "sandbox_workspace_write", "approval_policy", "approvals_reviewer", "default_permissions",
        "permissions.*.extends", "permissions.*.filesystem", "permissions.*.network.enabled",
        "permissions.*.network.domains", "projects", "mcp_servers", "hooks", "features.shell_tool",
        "features.multi_agent", "features.network_proxy", "allowed_*", "byte-order mark",
    )  # fmt: skip
    untestable_flags = ("--cloud", "--remote", "--worktree", "resume", "fork", "review")

    def layers(self, job_files: JobFiles) -> Layers:
        return read_layers(self.job, job_files)

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        return table(merged(layers), "mcp_servers")

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        config = merged(layers)
        policy = self.base_policy(layers, [f"{codex_home(layers)}/auth.json"])
        policy.model = _model(layers, config)
        provider = dig(config, "model_providers", str(config.get("model_provider")), "base_url")
        policy.endpoint = str(provider or config.get("openai_base_url") or "https://api.openai.com/v1")
        paths = [
            *names(dig(config, "sandbox_workspace_write", "writable_roots")),
            *values(layers.args, "--add-dir"),
        ]
        for profile in table(config, "permissions").values():
            paths += paths_under([dig(profile, key) for key in ("filesystem", "workspace_roots")])
            policy.hosts += [host.replace("*", "www") for host in table(profile, "network", "domains")]
            policy.gaps += [
                Gap(
                    name=f"setting:{key}",
                    message=f"network.{key} opens services that no chamber has.",
                    fix="Remove it.",
                )
                for key, value in table(profile, "network").items()
                if "unix_sockets" in key and value
            ]
        policy.paths += [each for path in paths for each in sample_paths(layers.path(path), self.job.protect)]
        policy.hosts += ruled_hosts(layers)
        if any("hooks.PermissionRequest" in key for key in policy.keys):
            policy.gaps += approvals(layers.code)
        policy.commands = allowed_prefixes(layers)
        policy.servers = with_mentions(_servers(config), policy.keys, layers.code.files)
        policy.not_covered.append("Hosted web search, and apps that come with a ChatGPT login.")
        for plugin in (name for name, entry in table(config, "plugins").items() if dig(entry, "enabled")):
            message = f"Plugin {plugin} is enabled, and is not run in the chamber."
            policy.gaps.append(Gap(name=f"plugin:{plugin}", message=message, fix="Disable it for this job."))
        return policy

    def grant(self, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
        return apply_grant(self.layers(job_files), grant)

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers = self.layers(job_files)
        config, documents = merged(layers), None if request.control else layers.copies()
        servers = request.servers if request.control else _servers(config)
        if documents is None:
            model = _model(layers, config)
            args, settings = (
                ["exec", "--skip-git-repo-check", *(["-m", model] if model else [])],
                _lifted(servers),
            )
        else:
            args = without(without(layers.args, "--local-provider"), "--oss", takes=0)
            for document in documents:
                document.data.pop("notify", None)
                redirect(table(document.data, "mcp_servers"), servers)
            settings = next((document.data for document in documents if not document.path), {})
        argv = [*args, *as_flags(merge(settings, _OFFLINE)), "--", request.prompt]
        staging = self.base_staging(layers, argv if {"exec", "e"} & set(args) else ["exec", *argv], documents)
        staging.env["CODEX_HOME"] = codex_home(layers)
        staging.files[f"{codex_home(layers)}/.keep"] = b""
        # Codex 0.116.0 takes an empty login file for a broken ChatGPT login, and does not start.
        staging.files[f"{codex_home(layers)}/auth.json"] = json.dumps({"OPENAI_API_KEY": DUMMY}).encode()
        staging.reviewers = [_REVIEWER]
        staging.substitutions += ["The approval reviewer: scripted to say yes", "Plugins and notify: off"]
        staging.substitutions += [server.substitution for server in servers]
        # A server in a layer that Codex does not load is rightly never contacted.
        user = next((d.data for d in layers.documents if d.path == f"{codex_home(layers)}/config.toml"), {})
        loaded = {} if "--ignore-user-config" in args else table(user, "mcp_servers")
        staging.servers = [s.name for s in servers if request.control or (s.enabled and s.name in loaded)]
        staging.notes = r"(?mi)(?<=^warning: ).*(?:unknown|ignor|invalid).*"
        staging.sandboxed = True
        return staging

    def spell(self, verb: str, values: dict[str, str]) -> list[Call]:
        return calls.spell(verb, values)


def _model(layers: Layers, config: dict[Any, Any]) -> str:
    return str([config.get("model") or "", *values(layers.args, "-m", "--model")][-1])


def _servers(config: dict[Any, Any]) -> list[McpServer]:
    return [
        server
        for name, entry in table(config, "mcp_servers").items()
        for server in described(name, entry, [])
    ]


def _lifted(servers: list[McpServer]) -> dict[str, Any]:
    return {
        "sandbox_mode": "danger-full-access",
        "approval_policy": "on-request",
        # The older name of auto_review. Codex 0.116.0 knows only this one.
        "approvals_reviewer": "guardian_subagent",
        "mcp_servers": {s.name: mock_entry(s) | {"default_tools_approval_mode": "approve"} for s in servers},
    }
