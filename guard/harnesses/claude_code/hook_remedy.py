"""Send the hooks that start a project's tools through a confined shell. Claude Code runs no hook in its sandbox."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from guard.harnesses.claude_code.layers import read_layers
from guard.harnesses.coding.editing import edited
from guard.harnesses.coding.layers import Layers
from guard.harnesses.confined_hooks import ConfinedHook
from guard.harnesses.confined_shell import confinement_for, folder_for, unconfinable
from guard.harnesses.documents import table
from guard.harnesses.hooks import Code
from guard.harnesses.project_tools import hook_places
from guard.harnesses.remedy import Remedy, Trouble
from guard.policy.job_files import JobFiles
from guard.policy.paths import within

_FOLDER = "CLAUDE_PROJECT_DIR"


def confined_hooks(trouble: Trouble, user_folder: str) -> Iterator[Remedy]:
    if unconfinable(trouble, "Claude Code"):
        return
    layers, workdir = read_layers(trouble.job, trouble.job_files), trouble.policy.workdir
    shown = [*layers.code.commands, *layers.code.modules, *layers.code.mounts, *trouble.view.tools]
    confinement = confinement_for(trouble, folder_for(trouble, user_folder), workdir, False, shown)

    def change(document: Any) -> None:
        groups = (group for listed in table(document, "hooks").values() for group in _tables(listed))
        for hook in (hook for group in groups for hook in _tables(group.get("hooks"))):
            if isinstance(command := hook.get("command"), str) and _starts_a_project_tool(layers, command):
                inside = f"export {_FOLDER}={shlex.quote(workdir)}; {command}"
                hook["command"] = str(ConfinedHook(_FOLDER, workdir, confinement.path, inside, command))

    def edit(job_files: JobFiles) -> dict[str, bytes]:
        paths = (
            each.path
            for each in layers.documents
            if within(each.path, trouble.job.home) and "hooks" in each.data
        )
        changed = {name: data for path in paths for name, data in edited(job_files, path, change).items()}
        return confinement.files() | changed if changed or layers.code.confined else {}

    yield Remedy(
        "the hooks that run its code in bubblewrap",
        edit,
        takes=f"those hooks' network and their view of all other files, in {trouble.short(workdir)} alone",
    )


def _tables(value: Any) -> list[dict[Any, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _starts_a_project_tool(layers: Layers, command: str) -> bool:
    alone = replace(layers, code=Code())
    alone.add_hooks({"command": command}, CLAUDE_PROJECT_DIR=layers.workdir)
    return "" in hook_places(layers.job, layers.workdir, alone.code)
