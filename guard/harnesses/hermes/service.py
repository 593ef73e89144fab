"""The systemd unit or launchd agent that starts a profile's gateway. It is the process layer on most machines."""

import hashlib
import os
import re

from guard.config.boundary import user_name
from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.config.paths import expand, within
from guard.harnesses import services


def profile_folder(job: Job, job_files: JobFiles, process: dict[str, str]) -> str:
    root = expand(process.get("HERMES_HOME") or "~/.hermes", job.home, job.home)
    active = (job_files.read(f"{root}/active_profile") or b"").decode(errors="replace").strip()
    return f"{root}/profiles/{active}" if re.fullmatch(r"[\w-]+", active) and active != "default" else root


def service_files(job: Job, job_files: JobFiles) -> list[str]:
    """Weakest first, there or not."""
    own = _files(job, job_files, _suffix(job, profile_folder(job, job_files, job.table.env)))
    # The default service follows `active_profile`, so it serves a profile that has none of its own.
    follows = "HERMES_HOME" not in job.table.env and not any(map(job_files.read, own))
    return _files(job, job_files, "") if follows else own


def service_variables(job: Job, job_files: JobFiles) -> dict[str, str]:
    paths = service_files(job, job_files) if job.table.entry == "gateway" else []
    found = services.service_variables(job.home, job_files, paths, "hermes gateway install")
    return {name: value for name, value in found.items() if name != "VIRTUAL_ENV"}


def _suffix(job: Job, root: str) -> str:
    """As Hermes 0.19.0 names its services."""
    usual, real = os.path.realpath(f"{job.home}/.hermes"), os.path.realpath(root)
    if os.path.basename(os.path.dirname(real)) == "profiles":
        return f"-{os.path.basename(real)}"
    return (
        f"-{hashlib.sha256(os.fsencode(real)).hexdigest()[:8]}"
        if real != usual and within(real, usual)
        else ""
    )


def _files(job: Job, job_files: JobFiles, suffix: str) -> list[str]:
    system = f"/etc/systemd/system/hermes-gateway{suffix}.service"
    owner = re.search(rb"(?m)^User=(\S+)", job_files.read(system) or b"")
    ours = owner and owner[1].decode(errors="replace") == user_name(job.uid)
    return [
        *([system] if ours else []),
        *services.user_unit(job.home, f"hermes-gateway{suffix}.service"),
        f"{job.home}/Library/LaunchAgents/ai.hermes.gateway{suffix}.plist",
    ]
