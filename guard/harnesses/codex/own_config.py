"""The job's own config file, which its launch names with `--profile`."""

import copy
from collections.abc import Callable
from typing import Any

from guard.harnesses.codex.layers import (
    codex_home,
    laid_over,
    own_config_path,
    own_name,
    profile_files,
    read_layers,
)
from guard.harnesses.coding.arguments import split_equals, without
from guard.harnesses.coding.editing import edited
from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import table
from guard.harnesses.remedy import OwnFile
from guard.policy.file import Job
from guard.policy.job_files import JobFiles

_REQUIRED = """
# The job's launch names this entry, which is never started, so that Codex stops if this file is missing.
[{}]
command = "false"
"""


def own_file(job: Job, job_files: JobFiles) -> OwnFile:
    layers = read_layers(job, job_files)
    path, (user, *profiles) = own_config_path(layers), _files(layers)
    if profiles == [path]:
        return OwnFile(path, user, job.table.args)
    # Codex passes over a profile file that is missing, but not over a server that only this flag then names.
    server = f"mcp_servers.{own_name(job)}"
    args = ["-c", f"{server}.enabled=false", "--profile", own_name(job)]
    args += without(split_equals(job.table.args), "-p", "--profile")
    copied = b"".join(job_files.read(each) or b"" for each in profiles)
    return OwnFile(path, user, args, copied, _REQUIRED.format(server).encode())


def editing(
    layers: Layers, change: Callable[..., None], *more: Any
) -> Callable[[JobFiles], dict[str, bytes]]:
    """Make a change to the config in force, and write what differs to the launch's profile, or with none, the user's.

    A list takes the place of a weaker layer's, so it is written whole. A weaker layer's key cannot be removed.
    """
    *weaker, path = _files(layers)
    others = [each.data for each in layers.documents if each.path in ("/etc/codex/config.toml", *weaker, "")]

    def override(document: Any) -> None:
        before = laid_over([*others, document.unwrap()])
        change(*more, after := copy.deepcopy(before))
        _write_difference(before, after, document)

    return lambda job_files: edited(job_files, path, override)


def _files(layers: Layers) -> list[str]:
    """Of several profiles, Codex 0.177.3 reads only the last."""
    return [f"{codex_home(layers)}/config.toml", *profile_files(layers)[-1:]]


def _write_difference(before: dict[Any, Any], after: dict[Any, Any], document: Any) -> None:
    for key in before.keys() - after.keys():
        document.pop(key, None)
    for key, value in after.items():
        if value == before.get(key):
            continue
        if isinstance(value, dict) and isinstance(document.get(key), dict):
            _write_difference(table(before, key), value, document[key])
        elif isinstance(value, dict):
            added: dict[Any, Any] = {}
            _write_difference(table(before, key), value, added)
            document.update({key: added} if added else {})
        else:
            document[key] = value
