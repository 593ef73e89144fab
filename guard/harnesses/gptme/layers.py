"""Read gptme's layers: the user's files, the project's, its variables and its flags."""

import re
from pathlib import Path
from typing import Any

from guard.harnesses.coding.arguments import split_equals, values, without
from guard.harnesses.coding.layers import Document, Layers
from guard.harnesses.coding.servers import described
from guard.harnesses.documents import dig, merge, names, table
from guard.harnesses.history import listed
from guard.harnesses.mocks import McpServer
from guard.policy.credentials import Credentials
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

ALLOWLIST = "TOOL_ALLOWLIST"
WATCHDOG = "GPTME_ANOMALY_WATCHDOG"
_CREDENTIALS = Credentials(
    keys=("providers.api_key",),
    tables=("env", "mcp.servers.env", "mcp.servers.headers"),
    launches=("mcp.servers.args", "mcp.servers.url"),
)


def user_folder(job: Job) -> str:
    return f"{job.home}/.config/gptme"


def read_layers(job: Job, job_files: JobFiles, program: str = "") -> Layers:
    layers = Layers.of(job, job_files, _CREDENTIALS, _policy_variable)
    user = [
        f"{user_folder(job)}/{name}.toml"
        for name in ("config", "config.local", "config.runtime", "project-trust")
    ]
    project = (f"{top}/gptme{kind}.toml" for top in (".", ".github") for kind in ("", ".local"))
    for document in filter(None, (layers.add(layers.path(path)) for path in (*user, *project))):
        layers.add_hooks([dig(document.data, "hooks"), {"command": document.data.get("context_cmd")}])
    # It also loads the nearest one above its own code.
    above = (str(folder / ".env") for folder in Path(program).resolve().parents) if program else ()
    for path in dict.fromkeys([f"{layers.workdir}/.env", *layers.present(*above)]):
        layers.add_env_file(path, _policy_variable)
    layers.places += [
        f"{layers.workdir}/skills",
        f"{layers.workdir}/.gptme/skills",
        f"{user_folder(job)}/skills",
    ]
    # It loads the code in these with no setting to ask for it.
    for folder in (f"{user_folder(job)}/plugins", f"{layers.workdir}/.gptme/plugins"):
        layers.places.append(folder)
        layers.add_unstaged(*(path for path in job_files.files(folder) if path.endswith(".py")))
    layers.args = layers.scrubber.data(layers.args)
    return layers


def variable(layers: Layers, name: str) -> str:
    """As gptme looks most of them up: with its prefix, without it, and then in the files."""
    found = [layers.env.get(f"GPTME_{name}"), layers.env.get(name), dig(layers.merged(), "env", name)]
    return [*names(found), ""][0]


def allowlist(layers: Layers) -> list[str]:
    """Empty when the job has the usual tools."""
    return re.findall(
        r"[^,\s]+", ",".join(values(layers.args, "-t", "--tools")) or variable(layers, ALLOWLIST)
    )


def server_table(document: Document) -> dict[Any, Any]:
    """Its entries are the document's own."""
    return {
        str(each["name"]): each for each in listed(dig(document.data, "mcp", "servers")) if dig(each, "name")
    }


def server_entries(layers: Layers) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for document in layers.documents:
        found = merge(found, server_table(document))
    return found


def servers(layers: Layers) -> list[McpServer]:
    named = [each.lstrip("+-").partition(".") for each in allowlist(layers)]
    enabled = bool(table(layers.merged(), "mcp").get("enabled"))
    return [
        server
        for name, entry in server_entries(layers).items()
        for server in described(
            name, entry, [tool for owner, _, tool in named if owner == name and tool], enabled
        )
    ]


def _policy_variable(name: str) -> bool:
    return name.startswith(("GPTME_", "TOOL_")) or name in ("PATH", "MODEL", "OPENAI_BASE_URL")


def offering(job: Job, tools: list[str]) -> tuple[list[str], dict[str, str]]:
    """The job's arguments and variables with just these tools.

    Neither the flag nor the variable with the prefix would take an MCP tool's name.
    """
    args = without(split_equals(job.table.args), "-t", "--tools")
    env = {name: value for name, value in job.table.env.items() if name != f"GPTME_{ALLOWLIST}"}
    return args, env | {ALLOWLIST: ",".join(tools)}
