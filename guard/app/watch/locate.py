"""Name guard.toml and the guard itself so that they are found from any folder, and from a service."""

import itertools
import os
import sys
from pathlib import Path

import platformdirs


def config_path(given: Path | None) -> Path:
    """The file that `load_config` would read, whether or not it can."""
    usual = [Path("guard.toml"), users_config()]
    return Path(os.path.abspath(given or next(filter(os.path.exists, usual), usual[0])))


def config_among(words: list[str]) -> Path | None:
    """What `--config` names in a command line that could not be parsed."""
    parts = (part for word in words for part in word.split("=", 1))
    return next((Path(value) for flag, value in itertools.pairwise(parts) if flag == "--config"), None)


def users_config() -> Path:
    return platformdirs.user_config_path("guard") / "guard.toml"


def guard_command(config: Path) -> list[str]:
    # With -I, neither a `guard.py` in the working folder nor a PYTHONPATH can stand in for the guard.
    return [sys.executable, "-I", "-m", "guard", "--config", str(config)]


def guard_environment() -> dict[str, str]:
    """The variables that decide which state folder and which harness the guard finds."""
    kept = {name: os.environ[name] for name in ("PATH", "XDG_STATE_HOME") if os.environ.get(name)}
    return {"HOME": str(Path.home())} | kept
