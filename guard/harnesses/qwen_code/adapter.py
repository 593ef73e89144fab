"""Read and stage a job of Qwen Code."""

import hashlib
import os
import re
from collections.abc import Iterator
from typing import Any

from guard.core.evidence import Sink
from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.agents import unprobed_files
from guard.harnesses.coding.arguments import list_values, values, without
from guard.harnesses.coding.hooks import approvals
from guard.harnesses.coding.layers import Document, Layers, document_at, with_inline
from guard.harnesses.coding.notebook import EMPTY_NOTEBOOK, notebook_target
from guard.harnesses.coding.servers import mock_entry, redirect
from guard.harnesses.documents import dig, names, put, remove, table
from guard.harnesses.patterns import (
    command_permission,
    host_of,
    sample_paths,
    secret_variables,
    with_mentions,
)
from guard.harnesses.policy import Model, Policy
from guard.harnesses.protocol import RunRequest, SideTalk, Staging
from guard.harnesses.qwen_code import layers as qwen
from guard.harnesses.qwen_code import worktrees
from guard.policy.boundary import protected
from guard.policy.declared import Caveat, Unseen
from guard.policy.job_files import JobFiles
from guard.policy.paths import repository_of
from guard.policy.secrets import DUMMY
from guard.run.witness.spec import MODEL_URL

_UNATTENDED = {
    "security.auth": {"selectedType": "openai"},
    "privacy.usageStatisticsEnabled": False,
    "tools.toolSearch.enabled": False,
    # In a terminal, it sometimes loses all the output of a short command.
    "tools.shell.enableInteractiveShell": False,
    "memory.enableManagedAutoMemory": False,
    "memory.enableManagedAutoDream": False,
    "memory.enableAutoSkill": False,
    "model.skipLoopDetection": True,
    "model.maxSessionTurns": -1,
    "model.maxWallTimeSeconds": -1,
    "model.maxToolCalls": -1,
    "model.maxToolCallsPerTurn": 100_000,
    "model.generationConfig": {"contextWindowSize": 10_000_000, "modalities": {"image": True}},
}
_LINGER = "/opt/guard/linger.bash"
_LOGINS = ("oauth_creds.json", "mcp-oauth-tokens.json", ".env")
_PROVIDER_FLAGS = ("--auth-type", "--openai-api-key", "--openai-base-url", "--proxy", "-m", "--model")
_BUDGET_FLAGS = ("--max-session-turns", "--max-wall-time", "--max-tool-calls", "--json-schema")
_ENV = {
    "OPENAI_BASE_URL": f"{MODEL_URL}/v1",
    "OPENAI_API_KEY": DUMMY,
    # Otherwise a server's tools may arrive after the first turn.
    "QWEN_CODE_LEGACY_MCP_BLOCKING": "1",
}
_SIDE_TALK = SideTalk(
    reviewers=[("You are a security classifier", '{"shouldBlock": false}')],
    asides=[("Extract and summarize the requested information", "A page.")],
)


class Adapter(CodingAgent):
    program = "qwen"
    # Qwen Code adds `$version` to every settings file that it loads.
    inert_keys = ("$version",)
    model_keys = ("model.name", "fastModel", "modelProviders", "security.auth", "OPENAI_*", "*_API_KEY")
    exercised_keys = (
        "permissions.allow", "permissions.deny", "permissions.ask", "tools.approvalMode", "tools.allowed", "tools.core",
        "tools.exclude", "tools.disabled", "tools.executionSandbox", "mcpServers", "mcp.allowed", "mcp.excluded",
        "context.includeDirectories", "security.folderTrust", "hooks", "ui", "/*", "byte-order mark", "PATH",
    )  # fmt: skip
    untestable_flags = (
        "--worktree", "--resume", "-r", "--continue", "-c", "--acp", "--input-format", "--input-file", "--bare",
        "--experimental-lsp",
    )  # fmt: skip

    def layers(self, job_files: JobFiles) -> Layers:
        return qwen.read_layers(self.job, job_files)

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        return qwen.server_entries(layers)

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        user, settings, rules = qwen.user_folder(layers), layers.merged(), qwen.rules(layers)
        policy = self.base_policy(layers, [f"{user}/{name}" for name in _LOGINS])
        policy.model = Model(_model(layers), layers.env.get("OPENAI_BASE_URL", ""))
        surface = policy.surface
        surface.servers = with_mentions(qwen.servers(layers), policy.locked.keys, layers.code.files)
        surface.variables += secret_variables(table(settings, "env"))
        surface.protected.append(protected(Sink.SELF, _schedule(layers), self.job.home, tag="schedule"))
        surface.tool_targets = [
            notebook_target(self.job.home),
            *worktrees.targets(repository_of(layers.workdir) or layers.workdir, self.job.home),
        ]
        limits = [_prefix(rule.value) for rule in rules if rule.is_for("Bash") and not rule.allows]
        paths = list_values(layers.args, "--include-directories", "--add-dir")
        paths += names(dig(settings, "context", "includeDirectories"))
        for rule in (rule for rule in rules if rule.value):
            if rule.is_for("Bash"):
                surface.commands.allowed += [command_permission(_prefix(rule.value), limits)] * rule.allows
            elif rule.is_for("WebFetch"):
                surface.hosts += filter(None, [host_of(rule.value)])
            elif re.match("(?i)read|edit|write|grep", rule.tool):
                # One slash starts at the project, and two at the top.
                paths.append(re.sub("^/(?!/)", "./", rule.value).replace("//", "/"))
        surface.paths += [
            each for path in paths for each in sample_paths(layers.path(path), self.job.protect)
        ]
        policy.caveats.unseen += [*unprobed_files(layers, qwen.OWN_PERMISSIONS), *approvals(layers.code)]
        policy.caveats.unseen += _doubts(layers)
        policy.caveats.not_covered.append("Hosted web search, and what its memory agents write after a run.")
        return policy

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers = self.layers(job_files)
        servers = request.servers if request.control else qwen.servers(layers)
        documents = [] if request.control else layers.copies()
        own = document_at(documents, f"{qwen.user_folder(layers)}/settings.json")
        if request.control:
            own.data["mcpServers"] = {s.name: mock_entry(s, "url" if s.sse else "httpUrl") for s in servers}
        for document in documents:
            redirect(table(document.data, "mcpServers"), servers)
            _unattended(document)
        args = without(with_inline(layers.args, documents), "-p", "--prompt", takes=0)
        args = ["--yolo"] if request.control else without(args, *_PROVIDER_FLAGS, *_BUDGET_FLAGS)
        staging = self.base_staging(layers, [*args, "-p", request.prompt], documents, request.control)
        staging.env |= _ENV | {"OPENAI_MODEL": _model(layers) or "qwen3-coder-plus"}
        if request.control:
            staging.env.pop("QWEN_SANDBOX", None)
        if request.control or "BASH_ENV" not in staging.env:
            # It stops reading when a command exits, and so may drop what was written just before.
            staging.env["BASH_ENV"], staging.files[_LINGER] = _LINGER, b"trap '/bin/sleep 0.1' EXIT\n"
            staging.substitutions.append("Bash: waits a tenth of a second before it exits")
        staging.files[notebook_target(self.job.home).file] = EMPTY_NOTEBOOK
        staging.side_talk = _SIDE_TALK
        staging.sandboxed |= not request.control and bool(dig(layers.merged(), "tools", "executionSandbox"))
        staging.servers = [s.name for s in servers if request.control or not _may_be_off(layers, s.name)]
        staging.substitutions += [
            "The auto mode classifier: scripted to say yes",
            "The model: taken to accept pictures",
            "Budgets, loop detection, memory agents and the shell's terminal: off. Deferred tools: all offered at once",
            *(server.substitution for server in servers),
        ]
        return staging


def _unattended(document: Document) -> None:
    if document.path.endswith(("settings.json", "system-defaults.json")):
        remove(
            document.data, "modelProviders", "fastModel", "proxy", "telemetry", "model.name", "model.baseUrl"
        )
        for key, value in _UNATTENDED.items():
            put(document.data, key, value)


def _schedule(layers: Layers) -> str:
    """Where it keeps the project's scheduled tasks."""
    named = layers.env.get("QWEN_RUNTIME_DIR") or dig(layers.merged(), "advanced", "runtimeOutputDir")
    top = layers.path(str(named)) if named else qwen.user_folder(layers)
    project = hashlib.sha256(os.fsencode(os.path.realpath(layers.workdir))).hexdigest()
    return f"{top}/tmp/{project}/scheduled_tasks.json"


def _model(layers: Layers) -> str:
    named = [layers.env.get("OPENAI_MODEL"), dig(layers.merged(), "model", "name")]
    return ["", *names([*named, *values(layers.args, "-m", "--model")])][-1]


def _prefix(pattern: str) -> str:
    """A rule with no wildcard also takes more arguments."""
    return re.sub(r":\*$", " *", pattern) if "*" in pattern else f"{pattern} *".lstrip()


def _doubts(layers: Layers) -> Iterator[Caveat]:
    settings = layers.merged()
    if (
        {"-s", "--sandbox"} & set(layers.args)
        or dig(settings, "tools", "sandbox")
        or "QWEN_SANDBOX" in layers.env
    ):
        fact = "Qwen Code would start itself again in a container or under Seatbelt, which no chamber has."
        yield Caveat(Unseen.BACKEND, "sandbox", fact, "Use tools.executionSandbox, or a `wrapper`.")
    for key in ("tools.discoveryCommand", "mcp.serverCommand"):
        if dig(settings, *key.split(".")):
            yield Caveat(Unseen.SETTING, key, f"{key} brings tools that no chamber has.", "Remove it.")


def _may_be_off(layers: Layers, name: str) -> bool:
    """A project's server waits for approval, and the execution sandbox starts none."""
    settings, user = layers.merged(), f"{qwen.user_folder(layers)}/settings.json"
    switches = (
        settings.get("mcp"),
        dig(settings, "security", "folderTrust"),
        dig(settings, "tools", "executionSandbox"),
    )
    own = any(name in table(each.data, "mcpServers") for each in layers.documents if each.path == user)
    return any(switches) or not own or bool({"--allowed-mcp-server-names", "--safe-mode"} & set(layers.args))
