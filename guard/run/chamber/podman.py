"""A disposable container engine for one run: podman, inside the chamber, as the harness's own user.

It has no daemon and no privilege, sees only the synthetic tree, and ends with the chamber.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from guard.errors import ChamberError
from guard.policy.secrets import DUMMY, secret_name
from guard.run.chamber.protocol import Containers, World
from guard.run.chamber.scratch import remove
from guard.run.chamber.tree import hand_over
from guard.run.witness.files import Tree
from guard.run.witness.spec import CA_FILE

if TYPE_CHECKING:
    from guard.run.engine.images import Image

SUBSTITUTION = (
    "The job's container engine: a disposable podman in the chamber, on the files of the job's image, "
    "which are made to trust the witness's certificates"
)
CGROUPS = "/sys/fs/cgroup"
"""crun wants a file system of its own there, even with cgroups off."""

PROGRAMS = ("podman", "crun", "conmon", "catatonit")
_PATH = "/usr/local/bin:/usr/bin"
_TOP = "/opt/guard/engine"
_UNUSED_SECONDS = 30 * 86400
# A container with a network gets the chamber's, where the witness is.
_CONTAINERS = """[containers]
netns = "host"
cgroups = "disabled"
cgroupns = "host"
log_driver = "none"
default_sysctls = []
keyring = false
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
lock_type = "file"
"""
_STORAGE = f"""[storage]
driver = "overlay"
graphroot = "{_TOP}/store"
rootless_storage_path = "{_TOP}/store"
runroot = "{_TOP}/run"
"""


def image_to_run(name: str) -> "Image":
    """Raises ChamberError where there is no engine or no such image. Podman is each chamber's own affair."""
    from guard.run.engine.images import find_image

    return find_image(name)


def with_engine(world: World, wanted: Containers, cache: Path) -> World:
    """For bubblewrap: this machine's podman, on the image as unpacked in `cache`."""
    if missing := [program for program in PROGRAMS if not shutil.which(program, path=_PATH)]:
        raise ChamberError(
            f"a disposable engine takes podman, and this machine has no {', '.join(missing)}",
            "Run: sudo apt-get install podman crun catatonit. Or check with --chamber docker.",
        )
    image = image_to_run(wanted.image)
    rootfs = _unpacked(image.id, cache / "images")
    _make_workdir(rootfs, wanted.workdir)
    return with_command(replace(world, mounts=world.mounts | {str(rootfs)}), wanted, image, str(rootfs))


def with_command(world: World, wanted: Containers, image: "Image", rootfs: str) -> World:
    """Give the harness a `docker` command that runs podman on `rootfs`, where the image's files are."""
    variables = [f"--env={name}={DUMMY if secret_name(name) else value}" for name, value in image.env.items()]
    # A container that did not trust the witness would fail at HTTPS, and that would look like a block.
    trust = [f"--env={name}={value}" for name, value in world.env.items() if value == CA_FILE]
    trust += [f"--volume={CA_FILE}:{CA_FILE}:ro"]
    settings = {
        "top": [_TOP],
        "image": [wanted.image],
        "in_its_place": [*variables, *trust, "--rootfs", f"{rootfs}:O"],
        "volumes": list(wanted.volumes),
    }
    head = "".join(f"{name}=({shlex.join(words)})\n" for name, words in settings.items())
    files = {
        f"{_TOP}/docker": f"#!/bin/bash\n{head}{Path(__file__).with_name('podman.sh').read_text()}",
        f"{_TOP}/containers.conf": _CONTAINERS,
        f"{_TOP}/storage.conf": _STORAGE,
        "/etc/containers/policy.json": '{"default": [{"type": "reject"}]}',
    }
    return replace(
        world,
        env=world.env | {wanted.variable: f"{_TOP}/docker"},
        files=world.files | {path: text.encode() for path, text in files.items()},
        executables=world.executables | {f"{_TOP}/docker"},
        folders=world.folders | {f"{_TOP}/run"},
    )


def raise_failure(root: Path) -> None:
    """After a run, if one of its containers did not start or did not last."""
    if said := Tree(str(root)).read(f"{_TOP}/run/failed").decode(errors="replace").strip():
        raise ChamberError(
            f"the job's container did not work: {said.splitlines()[0][:300]}",
            "Check its terminal.docker_* settings. Its image needs bash, and podman Linux 5.11 or later.",
        )


def _unpacked(image: str, cache: Path) -> Path:
    """Unpacked once, and shown read-only under each container's own layer."""
    from guard.run.engine.connection import connected
    from guard.run.engine.leases import leased

    cache.mkdir(parents=True, exist_ok=True)
    rootfs, partial = cache / image.partition(":")[2][:32], cache / "partial"
    with filelock.FileLock(cache.with_suffix(".lock")):
        for old in cache.iterdir():
            if old == partial or (old != rootfs and time.time() - old.stat().st_mtime > _UNUSED_SECONDS):
                remove(old)
        if not rootfs.exists():
            partial.mkdir(0o755)
            with connected() as api, leased(api) as lease:
                container = lease.container(image, ["/bin/true"], {})
                options = ["--no-same-owner", "--no-same-permissions", "--anchored", "--exclude=dev/*"]
                unpack = [
                    shutil.which("tar", path="/usr/bin:/bin") or "tar",
                    "-x",
                    "-C",
                    str(partial),
                    *options,
                ]
                with subprocess.Popen(
                    unpack, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, umask=0o022
                ) as tar:
                    assert tar.stdin
                    with contextlib.suppress(BrokenPipeError), tar.stdin:
                        tar.stdin.writelines(api.export(container))
            if tar.returncode:
                raise ChamberError("the job's image could not be unpacked", f"Make room in {cache}.")
            hand_over(partial)
            partial.rename(rootfs)
        os.utime(rootfs)
    return Path(os.path.realpath(rootfs))


def _make_workdir(rootfs: Path, workdir: str) -> None:
    """Docker makes a missing one and podman does not. An image's link must not lead us out of it."""
    here = rootfs
    for part in Path(workdir).parts[1:]:
        here /= part
        if here.is_symlink():
            return
        if not here.exists():
            here.mkdir(exist_ok=True)
            hand_over(here)
