"""Whether this machine can build a chamber, found by building an empty one."""

import contextlib
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from guard.chamber.bubblewrap import Bubblewrap
from guard.chamber.protocol import World
from guard.chamber.scratch import scratch
from guard.errors import ChamberError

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


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "missing"]
    message: str
    fix: str = ""


def chamber() -> Finding:
    if sys.platform != "linux":
        return Finding("missing", f"A bubblewrap chamber needs Linux, not {platform.system()}.", "Use Linux.")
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
