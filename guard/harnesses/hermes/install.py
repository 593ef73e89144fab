"""Install the pinned Hermes into the guard's cache, for the demo and the tests."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import filelock

from guard.errors import GuardError
from guard.run.installer import run_uv

VERSION = "0.19.0"


def install_hermes(cache: Path, tell: Callable[[str], None]) -> Path:
    folder = cache / f"hermes-{VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(cache / "install.lock"):
        if not ((folder / "installed").exists() and (folder / "bin" / "python").exists()):
            tell(f"Installing hermes-agent {VERSION} into {folder}")
            shutil.rmtree(folder, ignore_errors=True)
            python = os.path.realpath(sys.executable) if sys.version_info < (3, 14) else ">=3.11,<3.14"
            _uv(cache, "venv", "--python", python, str(folder))
            # Copies, so that nothing done to this environment can reach uv's cache or another one.
            options = ["--compile-bytecode", "--link-mode=copy", "--python", str(folder / "bin" / "python")]
            _uv(cache, "pip", "install", *options, f"hermes-agent[mcp]=={VERSION}")
            (folder / "installed").touch()
    return folder / "bin" / "hermes"


def _uv(folder: Path, *arguments: str) -> None:
    if said := run_uv(folder, *arguments):
        raise GuardError(
            f"Hermes could not be installed: {said} "
            "It needs Python 3.11 to 3.13 and a package index; UV_DEFAULT_INDEX names a mirror."
        )
