"""How the variables of a running Hermes differ from those that a check gave it."""

from collections.abc import Mapping

from guard.harnesses.confined_shell import is_ours
from guard.harnesses.hermes.knowledge import PLATFORM_VARIABLES
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.overview import has_toolset
from guard.policy.file import Job
from guard.policy.paths import with_home
from guard.policy.secrets import secret_variable
from guard.policy.unnamed_variables import holds_no_secret, unnamed_variables

_PERMISSIONS = (
    "HERMES_WRITE_SAFE_ROOT", "HERMES_YOLO_MODE", "HERMES_ALLOW_PRIVATE_URLS", "HERMES_IGNORE_USER_CONFIG",
    "HERMES_SAFE_MODE", "HERMES_MANAGED_DIR",
)  # fmt: skip
"""Variables that decide what a job may do, and that Hermes does not set from its own settings."""
_ITS_OWN = (
    "HERMES_", "_HERMES_", "TERMINAL_", "AUXILIARY_", "GATEWAY_RELAY_", "BROWSER_CDP_URL", "BROWSER_INACTIVITY_TIMEOUT",
    "AI_AGENT", "PYTHONIOENCODING",
)  # fmt: skip
"""How the names start that Hermes sets by itself."""
_ITS_SETTINGS = (
    "AWS_EC2_METADATA_DISABLED", "GATEWAY_ALLOW_ALL_USERS", "GIT_SSL_CAINFO", "KMP_DUPLICATE_LIB_OK", "NO_COLOR",
    "OAUTHLIB_RELAX_TOKEN_SCOPE", "PYTHONPATH", "PYTHONUTF8", "PYTHONUNBUFFERED", "VERCEL_TELEMETRY_DISABLED",
    "VIRTUAL_ENV", "TMP", "TEMP",
)  # fmt: skip
"""It sets these too, each to a switch or a path."""
_USE_THE_SHELL = ("terminal", "file", "debugging")
_RUN_PYTHON = ("code_execution", "coding")


def other_permission(job: Job, layers: Layers, env: Mapping[str, str]) -> str:
    of_files = {name for each in layers.envs.values() for name in each.values}
    for name in (name for name in _PERMISSIONS if name not in of_files):
        if env.get(name, "") != with_home(layers.process.get(name, ""), job.home):
            return f"has another {name} than its service or the job's `env`"
    return ""


def new_variables(layers: Layers, env: Mapping[str, str]) -> str:
    """Empty where the job's commands cannot get them."""

    def is_named(name: str) -> bool:
        # Hermes turns its plain settings, and those of its chat platforms, into variables.
        of_platform = name.startswith(PLATFORM_VARIABLES) and not secret_variable(name, env[name])
        own = name.startswith(_ITS_OWN) or (name in _ITS_SETTINGS and holds_no_secret(env[name]))
        return name in layers.variables or name in layers.config or own or of_platform

    return "" if _gets_only_listed_variables(layers) else unnamed_variables(env, is_named)


def _gets_only_listed_variables(layers: Layers) -> bool:
    if layers.script_only or layers.backend != "local":
        return True
    confined = is_ours(layers.code.files.get(layers.shells[0], b"").decode(errors="replace"))
    return not any(
        has_toolset(layers, name) for name in (*_RUN_PYTHON, *(() if confined else _USE_THE_SHELL))
    )
