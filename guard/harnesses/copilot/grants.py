"""Turn `--grant` into an approval that Copilot CLI saves for the job's folder."""

from typing import Any

from guard.errors import InputError
from guard.harnesses.coding.editing import edited, include, section
from guard.harnesses.coding.servers import require_server
from guard.harnesses.copilot.layers import APPROVALS, location, read_layers, servers, user_folder
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant
from guard.policy.paths import within

_FLAGS = {"auto-approve": "--allow-all", "host": "--allow-all-urls"}


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    layers = read_layers(job, job_files)
    approval: dict[str, Any]
    if grant.kind == "host" and grant.value != "*" and not grant.is_search:
        path = f"{user_folder(layers)}/settings.json"
        return edited(job_files, path, lambda settings: include(settings, "allowedUrls", grant.value))
    if grant.kind == "mcp":
        name, _, tool = grant.value.partition("/")
        require_server("Copilot CLI", name, servers(layers))
        approval = {"kind": "mcp", "serverName": name, "toolName": tool or None}
    elif grant.kind == "command":
        approval = {"kind": "commands", "commandIdentifiers": list(map(identifier, grant.commands))}
    elif grant.kind == "write" or grant == Grant("toolset", "file"):
        approval = {"kind": "write"}
    else:
        flag = _FLAGS.get(grant.kind) or f"--allow-tool={grant.value.replace('terminal', 'shell')}"
        raise InputError(
            f"--grant: Copilot CLI takes that only as a flag. Add {flag} to {job.place}.args, and check."
        )

    def change(document: Any) -> None:
        place = section(document, "locations", location(layers))
        known = place.setdefault("tool_approvals", [])
        known += [] if approval in known else [approval]
        if grant.kind == "write" and not within(grant.value, layers.workdir):
            include(place, "allowed_directories", grant.value)

    return edited(job_files, f"{user_folder(layers)}/{APPROVALS}", change)


def identifier(command: str) -> str:
    """Copilot CLI approves a program, or a subcommand of git or gh."""
    words = command.split()
    return " ".join(words[: {"git": 2, "gh": 3}.get(words[0], 1)])
