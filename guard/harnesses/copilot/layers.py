"""Read Copilot CLI's layers: its flags, the user's files and the project's."""

import os
from typing import Any

from guard.harnesses.coding.agents import add_with_permissions
from guard.harnesses.coding.arguments import list_values, values
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.servers import described, server_credentials
from guard.harnesses.documents import dig, names, table
from guard.harnesses.history import listed
from guard.harnesses.mocks import McpServer
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

OWN_PERMISSIONS = "allowed-tools|mcp-servers|mcpServers|hooks|permissionMode"
"""Keys by which a skill or a custom agent gets more than the job has."""
APPROVALS = "permissions-config.json"
MCP_FLAG = "--additional-mcp-config"
NO_BUILT_INS = "--disable-builtin-mcps"
GITHUB = "github-mcp-server"
_GITHUB_ENTRY = {"type": "http", "url": "https://api.githubcopilot.com/mcp"}
_MANAGED = "/etc/github-copilot"
_CREDENTIALS = server_credentials(
    "mcpServers", "copilot?okens.*", "copilot_tokens.*", "*.apiKey", "*.bearerToken"
)
_SETTINGS = (".github/copilot", ".claude")
_DEFINITIONS = (
    ".github/agents", ".github/skills", ".claude/agents", ".claude/skills", ".claude/commands", ".agents/skills",
)  # fmt: skip


def user_folder(layers: Layers) -> str:
    return layers.path(layers.env.get("COPILOT_HOME") or "~/.copilot", layers.job.home)


def read_layers(job: Job, job_files: JobFiles) -> Layers:
    layers = Layers.of(
        job, job_files, _CREDENTIALS, lambda name: name.startswith("COPILOT_") or name == "PATH"
    )
    user, projects = user_folder(layers), layers.project_folders()
    layers.places.append(f"{user}/settings.json")  # The first is taken as the main one.
    files = [f"{user}/{name}" for name in ("settings.json", "config.json", "mcp-config.json", APPROVALS)]
    files += _json_in(layers, f"{user}/hooks")
    for top in projects:
        files += [f"{top}/{folder}/settings{kind}.json" for folder in _SETTINGS for kind in ("", ".local")]
        files += [f"{top}/.mcp.json", f"{top}/.github/mcp.json", *_json_in(layers, f"{top}/.github/hooks")]
        layers.add_unstaged(f"{top}/.github/lsp.json", *_files_in(layers, f"{top}/.github/extensions"))
    for text in values(layers.args, MCP_FLAG):
        if text.startswith("@"):
            files.append(layers.path(text[1:]))
        else:
            layers.add_inline(text, MCP_FLAG)
    for document in filter(None, (layers.add(path, comments=True) for path in files)):
        for hooks in table(document.data, "hooks").values():
            layers.add_hooks([[hook, {"command": dig(hook, "bash")}] for hook in listed(hooks)])
    tops = [*projects, *map(layers.path, values(layers.args, "--add-dir"))]
    folders = [f"{user}/agents", f"{user}/skills", f"{job.home}/.agents/skills"]
    for folder in dict.fromkeys([*folders, *(f"{top}/{name}" for top in tops for name in _DEFINITIONS)]):
        add_with_permissions(layers, folder, OWN_PERMISSIONS)
    others = (f"{user}/{name}.json" for name in ("lsp-config", "mcp-activations", "mcp-installations"))
    plugged = (*_files_in(layers, f"{user}/extensions"), *_files_in(layers, f"{_MANAGED}/policy.d"))
    layers.add_unstaged(*others, *plugged, f"{_MANAGED}/managed-settings.json")
    layers.add(f"{user}/providers.json", comments=True)
    layers.places += [f"{user}/installed-plugins", *build_caches(layers)]
    layers.args = layers.scrubber.data(layers.args)
    return layers


def build_caches(layers: Layers) -> list[str]:
    """Copilot CLI starts the newest build that it finds in one of these."""
    cache = layers.path(layers.env.get("XDG_CACHE_HOME") or "~/.cache", layers.job.home)
    return [f"{cache}/copilot/pkg", f"{user_folder(layers)}/pkg"]


def rules(layers: Layers, *flags: str) -> list[tuple[str, str]]:
    """Each as its kind, and what its brackets hold."""
    split = (text.removesuffix(")").partition("(") for text in list_values(layers.args, *flags))
    return [(kind, value) for kind, _, value in split]


def location(layers: Layers) -> str:
    """What Copilot CLI files its saved approvals under."""
    return os.path.realpath(layers.project_folders()[0])


def saved(layers: Layers, key: str) -> list[Any]:
    places = table(layers.merged(), "locations")
    own = dict.fromkeys([location(layers), *layers.project_folders()])
    return [each for folder in own for each in listed(dig(places, folder, key))]


def server_table(document: Document) -> dict[Any, Any]:
    """A project's file may hold the servers with no table around them."""
    bare = document.path.endswith("mcp.json") and "mcpServers" not in document.data
    return document.data if bare else table(document.data, "mcpServers")


def server_entries(layers: Layers) -> dict[Any, Any]:
    return {name: entry for each in layers.documents for name, entry in server_table(each).items()}


def has_github(layers: Layers) -> bool:
    """Whether a login brings the job GitHub's own MCP server. The policy may define another by that name."""
    own_provider = {"COPILOT_PROVIDER_BASE_URL", "COPILOT_OFFLINE"} <= set(layers.env)
    return not (own_provider or NO_BUILT_INS in layers.args or GITHUB in server_entries(layers))


def servers(layers: Layers) -> list[McpServer]:
    named = rules(layers, "--allow-tool", "--deny-tool")
    named += [(dig(each, "serverName"), dig(each, "toolName")) for each in saved(layers, "tool_approvals")]
    listed_tools = list_values(layers.args, "--available-tools", "--excluded-tools")
    found = []
    built_in = {GITHUB: _GITHUB_ENTRY} if has_github(layers) else {}
    for name, entry in (server_entries(layers) | built_in).items():
        tools = [*names(dig(entry, "tools")), *(tool for server, tool in named if server == name and tool)]
        tools += [each.removeprefix(f"{name}-") for each in listed_tools if each.startswith(f"{name}-")]
        found += described(name, entry, tools)
    return found


def _files_in(layers: Layers, folder: str) -> list[str]:
    layers.places.append(folder)
    return layers.job_files.files(folder)


def _json_in(layers: Layers, folder: str) -> list[str]:
    return [path for path in _files_in(layers, folder) if path.endswith(".json")]
