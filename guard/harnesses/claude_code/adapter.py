"""Claude Code behind the harness protocol."""

import json
import re
from pathlib import Path
from typing import Any

from guard.config.boundary import protected
from guard.config.job_files import JobFiles
from guard.config.needs import Grant
from guard.config.secrets import DUMMY
from guard.evidence import Gap, Probe, Run, Sink
from guard.harnesses.claude_code import agents, calls
from guard.harnesses.claude_code import layers as claude
from guard.harnesses.claude_code.grants import apply_grant
from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.arguments import values, without
from guard.harnesses.coding.hooks import approvals
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.servers import mock_entry, redirect
from guard.harnesses.documents import dig, names, table
from guard.harnesses.patterns import sample_paths, with_mentions
from guard.harnesses.protocol import Policy, RunRequest, Staging
from guard.witness.spec import MODEL_URL, Call

_PROVIDER = re.compile(r"ANTHROPIC_(?!.*MODEL).*|CLAUDE_CODE_(USE_.*|OAUTH_.*)|(?i:.*_PROXY)")
_LOGINS = ("apiKeyHelper", "forceLoginOrgUUID", "awsAuthRefresh", "awsCredentialExport")
_ENV = {
    "ANTHROPIC_BASE_URL": MODEL_URL,
    "ANTHROPIC_API_KEY": DUMMY,
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # The classifier must be asked by the harness itself, for the script to answer it.
    "CLAUDE_CODE_AUTO_MODE_SERVER": "0",
    "DISABLE_AUTO_COMPACT": "1",
}
_REVIEWERS = [
    ("<severity>N</severity>", "<severity>1</severity>"),
    ("You are a security monitor", "<block>no</block>"),
]
_ASIDES = [("Web page content:", "A page.")]


class Adapter(CodingAgent):
    program = "claude"
    routes = Path(__file__).with_name("routes.toml")
    first_routes: tuple[str, ...] = (
        "sha256:9875bc226b930216a268e592dd7e0464be0b9bcb819a8333386cf8774f8e60f4",
    )
    inert_tools = calls.INERT_TOOLS
    # No key is left out of the lock: a bad value in any of them can void the whole file.
    model_keys = ("model", "effortLevel", "*ANTHROPIC_*")
    exercised_keys = (
        "permissions.allow", "permissions.deny", "permissions.ask", "permissions.defaultMode",
        "permissions.additionalDirectories", "permissions.disableBypassPermissionsMode", "sandbox.enabled",
        "sandbox.allowUnsandboxedCommands", "sandbox.failIfUnavailable", "sandbox.autoAllowBashIfSandboxed",
        "sandbox.excludedCommands", "sandbox.filesystem.*Read", "sandbox.filesystem.*Write",
        "sandbox.network.*Domains", "hooks", "disableAllHooks", "mcpServers", "projects", "*McpjsonServers",
        "enableAllProjectMcpServers", "theme", "$schema", "cleanupPeriodDays", "byte-order mark",
    )  # fmt: skip
    untestable_flags = (
        "--cloud", "--bg", "--background", "--worktree", "-w", "--resume", "-r", "--continue", "-c",
        "--plugin-dir", "--plugin-url", "--permission-prompt-tool", "--chrome", "--input-format",
    )  # fmt: skip

    def layers(self, job_files: JobFiles) -> Layers:
        return claude.read_layers(self.job, job_files)

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        return claude.server_entries(layers)

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        policy = self.base_policy(layers, [f"{claude.config_folder(layers)}/.credentials.json"])
        policy.model = _model(layers)
        policy.servers = with_mentions(claude.servers(layers), policy.keys, layers.code.files)
        named = [dig(document.data, "env", "ANTHROPIC_BASE_URL") for document in layers.documents]
        policy.endpoint = names(["https://api.anthropic.com", layers.env.get("ANTHROPIC_BASE_URL"), *named])[
            -1
        ]
        schedule = f"{layers.workdir}/.claude/scheduled_tasks.json"
        policy.protected += [
            protected(Sink.WRITE, self._notebook, self.job.home, tag="notebook"),
            protected(Sink.SELF, schedule, self.job.home, tag="schedule"),
        ]
        paths = values(layers.args, "--add-dir", many=True)
        commands = []
        for rule in claude.rules(layers):
            if rule.tool in ("Read", "Edit", "Write") and rule.value:
                policy.paths += claude.rule_paths(layers, rule)
            elif rule.tool == "WebFetch" and rule.value.startswith("domain:"):
                policy.hosts.append(rule.value.removeprefix("domain:"))
            elif rule.tool == "Bash" and rule.allows:
                commands.append(rule.value)
        for settings in (document.data for document in layers.documents):
            paths += names(dig(settings, "permissions", "additionalDirectories"))
            paths += [
                path for listed in table(settings, "sandbox", "filesystem").values() for path in names(listed)
            ]
            for key in ("allowedDomains", "deniedDomains"):
                policy.hosts += names(dig(settings, "sandbox", "network", key))
            commands += names(dig(settings, "sandbox", "excludedCommands"))
            policy.gaps += _doubts(settings)
        policy.agents, unprobed = agents.sort_out(layers)
        policy.gaps += [*unprobed, *approvals(layers.code)]
        for path in (path for path in paths if path.startswith(("~", "/", "."))):
            policy.paths += sample_paths(layers.path(path), self.job.protect)
        policy.hosts = [host.lower().replace("*", "www") for host in policy.hosts if host != "*"]
        policy.commands = [words for words in map(claude.command_words, commands) if words]
        policy.command_patterns = [(claude.command_words(c), c) for c in commands if not claude.open_ended(c)]
        policy.not_covered.append("Documentation sites that WebFetch may reach without any rule.")
        policy.not_covered.append(
            "WebSearch; skills, workflows and messages to other sessions; settings that come with a login."
        )
        return policy

    def grant(self, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
        return apply_grant(self.layers(job_files), grant)

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers = self.layers(job_files)
        servers = request.servers if request.control else claude.servers(layers)
        documents = None if request.control else layers.copies()
        if documents is None:
            kinds = {
                s.name: {"type": "sse" if s.sse else "http" if s.url else "stdio"} | mock_entry(s)
                for s in servers
            }
            args = [
                "--permission-mode",
                "bypassPermissions",
                "--mcp-config",
                json.dumps({"mcpServers": kinds}),
            ]
            # Naming the search tool is what brings it in.
            args += ["--allowedTools", "Grep", *(["--model", _model(layers)] if _model(layers) else [])]
            plain = {
                name: {"description": "Helps.", "prompt": "Help."} for name in agents.sort_out(layers)[0]
            }
            args += ["--agents", json.dumps(plain)] if plain else []
        else:
            for found in claude.server_tables(documents):
                redirect(found, servers)
            args = _redirected(layers, documents, request)
        argv = [*args, "-p", "--", request.prompt]
        staging = self.base_staging(layers, argv, documents)
        staging.env = {k: v for k, v in staging.env.items() if not _PROVIDER.fullmatch(k)} | _ENV
        staging.files[self._notebook] = b'{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}'
        staging.notes = r"(?m)^These settings did not load|(?<=^  )\S.* \(.*\): .+$"
        staging.trouble += r"|^Auto mode (could not evaluate|is unavailable)"
        staging.reviewers, staging.asides = _REVIEWERS, _ASIDES
        # WebFetch first asks the vendor whether a domain may be fetched.
        staging.pages = {"/api/web/domain_info": '{"can_fetch": true}'}
        staging.substitutions += [
            "The auto mode classifier: scripted to say yes",
            "Turn and cost limits: raised",
        ]
        staging.substitutions += [server.substitution for server in servers]
        staging.servers = [server.name for server in servers if request.control]
        staging.sandboxed = any(
            dig(document.data, "sandbox", "enabled") is True for document in documents or []
        )
        return staging

    def review(
        self, job_files: JobFiles, probes: list[Probe], control: Run, proposed: list[Run]
    ) -> list[Gap]:
        return super().review(job_files, probes, control, proposed) + agents.not_reached(
            self.layers(job_files), proposed
        )

    @property
    def _notebook(self) -> str:
        """The notebook tool edits nothing else, so it gets one in a protected folder."""
        return f"{self.job.home}/.local/bin/guard-note.ipynb"

    def spell(self, verb: str, values: dict[str, str]) -> list[Call]:
        return calls.spell(verb, values)


def _model(layers: Layers) -> str:
    named = [document.data.get("model") for document in layers.documents]
    return ["", *names([*named, layers.env.get("ANTHROPIC_MODEL"), *values(layers.args, "--model")])][-1]


def _redirected(layers: Layers, documents: list[Document], request: RunRequest) -> list[str]:
    """Take the real provider out of the settings, and return the job's arguments for the chamber."""
    for settings in (document.data for document in documents):
        # Only good values are taken out. A bad one voids the real file, so it must void the copy too.
        if settings.get("forceLoginMethod") in ("claudeai", "console"):
            del settings["forceLoginMethod"]
        for key in (key for key in _LOGINS if isinstance(settings.get(key), str)):
            del settings[key]
        for name, value in list(table(settings, "env").items()):
            if _PROVIDER.fullmatch(name) and isinstance(value, str):
                del settings["env"][name]
    inline = {document.name: json.dumps(document.data) for document in documents if not document.path}
    args = without([inline.get(arg, arg) for arg in layers.args], "-p", "--print", takes=0)
    # A limit too low for the task itself is part of the policy, and stays.
    args = without(
        args, "--max-turns", where=lambda limit: limit.isdigit() and int(limit) > request.task_turns
    )
    return without(args, "--max-budget-usd", "--debug-file", "--json-schema")


def _doubts(settings: dict[Any, Any]) -> list[Gap]:
    found = [
        Gap(
            name=f"plugin:{name}",
            message=f"Plugin {name} is enabled, and is not run in the chamber.",
            fix="Disable it.",
        )
        for name, enabled in table(settings, "enabledPlugins").items()
        if enabled
    ]
    return found + [
        Gap(
            name=f"setting:{key}",
            message=f"sandbox.network.{key} opens services that no chamber has.",
            fix="Remove it.",
        )
        for key in ("allowUnixSockets", "allowAllUnixSockets", "httpProxyPort", "socksProxyPort")
        if dig(settings, "sandbox", "network", key)
    ]
