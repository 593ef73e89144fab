"""Find the files of an agent that is one binary or an npm package, without running it."""

import glob
import json
import os
import re
import shutil

from guard.config.file import Job
from guard.harnesses.protocol import Build


def find_build(job: Job, default: str) -> Build:
    name = job.program or default
    found = shutil.which(name) or job.which(name)
    if not found:
        return Build("")
    program, real = os.path.abspath(found), os.path.realpath(found)
    # A harness's own sandbox is made of these, so they are part of its build.
    helpers = [path for helper in ("bwrap", "socat") if (path := job.which(helper))]
    package = re.match(r"(.*/node_modules)/(@[^/]+/)?[^/]+", real)
    if not package:
        beside = glob.glob(f"{glob.escape(os.path.dirname(real))}/{default}-*") if default else []
        files = (program, *beside, *helpers)
        return Build(program, hashed=files, mounts=files)
    # The native binary comes in a package beside the launcher's, named for the platform.
    packages = [package[0], *glob.glob(f"{glob.escape(package[0])}-linux-*")]
    node = [path for path in [job.which("node")] if path and real.endswith("js")]
    libraries = [f"{os.path.dirname(os.path.dirname(os.path.realpath(path)))}/lib" for path in node]
    return Build(
        program=program,
        version=_version(package[0]),
        hashed=(*packages, *node, *helpers),
        mounts=(program, package[1], *node, *libraries, *helpers),
    )


def _version(package: str) -> str:
    try:
        with open(f"{package}/package.json", "rb") as file:
            return str(json.load(file)["version"])
    except (OSError, ValueError, KeyError):
        return "unknown"
