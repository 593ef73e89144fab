"""How the variables of a running Hermes differ from those that a check gave it."""

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from guard.harnesses.confined_shell import is_ours
from guard.harnesses.hermes.build import find_install
from guard.harnesses.hermes.knowledge import PLATFORM_VARIABLES
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.overview import has_toolset
from guard.harnesses.hermes.service import service_variables
from guard.harnesses.start_variables import CheckedStart
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import really_within
from guard.policy.secrets import secret_variable
from guard.policy.unnamed_variables import holds_no_secret, unnamed_variables

if TYPE_CHECKING:
    import psutil

_OF_LAUNCHERS = re.compile(
    r"HERMES_(HOME|SUPERVISED_CHILD|LAUNCHD_LABEL|GATEWAY_EXTERNAL_SUPERVISOR|DISABLE_LAZY_INSTALLS)"
    r"|VIRTUAL_ENV|TMP|TEMP|PYTHON(UTF8|UNBUFFERED|IOENCODING|NOUSERSITE|DONTWRITEBYTECODE)"
)
_OF_THE_DESKTOP_APP = re.compile(
    r"HERMES_(DESKTOP\w*|PARENT_\w+|SPAWN|WEB_DIST|SERVE_HEADLESS|DASHBOARD_SESSION_TOKEN)|TERMINAL_CWD"
    r"|__CFBundleIdentifier|MallocNanoZone|ORIGINAL_XDG_CURRENT_DESKTOP|CHROME_DESKTOP"
)
_ITS_OWN = (
    "HERMES_", "_HERMES_", "TERMINAL_", "AUXILIARY_", "GATEWAY_RELAY_", "BROWSER_CDP_URL", "BROWSER_INACTIVITY_TIMEOUT",
    "AI_AGENT",
)  # fmt: skip
"""How the names start that Hermes sets while it runs."""
_ITS_SETTINGS = (
    "AWS_EC2_METADATA_DISABLED", "GATEWAY_ALLOW_ALL_USERS", "KMP_DUPLICATE_LIB_OK", "NO_COLOR",
    "OAUTHLIB_RELAX_TOKEN_SCOPE", "PYTHONPATH", "SPT_NOENV", "VERCEL_TELEMETRY_DISABLED",
)  # fmt: skip
"""It sets these too, each to a switch or a path."""
_USE_THE_SHELL = ("terminal", "file", "debugging")
_RUN_PYTHON = ("code_execution", "coding")


def checked_start(job: Job, layers: Layers) -> CheckedStart:
    def is_mark(name: str, value: str) -> bool:
        if name == "PYTHONPATH" and value:
            install = find_install(job)
            return all(
                really_within(each, [install.source, *install.build.hashed]) for each in value.split(":")
            )
        return _is_launchers(name, layers)

    loaded = {name for each in layers.envs.values() for name in each.values}
    return CheckedStart(service_variables(job, JobFiles()) | job.table.env, loaded, is_mark)


def scripts_starter(layers: Layers) -> "psutil.Process | None":
    """The Hermes whose script started this process. None if no script did."""
    import psutil

    folder, parents = os.path.realpath(f"{layers.root}/scripts"), psutil.Process().parents()
    # Another user's process may have no command line to read.
    commands = [each.as_dict(["cmdline"])["cmdline"] or [] for each in parents]
    if not (parents and any(really_within(word, [folder]) for word in commands[0] if word[:1] == "/")):
        return None
    # A gateway may hand a run to a worker, with all that it has set since its start.
    above = zip(parents[1:], commands[1:], strict=True)
    return next((each for each, words in above if "--external-worker-file" not in words), parents[-1])


def gained_variables(layers: Layers, env: Mapping[str, str]) -> str:
    """Since its start, as from a password manager. Empty where the job's commands cannot get them."""

    def is_named(name: str) -> bool:
        # Hermes turns its plain settings, and those of its chat platforms, into variables.
        of_platform = name.startswith(PLATFORM_VARIABLES) and not secret_variable(name, env[name])
        own = name.startswith(_ITS_OWN) or (name in _ITS_SETTINGS and holds_no_secret(env[name]))
        named = name in layers.variables or name in layers.config
        return named or own or of_platform or _is_launchers(name, layers)

    return "" if _gets_only_listed_variables(layers) else unnamed_variables(env, is_named)


def _is_launchers(name: str, layers: Layers) -> bool:
    """The desktop app's are known only where a check runs its backend too."""
    return bool(_OF_LAUNCHERS.fullmatch(name) or (layers.desktop and _OF_THE_DESKTOP_APP.fullmatch(name)))


def _gets_only_listed_variables(layers: Layers) -> bool:
    if layers.script_only or layers.backend != "local":
        return True
    confined = is_ours(layers.code.files.get(layers.shells[0], b"").decode(errors="replace"))
    return not any(
        has_toolset(layers, name) for name in (*_RUN_PYTHON, *(() if confined else _USE_THE_SHELL))
    )
