"""Whether a scheduler was started with the variables that a check gave it, and no others.

Only those of its start tell: while it runs, it turns its own settings into more.
"""

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from guard.policy.credentials import is_switch
from guard.policy.file import Job
from guard.policy.paths import with_home
from guard.policy.secrets import DUMMY
from guard.policy.unnamed_variables import unnamed_variables

if TYPE_CHECKING:
    import psutil


@dataclass(frozen=True)
class CheckedStart:
    given: Mapping[str, str]
    """By its service and the job's `env`. A dummy stands for any value but a switch."""
    loaded: set[str]
    """The names that its own files set, whatever it was started with."""
    is_mark: Callable[[str, str], bool]
    """Whether a variable changes nothing, as one that the harness's own launchers pass on."""

    def difference(self, job: Job, env: Mapping[str, str]) -> str:
        """It follows "it", and quotes no value."""
        if not env:
            return "has wiped the record of its variables. Set SPT_NOENV=1 where it is started"
        for name, checked in self.given.items():
            value = env.get(name, "")
            same = value == checked or stands_for(with_home(checked, job.home), value)
            if not (same or name == "PATH" or name in self.loaded or self.is_mark(name, value)):
                return f"has another {name} than its service or the job's `env`"
        shells = (job.which("bash"), shutil.which("bash", path=env.get("PATH", os.defpath)))
        if "PATH" not in self.loaded and len({os.path.realpath(each or "") for each in shells}) > 1:
            return "has another bash on its PATH than its service or the job's `env`"
        return self.unnamed(env)

    def unnamed(self, env: Mapping[str, str]) -> str:
        named = {*self.given, *self.loaded, "SPT_NOENV"}
        return unnamed_variables(env, lambda name: name in named or self.is_mark(name, env[name]))


def stands_for(checked: str, value: str) -> bool:
    return not is_switch(value) if DUMMY in checked else value == checked


def variables_of(process: "psutil.Process") -> dict[str, str] | None:
    """None for another user's process. The gate runs as the scheduler's user, and compares them then."""
    import psutil

    with contextlib.suppress(psutil.AccessDenied):
        return dict(process.environ())
    return {} if process.uids().real == os.getuid() else None
