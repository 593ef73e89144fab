"""The variables of Hermes's `.env` files and its service that a confined job's commands may keep."""

import re

from guard.harnesses.hermes.knowledge import PLATFORM_VARIABLES
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.skills import skills_text
from guard.policy.credentials import is_switch_or_path
from guard.policy.job_files import JobFiles

_HERMESS_OWN = ("HERMES_", "TERMINAL_", "TIRITH_", *PLATFORM_VARIABLES)
_USUAL = re.compile(r"(?i)(https?|all|no)_proxy|(pip|uv|npm_config)_\w*(index|registry)\w*")


def set_variables(layers: Layers) -> list[str]:
    return [name for name in layers.variables if not name.startswith(_HERMESS_OWN)]


def own_settings(job_files: JobFiles, layers: Layers) -> dict[str, str]:
    """A file of keys may hold one that nothing gives away. So free text counts only if the job's own words name it."""
    named = set(
        re.findall(r"\w+", f"{layers.entry.get('prompt')} {skills_text(job_files, layers)}", re.ASCII)
    )
    return {
        name: value
        for name, value in layers.variables.items()
        if not name.startswith(_HERMESS_OWN)
        and (name in named or _USUAL.fullmatch(name) or is_switch_or_path(value))
    }
