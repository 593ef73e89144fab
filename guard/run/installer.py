"""Install Python packages with uv, into folders of the guard's own."""

import os
import subprocess
import sys
from pathlib import Path

import uv

from guard.errors import ChamberError


def run_uv(cache: Path, *arguments: str) -> str:
    """Returns uv's complaint, or nothing when it worked."""
    # The system's certificates, as pip would use behind a company mirror.
    env = {"UV_SYSTEM_CERTS": "1", "UV_CACHE_DIR": str(cache / "uv")} | dict(os.environ)
    command = [uv.find_uv_bin(), "--quiet", *arguments]
    done = subprocess.run(
        command, cwd=cache, env=env, capture_output=True, text=True, umask=0o022, check=False
    )
    return (" ".join(done.stderr.split())[-400:] or "uv failed.") if done.returncode else ""


def install_for_linux(
    packages: list[str], folder: Path, cache: Path, python: str, machine: str, musl: bool
) -> None:
    """For an image's Python, whatever this machine is."""
    platform = f"{machine}-unknown-linux-{'musl' if musl else 'gnu'}"
    options = ["--python", sys.executable, "--python-version", python, "--python-platform", platform]
    if said := run_uv(
        cache, "pip", "install", "--target", str(folder), "--link-mode=copy", *options, *packages
    ):
        raise ChamberError(
            f"{packages[0]} could not be installed for Linux: {said}",
            "The first check needs a package index; UV_DEFAULT_INDEX names a mirror.",
        )
