"""Where Hermes's commands get their variables, and which of those a confined job may keep."""

import re
from string import Template

from guard.harnesses.documents import dig, names
from guard.harnesses.hermes.knowledge import PLATFORM_VARIABLES
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.skills import skills_text
from guard.harnesses.variables import is_usual
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand

_HERMESS_OWN = ("HERMES_", "TERMINAL_", "TIRITH_", *PLATFORM_VARIABLES)
_TIME_ZONE = "HERMES_TIMEZONE"


def set_variables(layers: Layers) -> list[str]:
    """The operator's own, and the time zone, which the gateway exports from its settings."""
    zoned = layers.config.get("timezone") or _TIME_ZONE in layers.variables
    return [
        *(name for name in layers.variables if not name.startswith(_HERMESS_OWN)),
        *[_TIME_ZONE] * bool(zoned),
    ]


def start_up_files(job: Job, layers: Layers) -> list[str]:
    """Hermes runs these in each new shell."""
    listed, variables = (
        names(dig(layers.config, "terminal", "shell_init_files")),
        {**layers.variables, "HOME": job.home},
    )
    return [
        expand(Template(each).safe_substitute(variables), job.home, layers.workdir) for each in listed if each
    ]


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
