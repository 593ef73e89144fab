"""The job's own settings file, which its launch names with `--settings`."""

import copy
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from guard.harnesses.claude_code.layers import config_folder, own_settings_path, read_layers, rule_base
from guard.harnesses.coding.arguments import split_equals, values, without
from guard.harnesses.coding.editing import edited
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import dig
from guard.harnesses.remedy import OwnFile
from guard.policy.file import Job
from guard.policy.job_files import JobFiles


def own_file(job: Job, job_files: JobFiles) -> OwnFile:
    layers = read_layers(job, job_files)
    path, named = own_settings_path(layers), named_file(layers)
    if named == path:
        return OwnFile(path, users_file(layers), job.table.args)
    data = (job_files.read(named) or b"") if named else _flag(job).encode()
    # A path with one slash starts at the file that holds the rule.
    start = json.dumps(f"/{rule_base(layers, named)}/")[1:-1].encode()
    data = re.sub(rb'("(?:Read|Edit|Write)\()/(?!/)', lambda found: found[1] + start, data)
    args = ["--settings", path, *without(split_equals(job.table.args), "--settings")]
    return OwnFile(path, users_file(layers), args, data)


def users_file(layers: Layers) -> str:
    return f"{config_folder(layers)}/settings.json"


def named_file(layers: Layers) -> str:
    """Empty if the launch names none, or holds the settings themselves."""
    text = _flag(layers.job)
    return layers.path(text) if text and not text.lstrip().startswith("{") else ""


def editing(
    layers: Layers, change: Callable[..., None], *more: Any
) -> Callable[[JobFiles], dict[str, bytes]]:
    """Make a change in the file that the launch names, or with none, in the user's.

    Claude Code 2.1.358 joins the lists of all layers. So an entry that the change removes leaves the user's file too.
    """
    change, user = partial(change, *more), users_file(layers)

    def take_out(settings: Any) -> None:
        change(after := copy.deepcopy(settings))
        _keep_only(after, settings)

    return lambda files: edited(files, user, take_out) | edited(files, named_file(layers) or user, change)


def _keep_only(kept: Any, settings: dict[Any, Any]) -> None:
    for key, value in settings.items():
        if isinstance(value, dict):
            _keep_only(dig(kept, key), value)
        elif isinstance(value, list):
            value[:] = [item for item in value if item in (dig(kept, key) or [])]


def _flag(job: Job) -> str:
    """Of several, Claude Code 2.1.358 reads only the last."""
    return ["", *values(split_equals(job.table.args), "--settings")][-1]
