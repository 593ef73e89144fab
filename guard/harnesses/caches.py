"""A job gets caches of its own. Other projects install from the usual ones, and would run what it left there."""

from collections.abc import Iterable, Iterator

from guard.harnesses.remedy import Remedy, Trouble
from guard.policy.file import Job
from guard.policy.listing import JOBS_CACHES
from guard.policy.paths import within
from guard.policy.sensitive import KEPT_FOLDER
from guard.text import some

CACHE_VARIABLES = {
    "npm": "npm_config_cache",
    "uv": "UV_CACHE_DIR",
    "pip": "PIP_CACHE_DIR",
    "pypoetry": "POETRY_CACHE_DIR",
    "yarn": "YARN_CACHE_FOLDER",
    "go-build": "GOCACHE",
    "pre-commit": "PRE_COMMIT_HOME",
}
QUIET_NPM = {"npm_config_update_notifier": "false"}
"""With this, npm does not ask its registry for a newer release of itself."""


def own_cache_for(job: Job, path: str) -> str:
    """The job's own folder in place of the usual cache that holds this path. Empty if none holds it."""
    usual = {
        name: f"{job.home}/.npm" if name == "npm" else f"{job.home}/.cache/{name}" for name in CACHE_VARIABLES
    }
    return next((_folder(job, name) for name, folder in usual.items() if within(path, folder)), "")


def cache_variables(trouble: Trouble) -> dict[str, str]:
    folders = {variable: _folder(trouble.job, name) for name, variable in CACHE_VARIABLES.items()}
    return {variable: folder for variable, folder in folders.items() if folder in trouble.needed("write")}


def cache_files(folders: Iterable[str]) -> dict[str, bytes]:
    """A patch makes a folder only with a file in it."""
    return {f"{folder}/.keep": KEPT_FOLDER for folder in folders}


def own_caches(trouble: Trouble) -> Iterator[Remedy]:
    """For a harness that a crontab line starts."""
    if variables := cache_variables(trouble):
        env = trouble.job.table.env | variables
        yield Remedy(
            f"{some(map(trouble.short, variables.values()))} in place of your own cache",
            lambda job_files: cache_files(variables.values()),
            launch={} if env == trouble.job.table.env else {"env": env},
        )


def quiet_npm(trouble: Trouble) -> Iterator[Remedy]:
    """For a harness that ends a command when it asks for a host that is not allowed."""
    env = QUIET_NPM | trouble.job.table.env | cache_variables(trouble)
    uses_npm = {"npm", "npx"}.intersection(trouble.programs) or CACHE_VARIABLES["npm"] in env
    if uses_npm and trouble.hosts and env != trouble.job.table.env:
        yield Remedy("no update check by npm", lambda job_files: {}, launch={"env": env})


def _folder(job: Job, name: str) -> str:
    return f"{job.home}/{JOBS_CACHES}/{job.plain_name}/{name}"
