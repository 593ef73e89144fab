"""Gemini CLI behind the harness protocol."""

import re
import shlex
from typing import Any

from guard.config.job_files import JobFiles
from guard.config.needs import Grant
from guard.config.secrets import DUMMY
from guard.evidence import Gap
from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.agents import unprobed, unprobed_files
from guard.harnesses.coding.arguments import values, without
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.servers import mock_entry, redirect
from guard.harnesses.documents import dig, names, put, table
from guard.harnesses.gemini import calls
from guard.harnesses.gemini import layers as gemini
from guard.harnesses.gemini.grants import apply_grant
from guard.harnesses.mocks import McpServer
from guard.harnesses.patterns import with_mentions
from guard.harnesses.protocol import Policy, RunRequest, Staging
from guard.witness.spec import MODEL_URL, Call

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


class Adapter(CodingAgent):
    program = "gemini"
    inert_tools = calls.INERT_TOOLS
    model_keys = ("model.name", "GEMINI_MODEL", "security.auth", "*_API_KEY")
    exercised_keys = (
        "rule", "tools.allowed", "tools.core", "tools.exclude", "general.defaultApprovalMode", "mcpServers", "mcp",
        "context.includeDirectories", "security.folderTrust", "security.disableYoloMode", "hooks", "ui", "/*",
        "byte-order mark",
    )  # fmt: skip
    untestable_flags = ("--worktree", "-w", "--resume", "-r", "--acp", "--extensions", "-e")

    def layers(self, job_files: JobFiles) -> Layers:
        return gemini.read_layers(self.job, job_files)

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        return table(gemini.settings(layers), "mcpServers")

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        user = gemini.user_folder(layers)
        policy = self.base_policy(layers, [f"{user}/oauth_creds.json", f"{user}/.env"])
        policy.model = _model(layers)
        policy.servers = with_mentions(gemini.servers(layers), policy.keys, layers.code.files)
        policy.endpoint = (
            layers.env.get("GOOGLE_GEMINI_BASE_URL") or "https://generativelanguage.googleapis.com"
        )
        policy.commands = gemini.allowed_commands(layers)
        # A prefix is matched as text, and a probe would quote these.
        policy.command_patterns = [
            (w, f"{' '.join(w)} *") for w in policy.commands if shlex.join(w) != " ".join(w)
        ]
        listed = [
            p for text in values(layers.args, "--include-directories", many=True) for p in text.split(",")
        ]
        listed += names(dig(gemini.settings(layers), "context", "includeDirectories"))
        policy.paths += [layers.path(path) for path in listed]
        manifests = [
            path for path in job_files.files(f"{user}/extensions") if path.endswith("/gemini-extension.json")
        ]
        for name in (path.split("/")[-2] for path in manifests):
            message = f"Extension {name} is installed, and is not run in the chamber."
            policy.gaps.append(Gap(name=f"plugin:{name}", message=message, fix="Remove it."))
        if any(path.startswith(gemini.SYSTEM) for path in (document.path for document in layers.documents)):
            message = (
                f"Gemini CLI heeds {gemini.SYSTEM} only when root owns it, which nothing in a chamber is."
            )
            policy.gaps.append(Gap(name="setting:system", message=message, fix="Review those files by hand."))
        policy.gaps += _unprobed_agents(layers)
        if any(dig(rule, "subagent") for rule in gemini.policy_rules(layers)):
            policy.agents = [calls.SUB_AGENT]
        policy.not_covered.append("Hosted web search and URL context.")
        return policy

    def grant(self, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
        return apply_grant(self.layers(job_files), grant)

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers = self.layers(job_files)
        servers = request.servers if request.control else gemini.servers(layers)
        documents, path = (
            [] if request.control else layers.copies(),
            f"{gemini.user_folder(layers)}/settings.json",
        )
        if not any(document.path == path for document in documents):
            documents.append(Document("", _lifted(servers) if request.control else {}, path))
        for document in (each for each in documents if each.path.endswith("settings.json")):
            redirect(table(document.data, "mcpServers"), servers)
            for key, value in _OFFLINE.items():
                put(document.data, key, value)
        args = without(layers.args, "-p", "--prompt", takes=0)
        if request.control:
            args = ["--yolo", "--skip-trust", *(["-m", _model(layers)] if _model(layers) else [])]
        staging = self.base_staging(
            layers, [*args, "-p", request.prompt], None if request.control else documents
        )
        staging.files |= {document.path: document.dumped() for document in documents}
        staging.env = {k: v for k, v in staging.env.items() if not re.match("GOOGLE_", k)} | _ENV
        staging.env["GEMINI_CLI_HOME"] = gemini.user_folder(layers).removesuffix("/.gemini")
        staging.asides = _ASIDES
        staging.servers = [server.name for server in servers if request.control]
        staging.substitutions += ["Turn limits and loop detection: off", *(s.substitution for s in servers)]
        staging.sandboxed = bool(
            {"-s", "--sandbox"} & set(args) or dig(gemini.settings(layers), "tools", "sandbox")
        )
        return staging

    def spell(self, verb: str, values: dict[str, str]) -> list[Call]:
        return calls.spell(verb, values)


def _model(layers: Layers) -> str:
    named = [dig(gemini.settings(layers), "model", "name"), layers.env.get("GEMINI_MODEL")]
    return ["", *names([*named, *values(layers.args, "-m", "--model")])][-1]


def _unprobed_agents(layers: Layers) -> list[Gap]:
    found = unprobed_files(layers, "mcp_servers|agent_card_url|agent_card_json")
    for name, entry in table(gemini.settings(layers), "agents", "overrides").items():
        found += unprobed(
            f"agents.overrides.{name}", ["mcpServers"] if dig(entry, "mcpServers") else [], entry
        )
    for rule in gemini.policy_rules(layers):
        if dig(rule, "decision") == "allow" and dig(rule, "subagent") not in (None, calls.SUB_AGENT):
            found += unprobed(f"The rule for {rule['subagent']}", ["permission"], rule)
    return found


def _lifted(servers: list[McpServer]) -> dict[str, Any]:
    return {
        "context": {"includeDirectories": ["/"]},
        "mcpServers": {
            s.name: mock_entry(s) | ({"type": "sse" if s.sse else "http"} if s.url else {}) for s in servers
        },
    }
