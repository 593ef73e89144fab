"""Edit the files that every job of a gateway reads, so that each job can have limits of its own."""

from functools import partial
from typing import Any

from guard.harnesses import confined_shell
from guard.harnesses.coding.editing import edited
from guard.harnesses.confined_grants import writable_in
from guard.harnesses.confined_shell import FOLDER, is_confined_shell
from guard.harnesses.documents import dig, put
from guard.harnesses.dotenv import quoted, with_variable
from guard.harnesses.hermes.build import added_to_path, find_install
from guard.harnesses.hermes.editor import Editor
from guard.harnesses.hermes.job_limits import HOOK_EVENT, HOOKED_TOOLS, has_python
from guard.harnesses.hermes.keys import ALLOWLIST, approved_hooks
from guard.harnesses.hermes.layers import Layers, read_layers
from guard.harnesses.hermes.neighbours import is_shared, neighbours
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import within


def can_confine(job: Job, layers: Layers) -> bool:
    local = layers.backend == "local" and not job.table.image
    return bool(confined_shell.bubblewrap()) and local and layers.limits.nameable


def can_list_tools(job: Job, layers: Layers) -> bool:
    return can_confine(job, layers) and has_python()


def one_shell_for_all(job_files: JobFiles, layers: Layers) -> bytes:
    """The script that an earlier `guard suggest` wrote for the whole gateway, if that is still in place."""
    paths = (f"{folder}/{FOLDER}/bash" for folder in (layers.root, layers.gateway))
    scripts = (job_files.read(path) or b"" for path in paths if path in layers.code.wrappers)
    return next(filter(is_confined_shell, scripts), b"")


def with_own_limits(job: Job, job_files: JobFiles, own: dict[str, bytes]) -> dict[str, bytes]:
    """A job's own shell or list of tools, with what puts it in force.

    A gateway that others share gets both its `bash` and its hook at once, so that no later patch has to change it.
    """
    layers = read_layers(job, job_files, find_install(job))
    limits, shared = layers.limits, is_shared(layers)
    files = {limits.lookup: limits.shared_files()[limits.lookup]}
    if shared or limits.shell in own:
        files |= _with_dispatcher(job, job_files, layers)
    if has_python() and (shared or limits.tools in own):
        files |= _with_hook(job, job_files, layers)
    return files | own


def _with_dispatcher(job: Job, job_files: JobFiles, layers: Layers) -> dict[str, bytes]:
    limits = layers.limits
    files = limits.shared_files()
    # A job that could work in the shell that all shared keeps a copy of it.
    if old := one_shell_for_all(job_files, layers):
        for each in (layers, *neighbours(layers)):
            if each.limits.nameable and any(within(each.workdir, top) for top in writable_in(old, job.home)):
                files[each.limits.shell] = old
    # In full: a ${PATH} grows with each run in Hermes 0.19.0, and stays as it is in a profile that another one serves.
    own = added_to_path(job, find_install(job)) if layers.release.managed else []
    rest = (folder for folder in layers.path(job) if folder != f"{layers.root}/{FOLDER}")
    variables = {"PATH": ":".join(dict.fromkeys([limits.folder, *own, *rest])), "SHELL": limits.dispatcher}
    # Releases after 0.19.0 read and search files by themselves, unless they are told to use the shell.
    variables["HERMES_NATIVE_FILE_READ"] = "0"
    # They also keep what a command exports in a file under the profile, which a confined shell does not show.
    variables["TERMINAL_TEMP_DIR"] = "/tmp"
    return files | with_variables(job, variables, job_files)


def _with_hook(job: Job, job_files: JobFiles, layers: Layers) -> dict[str, bytes]:
    editor, command = Editor(job, job_files, layers), layers.limits.hook
    if not isinstance(dig(editor.config, "hooks", HOOK_EVENT), list):
        put(editor.config, f"hooks.{HOOK_EVENT}", [])
    hooks = editor.config["hooks"][HOOK_EVENT]
    if not any(dig(hook, "command") == command for hook in hooks):
        hooks.append({"matcher": HOOKED_TOOLS, "command": command, "fail_closed": True})
    approval = {"event": HOOK_EVENT, "command": command}
    if layers.config.get("hooks_auto_accept") is True or approval in approved_hooks(job_files, layers):
        return editor.files()

    def approve(document: Any) -> None:
        document["approvals"] = [*(document.get("approvals") or []), approval]

    return editor.files() | edited(job_files, f"{layers.root}/{ALLOWLIST}", approve)


def with_variables(job: Job, values: dict[str, str], job_files: JobFiles) -> dict[str, bytes]:
    """A gateway that serves several profiles may run a job with its own variables, or with the job's."""
    layers, files = read_layers(job, job_files, find_install(job)), {}
    for path in dict.fromkeys([f"{layers.root}/.env", f"{layers.gateway}/.env"]):
        data = job_files.read(path) or b""
        for name, value in values.items():
            if path in layers.envs and layers.envs[path].values.get(name):
                data = with_variable(data, job_files.name(path), name, partial(_instead, value))
            else:
                data = with_line(data, f"{name}={quoted(value)}")
        files[path] = data
    return files


def with_line(data: bytes, line: str) -> bytes:
    end = b"\r\n" if b"\r\n" in data else b"\n"
    return data + end * (bool(data) and not data.endswith(b"\n")) + line.encode() + end


def _instead(new: str, old: str) -> str:
    return new
