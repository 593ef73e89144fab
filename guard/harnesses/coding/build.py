"""Find the files of an agent that is one binary or an npm package, behind whatever script starts it."""

import glob
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from guard.harnesses.launcher import beside_code, launch_paths, text_of
from guard.harnesses.protocol import Build, image_build
from guard.policy.file import Job

_PACKAGE = re.compile(r"(.*/node_modules)/(@[^/]+/)?[^/]+")

HELPERS = ("bwrap", "socat")
"""A harness builds its sandbox with these, from its PATH."""


def find_build(job: Job, default: str) -> Build:
    if job.table.image:
        return image_build(job, default)
    name = job.program or default
    found = shutil.which(name) or job.which(name)
    if not found:
        return Build("")
    program = os.path.abspath(found)
    # An in-house runner may itself be a script. Any other harness is a package or a binary.
    if not default or "/node_modules/" in os.path.realpath(program) or not text_of(program).startswith("#!"):
        return _own_build(job, program, default)
    paths = launch_paths(job, program)
    packaged = [path for path in paths if _PACKAGE.match(os.path.realpath(path)) and os.path.isfile(path)]
    _, binaries = beside_code(job, program, paths, ())
    started = [*packaged, *(path for path in reversed(binaries) if os.path.basename(path) != "node")][:1]
    inner = _own_build(job, started[0], default) if started else Build(program)
    texts, binaries = beside_code(job, program, paths, inner.mounts)
    return replace(
        inner,
        program=program,
        hashed=(*inner.hashed, *texts, *binaries),
        mounts=(*inner.mounts, *binaries),
        launchers=tuple(texts),
        roots=tuple(started) or (program,),
        code_found=bool(started),
    )


def _own_build(job: Job, program: str, default: str) -> Build:
    real = os.path.realpath(program)
    # A harness's own sandbox is made of these, so they are part of its build.
    helpers = [path for helper in HELPERS if (path := job.which(helper))]
    if not (package := _PACKAGE.match(real)):
        beside = glob.glob(f"{glob.escape(os.path.dirname(real))}/{default}-*") if default else []
        files = (program, *beside, *helpers)
        return Build(program, hashed=files, mounts=files)
    packages = _with_dependencies(package[0])
    node = [path for path in [job.which("node")] if path and real.endswith("js")]
    libraries = [f"{os.path.dirname(os.path.dirname(os.path.realpath(path)))}/lib" for path in node]
    return Build(
        program=program,
        version=str(_manifest(package[0]).get("version", "unknown")),
        hashed=(*packages, *node, *helpers),
        mounts=(program, *packages, *node, *libraries, *helpers),
    )


def _with_dependencies(package: str) -> list[str]:
    """Found as Node finds them. The native binary is one of them."""
    found, seen = [package], {os.path.realpath(package)}
    for folder in found:
        manifest = _manifest(folder)
        listed = (manifest.get(key) for key in ("dependencies", "optionalDependencies", "peerDependencies"))
        for name in (name for names in listed if isinstance(names, dict) for name in names):
            places = (f"{above}/node_modules/{name}" for above in (folder, *Path(folder).parents))
            nearest = next(filter(os.path.isdir, places), folder)
            if (real := os.path.realpath(nearest)) not in seen:
                seen.add(real)
                found.append(nearest)
    return found


def _manifest(package: str) -> dict[str, Any]:
    try:
        with open(f"{package}/package.json", "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):
        return {}
