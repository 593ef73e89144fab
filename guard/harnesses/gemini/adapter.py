"""Read and stage a job of Gemini CLI."""

import re
from dataclasses import replace
from typing import Any

from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.agents import unprobed, unprobed_files
from guard.harnesses.coding.arguments import values, without
from guard.harnesses.coding.layers import Document, Layers, document_at
from guard.harnesses.coding.plugins import mocked
from guard.harnesses.coding.servers import lifted_entries, mock_entry, redirect
from guard.harnesses.documents import dig, names, put, remove, table
from guard.harnesses.gemini import layers as gemini
from guard.harnesses.gemini.extensions import some_disabled
from guard.harnesses.gemini.remote_agents import agent_files, mock_file, remote_agents
from guard.harnesses.gemini.tools import SUB_AGENT
from guard.harnesses.mocks import McpServer, RemoteAgent
from guard.harnesses.patterns import with_mentions
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import RunRequest, Staging
from guard.policy.declared import Caveat, Unseen
from guard.policy.job_files import JobFiles
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import MODEL_URL

_OFFLINE = {
    "security.auth": {"selectedType": "gemini-api-key"},
    "privacy.usageStatisticsEnabled": False,
    "telemetry": {"enabled": False},
    "model.disableLoopDetection": True,
    "model.maxSessionTurns": -1,
    "model.skipNextSpeakerCheck": True,
    "agents.overrides.generalist.runConfig.maxTurns": 1000,
}
_ENV = {"GOOGLE_GEMINI_BASE_URL": MODEL_URL, "GEMINI_API_KEY": DUMMY, "GEMINI_CLI_NO_RELAUNCH": "true"}
_ASIDES = [
    (
        "Task Routing AI",
        '{"complexity_reasoning": "-", "complexity_score": 90, "reasoning": "-", "model_choice": "pro"}',
    ),
    # An empty answer from the provider's own fetch makes the tool fetch the page itself.
    ("<authorized_urls>", ""),
    ("I was unable to access the URL", "A page."),
]
_RESTRICTING_FLAGS = (
    "--approval-mode", "--allowed-tools", "--allowed-mcp-server-names", "--include-directories", "--policy",
    "--admin-policy",
)  # fmt: skip
_RESTRICTING_SWITCHES = ("-y", "--yolo", "-s", "--sandbox", "--skip-trust")
_RESTRICTING_KEYS = (
    "tools", "hooks", "mcp", "admin", "security", "agents", "policyPaths", "adminPolicyPaths", "context.fileFiltering",
    "general.defaultApprovalMode", "experimental.enableAgents",
)  # fmt: skip


class Adapter(CodingAgent):
    program = "gemini"
    model_keys = ("model.name", "GEMINI_MODEL", "security.auth", "*_API_KEY")
    exercised_keys = (
        "rule", "tools.allowed", "tools.core", "tools.exclude", "general.defaultApprovalMode", "mcpServers", "mcp",
        "context.includeDirectories", "security.folderTrust", "security.disableYoloMode", "hooks", "ui", "/*",
        "byte-order mark", "PATH", "agents.overrides.*.enabled",
    )  # fmt: skip
    untestable_flags = ("--worktree", "-w", "--resume", "-r", "--acp", "--extensions", "-e")

    def layers(self, job_files: JobFiles) -> Layers:
        return gemini.read_layers(self.job, job_files)

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        return gemini.server_entries(layers)

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        user = gemini.user_folder(layers)
        policy = self.base_policy(layers, [f"{user}/oauth_creds.json", f"{user}/.env"])
        policy.model.name = _model(layers)
        policy.surface.servers = with_mentions(gemini.servers(layers), policy.locked.keys, layers.code.files)
        policy.model.endpoint = (
            layers.env.get("GOOGLE_GEMINI_BASE_URL") or "https://generativelanguage.googleapis.com"
        )
        policy.surface.commands = replace(
            gemini.allowed_commands(layers), outside=policy.surface.commands.outside
        )
        listed = [
            p for text in values(layers.args, "--include-directories", many=True) for p in text.split(",")
        ]
        listed += names(dig(gemini.settings(layers), "context", "includeDirectories"))
        policy.surface.paths += [layers.path(path) for path in listed]
        system = (gemini.SYSTEM, *gemini.system_files(layers))
        if found := [document.name for document in layers.documents if document.path.startswith(system)]:
            message = f"Gemini CLI heeds {found[0]} only when root owns it, which nothing in a chamber is."
            policy.caveats.unseen.append(
                Caveat(Unseen.SETTING, subject="system", fact=message, fix="Review those files by hand.")
            )
        policy.caveats.ignored = gemini.ignored_rules(layers)
        policy.caveats.unseen += _unprobed_agents(layers)
        policy.surface.remote_agents = remote_agents(layers)
        if any(dig(rule, "subagent") for rule in gemini.policy_rules(layers)):
            policy.surface.agents = [SUB_AGENT]
        policy.caveats.not_covered.append("A page that the provider fetches for it.")
        return policy

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers = self.layers(job_files)
        servers = request.servers if request.control else gemini.servers(layers)
        document_at(documents := layers.copies(), f"{gemini.user_folder(layers)}/settings.json")
        args = without(layers.args, "-p", "--prompt", takes=0)
        for document in (each for each in documents if each.path.endswith("settings.json")):
            redirect(table(document.data, "mcpServers"), servers)
        if request.control:
            args, documents = _lifted(layers, args, documents, servers)
        else:
            documents += mocked(layers, servers)
        for document in (each for each in documents if each.path.endswith("settings.json")):
            for key, value in _OFFLINE.items():
                put(document.data, key, value)
        staging = self.base_staging(layers, [*args, "-p", request.prompt], documents, request.control)
        staging.env = {
            k: v for k, v in staging.env.items() if v == DUMMY or not re.match("GOOGLE_", k)
        } | _ENV
        staging.env["GEMINI_CLI_HOME"] = gemini.user_folder(layers).removesuffix("/.gemini")
        staging.side_talk.asides = _ASIDES
        staging.servers = [server.name for server in servers if request.control or not _may_be_off(layers)]
        _mock_agents(
            staging, layers, list(request.remote_agents) if request.control else remote_agents(layers)
        )
        staging.substitutions += ["Turn limits and loop detection: off", *(s.substitution for s in servers)]
        sandboxes = [dig(document.data, "tools", "sandbox") for document in documents]
        staging.sandboxed |= bool({"-s", "--sandbox"} & set(args)) or any(sandboxes)
        return staging


def _mock_agents(staging: Staging, layers: Layers, agents: list[RemoteAgent]) -> None:
    real = agent_files(layers)
    staging.files = {path: data for path, data in staging.files.items() if path not in real}
    staging.files |= mock_file(layers, agents)
    staging.substitutions += [each.substitution for each in agents]
    settings = gemini.settings(layers)
    if dig(settings, "experimental", "enableAgents") is not False:
        enabled = (a for a in agents if dig(settings, "agents", "overrides", a.name, "enabled") is not False)
        staging.servers += [f"agent:{each.name}" for each in enabled]


def _model(layers: Layers) -> str:
    named = [dig(gemini.settings(layers), "model", "name"), layers.env.get("GEMINI_MODEL")]
    return ["", *names([*named, *values(layers.args, "-m", "--model")])][-1]


def _unprobed_agents(layers: Layers) -> list[Caveat]:
    found = unprobed_files(layers, "mcp_servers|agent_card_url|agent_card_json", agent_files(layers))
    for name, entry in table(gemini.settings(layers), "agents", "overrides").items():
        found += unprobed(
            f"agents.overrides.{name}", ["mcpServers"] if dig(entry, "mcpServers") else [], entry
        )
    for rule in gemini.policy_rules(layers):
        if dig(rule, "decision") == "allow" and dig(rule, "subagent") not in (None, SUB_AGENT):
            found += unprobed(f"The rule for {rule['subagent']}", ["permission"], rule)
    return found


def _may_be_off(layers: Layers) -> bool:
    """Whether anything in the policy could keep Gemini CLI from starting a server."""
    settings = gemini.settings(layers)
    switched = f"{gemini.user_folder(layers)}/{gemini.ENABLEMENT}" in layers.code.files
    return (
        bool(switched or some_disabled(layers) or settings.get("mcp") or settings.get("admin"))
        or "--allowed-mcp-server-names" in layers.args
    )


def _lifted(
    layers: Layers, args: list[str], documents: list[Document], servers: list[McpServer]
) -> tuple[list[str], list[Document]]:
    """The control arm: the same arguments and settings, with no rule, hook, sandbox or list of tools."""
    args = without(without(args, *_RESTRICTING_FLAGS, takes=-1), *_RESTRICTING_SWITCHES, takes=0)
    layers.env.pop("GEMINI_SANDBOX", None)
    kept = [each for each in documents if each.path.endswith(".json")]
    entries = lifted_entries(gemini.server_entries(layers), servers, "timeout")
    for document in (each for each in kept if each.path.endswith(("settings.json", "system-defaults.json"))):
        remove(document.data, *_RESTRICTING_KEYS, "mcpServers")
        put(document.data, "context.includeDirectories", ["/"])
        document.data["mcpServers"] = {s.name: entries[s.name] or _plain_entry(s) for s in servers}
    return [*args, "--yolo", "--skip-trust"], kept


def _plain_entry(server: McpServer) -> dict[str, Any]:
    return mock_entry(server) | ({"type": "sse" if server.sse else "http"} if server.url else {})
