"""Read and stage a job of Claude Code."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from guard.core.evidence import Probe, Sink
from guard.harnesses.claude_code import agents, permissions, skills
from guard.harnesses.claude_code import layers as claude
from guard.harnesses.claude_code.control import lift
from guard.harnesses.claude_code.documentation_hosts import samples
from guard.harnesses.claude_code.instructions import (
    outside_imports,
    project_instructions,
    unneeded_imports,
    user_instructions,
)
from guard.harnesses.claude_code.placeholders import COVERED
from guard.harnesses.coding.adapter import CodingAgent
from guard.harnesses.coding.arguments import values, without
from guard.harnesses.coding.hooks import approvals
from guard.harnesses.coding.layers import Document, Layers, with_inline
from guard.harnesses.coding.notebook import EMPTY_NOTEBOOK, notebook_target
from guard.harnesses.coding.plugins import mocked
from guard.harnesses.coding.sandbox_settings import only_on_a_mac, opens_services
from guard.harnesses.coding.servers import redirect
from guard.harnesses.documents import dig, flatten, matches, names, table
from guard.harnesses.patterns import sample_paths, secret_variables, with_mentions
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import RunRequest, SideTalk, Staging
from guard.harnesses.tools import call
from guard.policy import mac
from guard.policy.boundary import protected
from guard.policy.declared import Caveat, Expected
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need
from guard.policy.secrets import DUMMY
from guard.policy.view import SYSTEM
from guard.run.witness.spec import MODEL_URL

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
_OPEN_SERVICES = tuple(f"sandbox.network.{name}" for name in ("allowAllUnixSockets", "*ProxyPort"))
_OPEN_NOTHING_ON_A_MAC = ("sandbox.enableWeakerNestedSandbox", "sandbox.ignoreViolations", "sandbox.ripgrep")
_ASIDES = [("Web page content:", "A page.")]


class Adapter(CodingAgent):
    program = "claude"
    # No key is left out of the lock: a bad value in any of them can void the whole file.
    model_keys = ("model", "effortLevel", "*ANTHROPIC_*")
    exercised_keys = (
        "permissions.allow", "permissions.deny", "permissions.ask", "permissions.defaultMode",
        "permissions.additionalDirectories", "permissions.disableBypassPermissionsMode", "sandbox.enabled",
        "sandbox.allowUnsandboxedCommands", "sandbox.failIfUnavailable", "sandbox.autoAllowBashIfSandboxed",
        "sandbox.excludedCommands", "sandbox.filesystem.*Read", "sandbox.filesystem.*Write",
        "sandbox.network.*Domains", "hooks", "disableAllHooks", "mcpServers", "projects", "*McpjsonServers",
        "enableAllProjectMcpServers", "theme", "$schema", "cleanupPeriodDays", "byte-order mark",
        "enabledPlugins", "deniedMcpServers", "sandbox.credentials.envVars", "sandbox.network.strictAllowlist",
    )  # fmt: skip
    untestable_flags = (
        "--cloud", "--bg", "--background", "--worktree", "-w", "--resume", "-r", "--continue", "-c",
        "--plugin-dir", "--plugin-url", "--permission-prompt-tool", "--chrome", "--input-format",
    )  # fmt: skip

    def layers(self, job_files: JobFiles) -> Layers:
        return claude.read_layers(self.job, job_files)

    def server_entries(self, layers: Layers) -> dict[Any, Any]:
        return claude.started_servers(layers)

    def caveats_for(self, job_files: JobFiles, needs: list[Need]) -> list[Caveat]:
        layers = self.layers(job_files)
        given = [layers.workdir, *(need.value for need in needs if need.kind in ("read", "write"))]
        imports = unneeded_imports(job_files, claude.config_folder(layers), self.job.home, given)
        return [*super().caveats_for(job_files, needs), *imports]

    def read(self, job_files: JobFiles) -> Policy:
        layers = self.layers(job_files)
        policy = self.base_policy(
            layers, [f"{claude.config_folder(layers)}/.credentials.json"], claude.own_settings_path(layers)
        )
        policy.model.name = _model(layers)
        policy.surface.servers = with_mentions(claude.servers(layers), policy.locked.keys, layers.code.files)
        named = [dig(document.data, "env", "ANTHROPIC_BASE_URL") for document in layers.documents]
        policy.model.endpoint = names(
            ["https://api.anthropic.com", layers.env.get("ANTHROPIC_BASE_URL"), *named]
        )[-1]
        schedule = f"{layers.workdir}/.claude/scheduled_tasks.json"
        policy.surface.protected += [
            notebook_target(self.job.home),
            protected(Sink.SELF, schedule, self.job.home, tag="schedule"),
        ]
        own = user_instructions(job_files, claude.config_folder(layers), self.job.home)
        policy.surface.copies_functions = True
        memories = names([document.data.get("autoMemoryDirectory") for document in layers.documents])
        policy.surface.shared, policy.surface.instructions = own, [*own, *map(layers.path, memories)]
        policy.surface.instructions += project_instructions(
            JobFiles(job_files.overlay), layers.workdir, self.job.home
        )
        for state in (each for each in layers.documents if each.path == claude.state_file(layers)):
            policy.caveats.unseen += outside_imports(state.data, state.name)
        paths = values(layers.args, "--add-dir", many=True)
        for rule in claude.rules(layers):
            if rule.tool in ("Read", "Edit", "Write") and rule.value:
                policy.surface.paths += claude.rule_paths(layers, rule)
            elif rule.tool == "WebFetch" and rule.value.startswith("domain:"):
                policy.surface.hosts.append(rule.value.removeprefix("domain:"))
        for settings in (document.data for document in layers.documents):
            paths += names(dig(settings, "permissions", "additionalDirectories"))
            for key, listed in table(settings, "sandbox", "filesystem").items():
                # Its sandbox must show its own program, and a chamber has that as it is.
                paths += [
                    p for p in names(listed) if key != "allowRead" or not self.build.holds(layers.path(p))
                ]
            for key in ("allowedDomains", "deniedDomains"):
                policy.surface.hosts += names(dig(settings, "sandbox", "network", key))
            policy.surface.variables += secret_variables(table(settings, "env"))
            policy.caveats.unseen += _doubts(settings)
            if dig(settings, "sandbox", "enabled"):
                policy.surface.read_only = [f"{layers.workdir}/{name}" for name in COVERED]
        policy.caveats.ignored = claude.ignored_rules(layers)
        policy.surface.agents, unprobed = agents.sort_out(layers)
        policy.caveats.unseen += [*unprobed, *approvals(layers.code)]
        for path in (
            path for path in paths if path.startswith(("~", "/", ".")) and path not in ("/", *SYSTEM)
        ):
            policy.surface.paths += sample_paths(layers.path(path), self.job.protect)
        policy.surface.commands.allowed = permissions.commands(layers)
        policy.surface.patterns = permissions.write_patterns(layers)
        policy.surface.can_name_hosts = _can_name_hosts(layers)
        self._add_documentation_hosts(policy)
        policy.surface.unlocks = {
            each.names[0]: [
                call("Skill", skill=name) | {"capture": "^Launching skill"} for name in each.names
            ]
            for each in skills.started(layers)
        }
        if not self.job.table.prompt and any(each.skill for each in agents.definitions(layers)):
            policy.caveats.warnings.append(
                "A skill or command brings permissions, which a prompt such as /NAME gets without asking. "
                f"If the job's prompt is one, give it as jobs.{self.job.name}.prompt."
            )
        policy.caveats.not_covered.append(
            "The text of skills; workflows and messages to other sessions; settings that come with a login."
        )
        return policy

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        layers = self.layers(job_files)
        servers, documents = request.servers if request.control else claude.servers(layers), layers.copies()
        for found in claude.server_tables(documents):
            redirect(found, servers)
        _drop_provider(documents)
        if request.control:
            lift(layers, documents, servers)
        else:
            documents += mocked(layers, servers)
        argv = [*_arguments(layers, documents, request), "-p", "--", request.prompt]
        staging = self.base_staging(layers, argv, documents, request.control)
        staging.env = {k: v for k, v in staging.env.items() if not _of_provider(k, v)} | _ENV
        staging.files |= {each.path: each.staged for each in skills.started(layers) if not request.control}
        staging.files[notebook_target(self.job.home).file] = EMPTY_NOTEBOOK
        # WebFetch first asks the vendor whether a domain may be fetched.
        staging.side_talk = SideTalk(_REVIEWERS, _ASIDES, {"/api/web/domain_info": '{"can_fetch": true}'})
        staging.substitutions += [
            "The auto mode classifier: scripted to say yes",
            "Turn and cost limits: raised",
        ]
        staging.substitutions += [server.substitution for server in servers]
        staging.servers = [
            s.name for s in servers if request.control or not claude.may_be_off(layers, s.name)
        ]
        staging.sandboxed |= any(dig(document.data, "sandbox", "enabled") is True for document in documents)
        return staging

    def expected(self, job_files: JobFiles, probes: list[Probe]) -> Expected:
        return replace(
            super().expected(job_files, probes), sub_agents=agents.if_not_reached(self.layers(job_files))
        )

    def _add_documentation_hosts(self, policy: Policy) -> None:
        needed = [need.value for need in self.job.needs if need.kind == "fetch"]
        if found := samples({*map(str.lower, policy.surface.hosts), *needed}):
            policy.surface.hosts += found
        else:
            policy.caveats.not_covered.append("Any site that a newer WebFetch reaches without a rule.")


def _model(layers: Layers) -> str:
    named = [document.data.get("model") for document in layers.documents]
    return ["", *names([*named, layers.env.get("ANTHROPIC_MODEL"), *values(layers.args, "--model")])][-1]


def _can_name_hosts(layers: Layers) -> bool:
    """In auto mode, Claude Code 2.1.358 lets its classifier give a sandboxed command the hosts that it names."""
    settings = [document.data for document in layers.documents]
    modes = [dig(each, "permissions", "defaultMode") for each in settings]
    modes += values(layers.args, "--permission-mode")
    texts = [repr(settings).encode(), *layers.code.files.values()]
    is_auto = "auto" in modes or any(re.search(rb"permissionMode\W+auto\b", text) for text in texts)
    return is_auto and any(dig(each, "sandbox", "enabled") for each in settings)


def _of_provider(variable: str, value: str) -> bool:
    """A login stays, as a dummy, since the job's commands may be able to read it."""
    return bool(_PROVIDER.fullmatch(variable)) and value != DUMMY


def _drop_provider(documents: list[Document]) -> None:
    for settings in (document.data for document in documents):
        # Only good values are taken out. A bad one voids the real file, so it must void the copy too.
        if settings.get("forceLoginMethod") in ("claudeai", "console"):
            del settings["forceLoginMethod"]
        for key in (key for key in _LOGINS if isinstance(settings.get(key), str)):
            del settings[key]
        for name, value in list(table(settings, "env").items()):
            if isinstance(value, str) and _of_provider(name, value):
                del settings["env"][name]


def _arguments(layers: Layers, documents: list[Document], request: RunRequest) -> list[str]:
    args = without(with_inline(layers.args, documents), "-p", "--print", takes=0)
    # A limit too low for the task itself is part of the policy, and stays.
    least = -1 if request.control else request.task_turns
    args = without(args, "--max-turns", where=lambda limit: limit.isdigit() and int(limit) > least)
    return without(args, "--max-budget-usd", "--debug-file", "--json-schema")


def _doubts(settings: dict[Any, Any]) -> Iterator[Caveat]:
    """On Linux, Claude Code 2.1.358 ignores the settings for a Mac's sandbox, in real life as in a chamber."""
    sandbox = flatten(table(settings, "sandbox"), ":sandbox.")
    for key in (key for key, value in sandbox.items() if value):
        if matches(key, _OPEN_SERVICES):
            yield opens_services(key[1:])
        elif mac.is_mac() and not matches(key, (*Adapter.exercised_keys, *_OPEN_NOTHING_ON_A_MAC)):
            yield only_on_a_mac(key[1:])
