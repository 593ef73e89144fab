"""Whether this machine can build a chamber, found by building an empty one."""

import contextlib
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from guard.app.pipeline.chambers import base_image, chamber_name
from guard.errors import ChamberError, InputError
from guard.harnesses.registry import adapter_for, job_named
from guard.policy.file import Config, Job
from guard.run.chamber.bubblewrap import Bubblewrap
from guard.run.chamber.protocol import World
from guard.run.chamber.scratch import scratch

_INSTALLERS = {
    "/usr/bin/dnf": "sudo dnf install",
    "/usr/bin/pacman": "sudo pacman -S",
    "/usr/bin/zypper": "sudo zypper install",
    "/sbin/apk": "sudo apk add",
}
# Each kernel setting, the value that forbids user namespaces, and one that allows them.
_SWITCHES = (
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)

_NESTS = ["sh", "-c", "! command -v unshare > /dev/null || unshare --map-root-user --mount --net true"]


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "missing"]
    message: str
    fix: str = ""


def chambers(config: Config | None) -> Iterator[Finding]:
    """Each kind of chamber that a job would use."""
    jobs = [job_named(config, name) for name in config.file.jobs if _resolves(config, name)] if config else []
    docked = [job for job in jobs if config and chamber_name(config, job) == "docker"]
    if len(docked) < len(jobs) or (not jobs and sys.platform == "linux"):
        yield chamber()
    if docked or sys.platform != "linux":
        yield from _engine(config, docked)


def _resolves(config: Config, name: str) -> bool:
    """A job's own mistakes are reported with the job."""
    with contextlib.suppress(InputError):
        return bool(chamber_name(config, job_named(config, name)))
    return False


def _engine(config: Config | None, jobs: list[Job]) -> Iterator[Finding]:
    from guard.run.chamber.docker.run import NESTING
    from guard.run.engine.connection import connected
    from guard.run.engine.images import inspect
    from guard.run.engine.leases import leased

    try:
        with connected() as api, leased(api) as lease:
            bases = [base_image(config, job, adapter_for(job).build) for job in jobs if config]
            for name in filter(None, (*(job.table.image for job in jobs), *bases)):
                inspect(api, name)
            yield Finding("ok", "A Docker engine answers, and has the images.")
            for name in bases[:1]:
                nesting = lease.container(name, _NESTS, {"CapDrop": ["ALL"]} | NESTING, user="1000:1000")
                yield from _nesting(*lease.run(nesting))
    except ChamberError as error:
        yield Finding("missing", f"A Docker chamber cannot be built: {error.cause}.", error.advice)
    except InputError as error:
        yield Finding("missing", str(error))


def _nesting(status: int, said: str) -> Iterator[Finding]:
    if status:
        yield Finding(
            "warning",
            f"No sandbox or container can start inside a Docker chamber: {said.strip()[-200:]}",
            "Allow user namespaces in the engine's kernel. For Colima: "
            "colima ssh -- sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0",
        )


def chamber() -> Finding:
    if sys.platform != "linux":
        return Finding(
            "missing",
            f"A bubblewrap chamber needs Linux, not {platform.system()}.",
            'Set chamber = "docker".',
        )
    world = World(home="/home/job", workdir="/home/job", user="job", uid=1000, argv=["/bin/true"], env={})
    try:
        with scratch() as folder:
            (folder / "root").mkdir()
            launch = Bubblewrap().prepare(world, folder / "root")
            done = subprocess.run(
                [*launch.network, *launch.harness], capture_output=True, env={}, timeout=60, check=False
            )
    except ChamberError as error:
        installer = next((v for k, v in _INSTALLERS.items() if os.path.exists(k)), "sudo apt-get install")
        return Finding("missing", f"{str(error).partition(' (')[0]}.", f"{installer} bubblewrap util-linux")
    except (OSError, subprocess.TimeoutExpired) as error:
        return Finding("missing", f"A chamber cannot be built: {error}.", "Set TMPDIR to a folder with room.")
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-200:]
        return Finding("missing", f"A chamber does not start: {said}", namespace_fix(Path("/proc/sys")))
    return Finding("ok", "A chamber starts.")


def namespace_fix(settings: Path) -> str:
    for name, forbids, allows in _SWITCHES:
        with contextlib.suppress(OSError):
            if (settings / name.replace(".", "/")).read_text().strip() == forbids:
                return f"echo {name}={allows} | sudo tee /etc/sysctl.d/60-guard.conf && sudo sysctl --system"
    return (
        "Allow user namespaces here. For a container: "
        "--security-opt seccomp=unconfined --security-opt systempaths=unconfined"
    )
