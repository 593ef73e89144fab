"""Programs that a command finds today only because a login shell extends its PATH. A sandbox has the job's own PATH."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping

from guard.harnesses.hook_programs import SCRIPTS
from guard.harnesses.programs import of_system
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.needs import Need
from guard.policy.paths import tilde

_INTERPRETERS = ("python3", "python", "node")
_COMMAND = re.compile(
    r"""(?m)(?:^|[;&|`(\[]|\b(?:then|do|else|if|exec|xargs|env|nice|which|command -v|timeout \S+) )"""
    r"""[ \t@]*f?["']?([\w.+-]+)(?=["' \t;|&)`]|$)(?! *=)"""
)


def other_programs(job: Job, start_up_path: Mapping[str, str], needs: list[Need]) -> Iterator[Caveat]:
    """Of those that the needs name."""
    for name, folder in _elsewhere(job, start_up_path, _named_by(needs)):
        place, file = (tilde(path, job.home) for path in (folder, start_up_path[folder]))
        fact = f"{file} puts {place} on the PATH. The check did not use the {name} there."
        yield Caveat(
            Unseen.PROGRAM, f"start-up-path:{place}", fact, f"If the job does, {_step(job, folder)}."
        )


def lost_helpers(
    job: Job, start_up_path: Mapping[str, str], needs: list[Need], sought: list[str], scripts: str
) -> Iterator[str]:
    """Of the others, those among the paths that a rehearsed command `sought`, and those that its `scripts` call."""
    on_path = (path for path in sought if os.path.dirname(path) in job.path)
    names = {*map(os.path.basename, on_path), *_COMMAND.findall(scripts)} - _named_by(needs)
    for name, folder in _elsewhere(job, start_up_path, names):
        yield f"the {name} in {tilde(folder, job.home)}, which only a login shell finds ({_step(job, folder)})"


def _named_by(needs: list[Need]) -> set[str]:
    has_scripts = any("/" in word or word.endswith(SCRIPTS) for need in needs for word in need.words)
    return {need.words[0] for need in needs if need.words}.union(_INTERPRETERS * has_scripts)


def _elsewhere(job: Job, start_up_path: Mapping[str, str], names: set[str]) -> Iterator[tuple[str, str]]:
    """One program for each folder that the job's PATH lacks."""
    for folder in (each for each in start_up_path if each not in job.path and not of_system(each)):
        for name in sorted(names):
            if (other := shutil.which(name, path=folder)) and other != job.which(name):
                yield name, folder
                break


def _step(job: Job, folder: str) -> str:
    return f'give its `env` PATH = "{":".join([tilde(folder, job.home), *job.path])}"'
