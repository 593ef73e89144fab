"""Turn `--grant` into an edit of the user's Qwen Code settings."""

from typing import Any

from guard.harnesses.coding.editing import edited, exclude, include, section
from guard.harnesses.coding.servers import require_server
from guard.harnesses.confined_grants import widen_shells
from guard.harnesses.qwen_code.layers import read_layers, servers, user_folder
from guard.harnesses.qwen_code.tools import mcp_name
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant, Need
from guard.policy.paths import file_for, within

_TOOLSETS = {
    "terminal": ["Shell"],
    "file": ["Edit", "WriteFile"],
    "web": ["WebFetch"],
    "delegation": ["Agent"],
}


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    layers = read_layers(job, job_files)
    if grant.kind == "mcp":
        require_server("Qwen Code", grant.value.partition("/")[0], servers(layers))

    def change(settings: Any) -> None:
        if grant.kind == "auto-approve":
            section(settings, "tools")["approvalMode"] = "yolo"
            return
        allowed = rules_for(grant)
        include(section(settings, "permissions"), "allow", *allowed)
        exclude(settings["permissions"], "deny", lambda rule: rule in allowed)
        if grant.kind == "write" and not within(grant.value, layers.workdir):
            include(section(settings, "context"), "includeDirectories", grant.value)

    shells = widen_shells(job, job_files, layers.code.wrappers, layers.workdir, grant)
    return shells | edited(job_files, f"{user_folder(layers)}/settings.json", change)


def rules_for(grant: Grant) -> list[str]:
    if grant.kind == "toolset":
        return _TOOLSETS.get(grant.value, [grant.value])
    if grant.kind == "mcp":
        server, _, tool = grant.value.partition("/")
        return [mcp_name(server, tool).removesuffix("__")]
    if grant.is_search:
        return ["web_search"]
    if grant.kind == "host":
        return ["WebFetch" if grant.value == "*" else f"WebFetch({grant.value})"]
    edits = [f"{tool}(/{file_for(grant.value, '**')})" for tool in _TOOLSETS["file"]]
    return [f"Shell({start} *)" for start in grant.commands] or edits


def advice(job: Job, workdir: str, need: Need) -> str:
    name = {"run": "Shell, not Bash", "write": "WriteFile, and not only Edit"}.get(need.kind)
    return f"Unattended, Qwen Code offers that tool only if an allow rule calls it {name}." if name else ""
