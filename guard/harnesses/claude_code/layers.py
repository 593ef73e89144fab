"""Read Claude Code's layers: user, project, local, flags and managed."""

import glob
import os
import re
import shlex
from dataclasses import dataclass
from typing import Any

from guard.harnesses.claude_code import skills
from guard.harnesses.claude_code.agents import OWN_PERMISSIONS, definitions
from guard.harnesses.claude_code.instructions import OUTSIDE_IMPORTS
from guard.harnesses.claude_code.plugins import add_plugins, switched_off
from guard.harnesses.coding.agents import header, own_permissions
from guard.harnesses.coding.arguments import positions, values
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.plugins import plugin_servers
from guard.harnesses.coding.servers import described, server_credentials
from guard.harnesses.documents import dig, names, table, top_table
from guard.harnesses.mocks import McpServer
from guard.harnesses.patterns import sample_paths
from guard.policy import mac
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import within
from guard.policy.reading import parse_json

SKILL = "a skill"
"""The layer of a rule that holds only once its skill has started."""
MANAGED = "/etc/claude-code"
_MAC_MANAGED = "/Library/Application Support/ClaudeCode"
SERVER_LIMITS = ("allowedMcpServers", "deniedMcpServers", "allowManagedMcpServersOnly")
_USER_STATE = ("mcpServers", "bypassPermissionsModeAccepted", "env", "apiKeyHelper")
_PROJECT_STATE = (
    "hasTrustDialogAccepted", "allowedTools", "mcpServers", "enabledMcpjsonServers", "disabledMcpjsonServers",
    "disabledMcpServers", "enableAllProjectMcpServers", OUTSIDE_IMPORTS,
)  # fmt: skip
_CREDENTIALS = server_credentials("mcpServers", tables=("env",))


@dataclass(frozen=True)
class Rule:
    allows: bool
    tool: str
    value: str
    base: str
    """What a path that starts with one slash is relative to."""
    layer: str = ""


def config_folder(layers: Layers) -> str:
    return layers.path(layers.env.get("CLAUDE_CONFIG_DIR") or "~/.claude", layers.job.home)


def own_settings_path(layers: Layers) -> str:
    return f"{config_folder(layers)}/jobs-settings/{layers.job.plain_name}.json"


def state_file(layers: Layers) -> str:
    """A file under the name that early releases gave it still takes its place."""
    folder = config_folder(layers) if layers.env.get("CLAUDE_CONFIG_DIR") else layers.job.home
    return [*layers.present(f"{config_folder(layers)}/.config.json"), f"{folder}/.claude.json"][0]


def read_layers(job: Job, job_files: JobFiles) -> Layers:
    layers = Layers.of(job, job_files, _CREDENTIALS, _policy_variable)
    user, projects = config_folder(layers), layers.project_folders()
    rare = ("settings.local.json", "cowork_settings.json", "state/hybrid-settings.json")
    paths = [f"{user}/settings.json", *layers.present(*(f"{user}/{name}" for name in rare))]
    paths += [
        f"{folder}/.claude/{name}" for folder in projects for name in ("settings.json", "settings.local.json")
    ]
    for path in paths:
        _add_settings(layers, path)
    for flag in ("--settings", "--mcp-config"):
        for index in positions(layers.args, flag, many=flag == "--mcp-config"):
            if layers.args[index].lstrip().startswith("{"):
                place = f"{job.place}.args: {flag}"
                _add_settings(
                    layers, "", top_table(parse_json(layers.args[index], place), place), f"{flag} {index}"
                )
                layers.args[index] = f"{flag} {index}"[2:]
            else:
                _add_settings(layers, layers.path(layers.args[index]))
    for path in [f"{MANAGED}/managed-settings.json", *job_files.files(f"{MANAGED}/managed-settings.d")]:
        _add_settings(layers, path)
    higher = layers.present(*(f"{folder}/.mcp.json" for folder in layers.above() if folder not in projects))
    for path in [*higher, *(f"{folder}/.mcp.json" for folder in projects), f"{MANAGED}/managed-mcp.json"]:
        layers.add(path)
    _add_mac_layers(layers)
    _add_state(layers)
    for folder in dict.fromkeys([user, *(f"{project}/.claude" for project in projects)]):
        for name in ("hooks", "agents"):
            layers.add_folder(f"{folder}/{name}")
        layers.places += [f"{folder}/skills", f"{folder}/commands"]
        _add_skills(layers, folder)
    _add_further_folders(layers)
    layers.code.add_folder(job_files, f"{MANAGED}/.claude/agents", layers.scrubber)
    _add_skills(layers, f"{MANAGED}/.claude")
    agents = [entry for each in definitions(layers) for entry in each.agents.values()]
    for holder in [*(document.data for document in layers.documents), *agents]:
        layers.add_hooks(dig(holder, "hooks"), CLAUDE_PROJECT_DIR=layers.workdir)
    wrapping_variables(layers)
    add_plugins(layers, user)
    layers.args = layers.scrubber.data(layers.args)
    return layers


def wrapping_variables(layers: Layers) -> list[str]:
    """Those that name a program to run commands through, such as CLAUDE_CODE_SHELL_PREFIX. It is taken along."""
    tables = [layers.env, *(table(document.data, "env") for document in layers.documents)]
    own = ({k: v for k, v in each.items() if str(k).startswith("CLAUDE_") or k == "SHELL"} for each in tables)
    return [name for each in own for name in layers.add_wrappers(each)]


def rules(layers: Layers) -> list[Rule]:
    listed = []
    for document in layers.documents:
        base = rule_base(layers, document.path)
        for kind in ("allow", "deny", "ask"):
            listed += [
                (kind == "allow", text, base, document.name)
                for text in names(dig(document.data, "permissions", kind))
            ]
        for project in table(document.data, "projects").values():
            listed += [(True, text, layers.workdir, "") for text in names(dig(project, "allowedTools"))]
    for allows, flags in (
        (True, ("--allowedTools", "--allowed-tools")),
        (False, ("--disallowedTools", "--disallowed-tools")),
    ):
        words = " ".join(values(layers.args, *flags, many=True))
        listed += [(allows, text, layers.workdir, "") for text in re.findall(skills.RULE, words)]
    listed += [(True, text, layers.workdir, SKILL) for each in skills.started(layers) for text in each.rules]
    parsed = (
        (allows, re.fullmatch(r"([^(]+)(?:\((.*)\))?", text.strip(), re.S), base, layer)
        for allows, text, base, layer in listed
    )
    return [
        Rule(allows, found[1], found[2] or "", base, layer) for allows, found, base, layer in parsed if found
    ]


def rule_base(layers: Layers, path: str) -> str:
    """Where a rule's path with one slash starts, in the settings file at this path."""
    folder = os.path.dirname(path) or layers.workdir
    return (
        os.path.dirname(folder) if folder.endswith("/.claude") and folder != config_folder(layers) else folder
    )


def rule_paths(layers: Layers, rule: Rule) -> list[str]:
    """The part of a path pattern before its first wildcard, and for an allow rule some paths that it matches."""

    def absolute(text: str) -> str:
        return layers.path(
            text[1:] if text.startswith("//") else rule.base + text if text.startswith("/") else text
        )

    fixed = rule.value if "*" not in rule.value else rule.value.split("*")[0].rpartition("/")[0] or "."
    return [absolute(fixed), *(sample_paths(absolute(rule.value), layers.job.protect) if rule.allows else [])]


def command_words(pattern: str) -> list[str]:
    fixed = pattern.removesuffix(":*").split("*")[0]
    try:
        return shlex.split(fixed)
    except ValueError:
        return fixed.split()


def server_tables(documents: list[Document]) -> list[dict[Any, Any]]:
    holders = [each for d in documents for each in (d.data, *table(d.data, "projects").values())]
    return [found for holder in holders if (found := table(holder, "mcpServers"))]


def server_entries(layers: Layers) -> dict[Any, Any]:
    own = {name: entry for found in server_tables(layers.documents) for name, entry in found.items()}
    return plugin_servers(layers) | own


def started_servers(layers: Layers) -> dict[Any, Any]:
    """The entries, less those that any layer denies by name."""
    listed = (each.data.get("deniedMcpServers") for each in layers.documents)
    denied = [dig(entry, "serverName") for each in listed if isinstance(each, list) for entry in each]
    return {name: entry for name, entry in server_entries(layers).items() if name not in denied}


def servers(layers: Layers) -> list[McpServer]:
    named = [rule.tool.split("__", 2) for rule in rules(layers) if rule.tool.startswith("mcp__")]
    return [
        server
        for name, entry in server_entries(layers).items()
        for server in described(
            name, entry, [parts[2] for parts in named if parts[1:2] == [name] and parts[2:]]
        )
    ]


def may_be_off(layers: Layers, server: str) -> bool:
    """Whether anything in the policy could keep Claude Code from starting a server."""
    holders = [each for d in layers.documents for each in (d.data, *table(d.data, "projects").values())]
    listed = [
        names(dig(each, key)) for each in holders for key in ("disabledMcpServers", "disabledMcpjsonServers")
    ]
    managed = any(dig(each, key) is not None for each in holders for key in SERVER_LIMITS)
    flagged = {"--strict-mcp-config", "--bare", "--safe-mode", "--setting-sources"} & set(layers.args)
    exclusive = any(document.path.endswith("/managed-mcp.json") for document in layers.documents)
    # A plugin's server is listed as plugin:NAME:SERVER.
    named = server in (
        spelled for each in listed for name in each for spelled in (name, name.replace(":", "_"))
    )
    # Claude Code 2.1.358 starts no server from a settings file. The mock is there in case another version does.
    defining = [d.path for d in layers.documents if any(server in each for each in server_tables([d]))]
    unread = bool(defining) and all(re.search(r"settings(\.local)?\.json$", path) for path in defining)
    return managed or exclusive or bool(flagged) or named or unread or switched_off(layers, server)


def _policy_variable(name: str) -> bool:
    return bool(
        re.fullmatch(r"CLAUDE_.*|ANTHROPIC_.*(MODEL|URL)|ENABLE_.*|DISABLE_.*|MCP_.*|BASH_.*|PATH", name)
    )


def _add_settings(layers: Layers, path: str, data: dict[Any, Any] | None = None, name: str = "") -> None:
    if (data := layers.parse(path) if path else data) is None:
        return
    if path:
        layers.add(path, data)
    else:
        layers.documents.append(Document(name[2:], layers.scrubber.data(data)))


def _add_mac_layers(layers: Layers) -> None:
    """A chamber runs Linux, so a Mac's managed files are staged where Linux has them."""
    named = (f"{_MAC_MANAGED}/managed-{name}.json" for name in ("settings", "mcp"))
    for path in layers.present(*named, *layers.job_files.files(f"{_MAC_MANAGED}/managed-settings.d")):
        if document := layers.add(path):
            document.path = MANAGED + path.removeprefix(_MAC_MANAGED)
    layers.add_managed_preferences("com.anthropic.claudecode")


def ignored_rules(layers: Layers) -> dict[str, str]:
    """A project's own allow rules count only once the project is trusted."""
    projects = [each for document in layers.documents for each in table(document.data, "projects").values()]
    shared = {f"{folder}/.claude/settings.json" for folder in layers.project_folders()}
    shared.discard(f"{config_folder(layers)}/settings.json")
    why = "Claude Code ignores the allow rules of a project that is not trusted. Open it once and trust it."
    return {
        f"{document.name}:permissions.allow": why
        for document in layers.documents
        if document.path in shared and dig(document.data, "permissions", "allow")
        if not any(dig(project, "hasTrustDialogAccepted") for project in projects)
    }


def _add_further_folders(layers: Layers) -> None:
    """Claude Code also loads what an added folder brings, and the skills of any subfolder in which it opens a file."""
    added = [layers.path(each) for each in values(layers.args, "--add-dir", many=True)]
    for folder in (f"{each}/.claude" for each in added):
        _add_skills(layers, folder, ("commands", "agents"))
    for top in (layers.workdir, *added):
        for folder in layers.job_files.nested(top, ".claude", mac.guarded_folders(layers.job.home)):
            _add_skills(layers, folder, ())


def _add_skills(layers: Layers, folder: str, beside: tuple[str, ...] = ("commands",)) -> None:
    """Only those that bring permissions are policy."""
    live = glob.glob(f"{glob.escape(folder)}/skills/*/SKILL.md")
    proposed = [path for path in layers.job_files.overlay if within(path, f"{folder}/skills")]
    others = (path for name in beside for path in layers.job_files.files(f"{folder}/{name}"))
    for path in sorted({*live, *proposed, *others}):
        data = layers.job_files.read(path) if path.endswith(".md") else None
        if data and own_permissions(header(data), OWN_PERMISSIONS):
            layers.code.files[path] = layers.scrubber.file(data)


def _add_state(layers: Layers) -> None:
    """Only the part of the state file that bears on this job. The rest is history and the login."""
    path = state_file(layers)
    state = layers.parse(path) or {}
    kept = {key: state[key] for key in _USER_STATE if state.get(key)}
    kept["projects"] = {
        folder: {key: project[key] for key in _PROJECT_STATE if dig(project, key)}
        for folder, project in table(state, "projects").items()
        if within(layers.workdir, folder)
    }
    layers.add(path, kept)
