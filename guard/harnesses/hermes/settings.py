"""The variables of Hermes's `.env` files and its service that a confined job's commands may keep."""

import re

from guard.harnesses.hermes.knowledge import PLATFORM_VARIABLES
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.skills import skills_text
from guard.harnesses.variables import is_usual
from guard.policy.job_files import JobFiles

_HERMESS_OWN = ("HERMES_", "TERMINAL_", "TIRITH_", *PLATFORM_VARIABLES)


def set_variables(layers: Layers) -> list[str]:
    return [name for name in layers.variables if not name.startswith(_HERMESS_OWN)]


def own_settings(job_files: JobFiles, layers: Layers, variables: dict[str, str]) -> dict[str, str]:
    """Of these. Free text counts only if the job's own words name its variable."""
    named = set(
        re.findall(r"\w+", f"{layers.entry.get('prompt')} {skills_text(job_files, layers)}", re.ASCII)
    )
    return {
        name: value
        for name, value in variables.items()
        if not name.startswith(_HERMESS_OWN) and (name in named or is_usual(name, value))
    }
