"""What a launch's variables add to the checked job: secrets, code to load, or other folders."""

import os
import re
from collections.abc import Iterator, Mapping

from guard.app.watch.launch import expand_home
from guard.harnesses.policy import Policy
from guard.harnesses.programs import CODE_FOLDERS, LOADERS
from guard.policy.credentials import Variables
from guard.policy.file import Job
from guard.policy.job_folders import is_replaceable
from guard.policy.paths import within
from guard.policy.secrets import secret_variable
from guard.text import some

_NODE_LOADS = re.compile(r"(^|\s)(-r|--require|--import|--preload|--(experimental-)?loader)\b")
# A harness takes its policy from these folders, or lets the job write to them.
_FOLDERS = {"TMPDIR": "/tmp", "XDG_CONFIG_HOME": "~/.config", "XDG_DATA_HOME": "~/.local/share"}
_SHORTEST_SECRET = 5
_TEMPORARY = ("/tmp", "/var/folders")


def unchecked_variables(
    job: Job, policy: Policy, env: Mapping[str, str], secrets: Variables
) -> Iterator[str]:
    """Of the harness's own variables. A check tries to reach only the secrets that the job's files name."""
    # A policy may keep a start-up file from being run, which does nothing for a variable that the launch has.
    known = {
        "PWD",
        *job.table.env,
        *set(policy.surface.variables).difference(policy.surface.start_up_variables),
    }
    if new := [
        n for n, v in sorted(env.items()) if n not in known and ((n, v) in secrets or secret_variable(n, v))
    ]:
        yield f"its variables hold a secret that the job's `env` does not name: {some(new)}"
    for name, value in sorted(env.items()):
        loads = LOADERS.fullmatch(name) or (name.endswith("_OPTIONS") and _NODE_LOADS.search(value))
        if loads and value and value != _stated(job, name):
            yield f"its {name} loads code, and is not that of the job's `env`"
    for name, usual in _FOLDERS.items():
        if _moved_folder(env.get(name, ""), usual, job) != _moved_folder(_stated(job, name), usual, job):
            yield f"its {name} names another folder than the check had. Unset it, or add it to the job's `env`"


def copied_secrets(secrets: Variables, env: Mapping[str, str], prompt: str) -> Iterator[str]:
    """A policy may keep a variable from the job's commands by its name. That does nothing for a copy of its value."""
    for name, value in sorted(each for each in secrets if len(each[1]) > _SHORTEST_SECRET):
        if value in prompt:
            yield f"its prompt holds the secret in {name}"
        for other in (
            other for other, given in env.items() if value in given and (other, given) not in secrets
        ):
            yield f"its {other} holds the secret in {name}"


def writable_code(job: Job, workdir: str, env: Mapping[str, str], cwd: str) -> Iterator[str]:
    """A wrapper and the harness each load code by these variables, outside any sandbox."""
    for name in (name for name, value in env.items() if value and CODE_FOLDERS.fullmatch(name)):
        stated = job.table.env.get(name, "")
        checked = (
            job.path if name == "PATH" else [expand_home(each, job) for each in stated.split(":") if stated]
        )
        folders = (os.path.join(cwd, each) for each in env[name].split(":") if each not in checked)
        if any(is_replaceable(job, list(job.needs), workdir, folder) for folder in folders):
            yield f"its {name} has a folder that the job may write. Take it out, or put it in the job's `env`"
    # No list has every variable that names a program's settings, as OPENSSL_CONF does. So any file counts.
    for name, value in env.items():
        is_file = value.startswith("/") and not (os.path.isdir(value) or within(value, "/tmp") or name == "_")
        unchecked = is_file and not CODE_FOLDERS.fullmatch(name) and value != _stated(job, name)
        if unchecked and is_replaceable(job, list(job.needs), workdir, value):
            yield f"its {name} names a file that the job may write. Move that file out of the job's folders"


def _stated(job: Job, name: str) -> str:
    return expand_home(job.table.env.get(name, ""), job)


def _moved_folder(value: str, usual: str, job: Job) -> str:
    """Where a variable moves a folder to. Empty if it stays, or if it only goes to other scratch space."""
    real, usual = os.path.realpath(value), os.path.realpath(expand_home(usual, job))
    places = [os.path.realpath(each) for each in _TEMPORARY]
    scratch = usual in places and any(within(real, each) for each in places)
    own = within(real, os.path.realpath(job.home))
    return "" if not value or real == usual or (scratch and not own) else real
