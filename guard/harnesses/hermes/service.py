"""The gateway that runs a profile's jobs, and the systemd unit or launchd agent that starts it."""

import glob
import hashlib
import itertools
import os
import re

from guard.harnesses import services
from guard.harnesses.documents import dig
from guard.harnesses.hermes.build import Release, find_install
from guard.policy.boundary import user_name
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand, within
from guard.policy.reading import decode, parse_yaml


def profile_folder(job: Job, job_files: JobFiles, process: dict[str, str]) -> str:
    root = expand(process.get("HERMES_HOME") or "~/.hermes", job.home, job.home)
    active = (job_files.read(f"{root}/active_profile") or b"").decode(errors="replace").strip()
    return f"{root}/profiles/{active}" if re.fullmatch(r"[\w-]+", active) and active != "default" else root


def top_folder(root: str) -> str:
    """The default profile's folder, which holds the others."""
    above = os.path.dirname(root)
    return os.path.dirname(above) if os.path.basename(above) == "profiles" else root


def gateway_folder(job: Job, job_files: JobFiles, root: str) -> str:
    """The profile whose gateway runs this one's jobs. A job then gets that profile's PATH and variables."""
    top = top_folder(root)
    named = sorted(glob.glob(f"{glob.escape(top)}/profiles/*/config.yaml"))
    if (
        job.table.entry != "gateway"
        or not named
        or not Release(find_install(job).source).serves_every_profile
    ):
        return root

    def stands_alone(folder: str) -> bool:
        data, name = job_files.read(f"{folder}/config.yaml") or b"", job_files.name(f"{folder}/config.yaml")
        return folder != top and bool(dig(parse_yaml(decode(data, name), name), "gateway", "standalone"))

    if stands_alone(root):
        return root
    folders = list(dict.fromkeys([root, top, *map(os.path.dirname, named)]))
    installed = (
        each for each in folders if any(map(job_files.read, _files(job, job_files, _suffix(job, each))))
    )
    running = (each for each in folders if os.path.exists(f"{each}/gateway.pid"))
    return next((each for each in itertools.chain(installed, running) if not stands_alone(each)), top)


def desktop_app_used(root: str) -> bool:
    """The desktop app runs due jobs too, whenever it is open and gets to them before a gateway does."""
    signs = ("logs/desktop.log", "desktop-build-stamp.json")
    return any(os.path.exists(f"{folder}/{sign}") for folder in (root, top_folder(root)) for sign in signs)


def service_files(job: Job, job_files: JobFiles) -> list[str]:
    """Weakest first, there or not."""
    serving = gateway_folder(job, job_files, profile_folder(job, job_files, job.table.env))
    own = _files(job, job_files, _suffix(job, serving))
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
