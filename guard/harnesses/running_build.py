"""Whether a running process has the build that a check runs. It keeps the code that it started with."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from guard.harnesses.protocol import Build
from guard.policy.listing import PACKAGES
from guard.policy.paths import within


def code_of(build: Build) -> list[str]:
    """Its own alone. The system updates its interpreter, and a Python harness installs packages while it runs."""
    libraries = [path for path in build.hashed if path.endswith(("/site-packages", "/dist-packages"))]
    own = (path for path in build.hashed if path not in libraries)
    return [
        *(path for path in own if path.endswith(".py") or os.path.isdir(path)),
        *(path for library in libraries for path in _installed_in(library, build)),
    ]


def _installed_in(library: str, build: Build) -> list[str]:
    """What its installer put there together with the harness's main module."""
    mains = {os.path.relpath(root, library) for root in build.roots if root.endswith(".py")}
    for record in glob.glob(f"{glob.escape(library)}/*.dist-info/RECORD"):
        listed = {line.partition(",")[0] for line in Path(record).read_text(errors="replace").splitlines()}
        if listed & mains:
            tops = {name.partition("/")[0] for name in listed} - {"", "..", "__pycache__"}
            return [f"{library}/{name}" for name in sorted(tops)]
    return []


def is_part(program: str, build: Build) -> bool:
    """One Python loads another harness in each virtual environment, so there its folder decides."""
    real, hashed = os.path.realpath(program), set(map(os.path.realpath, build.hashed))
    if settings := _environment_of(program) or _environment_of(real):
        return os.path.realpath(settings) in hashed
    sources = (os.path.dirname(os.path.dirname(root)) for root in build.roots if root.endswith(".py"))
    return any(within(real, top) for top in (*hashed, *map(os.path.realpath, sources)))


def other_install(build: Build, commands: Sequence[Sequence[str]], loaded: Sequence[str]) -> str:
    """A file of another install that starts one of a process's commands, or that it has loaded. Empty if none is."""
    if not (build.code_found and any(map(os.path.isdir, build.hashed))):
        return ""
    starts = (word for words in commands for word in words[:3] if word.startswith("/"))
    names = re.compile(rf".*/({re.escape(os.path.basename(build.program))}|[^/]+\.(py|[mc]?js))")
    named = (word for word in starts if names.fullmatch(word) or _environment_of(word))
    # A plugin may bring packages of its own.
    packages = [path for path in loaded if PACKAGES & {*path.split("/")} and os.path.exists(path)]
    foreign = [] if any(is_part(path, build) for path in packages) else packages
    return next((path for path in (*named, *foreign) if not is_part(path, build)), "")


def _environment_of(program: str) -> str:
    settings = f"{os.path.dirname(os.path.dirname(program))}/pyvenv.cfg"
    return settings if os.path.isfile(settings) else ""
