"""Turn `--grant` into an addition to the allowlist in the user's gptme config."""

from typing import Any

from guard.errors import InputError
from guard.harnesses.coding.editing import edited, section
from guard.harnesses.coding.servers import require_server
from guard.harnesses.confined_grants import widen_shells
from guard.harnesses.gptme.layers import ALLOWLIST, allowlist, read_layers, servers, user_folder
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Grant, Need

EDITORS = ["save", "append", "patch"]
_TOOLSETS = {"terminal": ["shell"], "file": ["read", *EDITORS], "code": ["ipython"], "web": ["browser"]}


def apply_grant(job: Job, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
    layers = read_layers(job, job_files)
    if grant.kind == "auto-approve":
        raise InputError("--grant: an unattended gptme approves every call already. Leave auto-approve out.")
    shells = widen_shells(job, job_files, layers.code.wrappers, layers.workdir, grant, network=True)
    if grant.kind == "mcp":
        server, _, tool = grant.value.partition("/")
        require_server("gptme", server, servers(layers))
        tools = [f"{server}.{tool or '*'}"]
    elif grant.kind == "toolset":
        tools = _TOOLSETS.get(grant.value, [grant.value])
    else:
        tools = EDITORS if grant.kind == "write" and not shells else ["shell"]
    if not (listed := allowlist(layers)) or set(tools) <= set(listed):
        return shells
    wider = ",".join(dict.fromkeys([*("read" if each == "read-only" else each for each in listed), *tools]))
    if {"-t", "--tools", ALLOWLIST, f"GPTME_{ALLOWLIST}"} & {*layers.args, *layers.env}:
        raise InputError(f"--grant: this job's launch lists its tools. Make that list {wider}, and check.")

    def change(document: Any) -> None:
        section(document, "env")[ALLOWLIST] = wider

    return shells | edited(job_files, f"{user_folder(job)}/config.toml", change)


def advice(job: Job, workdir: str, need: Need) -> str:
    variables = {"read": "GPTME_READ_ROOT", "write": "GPTME_ANOMALY_ALLOWED_DIRS"}
    name = variables.get(need.kind)
    return f"gptme takes {name} only from the job's variables, where no grant can widen it." if name else ""
