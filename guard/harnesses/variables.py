"""Which of a job's variables a sandbox may pass on to its commands, and the files that those name."""

import os
import re

from guard.harnesses.policy import Policy
from guard.policy.credentials import is_switch_or_path
from guard.policy.file import Job
from guard.policy.paths import expand, within
from guard.policy.secrets import DUMMY, secret_variable
from guard.policy.unnamed_variables import CERTIFICATES

_HEEDED = re.compile(r"TZ|TIME_STYLE|LANG|LC_\w+|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)")
"""Programs heed these without naming them."""
_USUAL = re.compile(r"(?i)(https?|all|no)_proxy|(pip|uv|npm_config)_\w*(index|registry)\w*")
# The first ones would steer the sandbox's own program before it confines anything. The rest lead to what it hides.
_NEVER = re.compile(
    r"(LD|GLIBC|MALLOC|GCONV|GIT_CONFIG)_\w*|LOCPATH|BASH_ENV|SHELL|TMPDIR|SSH_AUTH_SOCK|XDG_\w+"
)


def can_pass(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)) and not _NEVER.fullmatch(name)


def steers_connections(name: str) -> bool:
    """A chamber has neither the operator's proxy nor their certificates."""
    return name.upper().endswith("_PROXY") or name in CERTIFICATES


def is_usual(name: str, value: str) -> bool:
    """Whether its name or its form shows a variable to be a setting. Free text may be a key that nothing gives away."""
    return bool(_HEEDED.fullmatch(name) or _USUAL.fullmatch(name) or is_switch_or_path(value))


def settings_of(job: Job, policy: Policy) -> dict[str, str]:
    """The job's variables that hold no secret, by their name, their form or the adapter's word."""
    given = plain(job.table.env | policy.surface.settings)
    return {name: value for name, value in given.items() if name not in policy.surface.variables}


def plain(variables: dict[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if can_pass(name) and not (DUMMY in value or secret_variable(name, value))
    }


def certificate_files(variables: dict[str, str], home: str) -> list[str]:
    named = (variables.get(name, "") for name in CERTIFICATES)
    paths = (expand(value, home, "/") for value in named if value.startswith(("/", "~/")))
    return [path for path in dict.fromkeys(paths) if os.path.exists(path) and not within(home, path)]
