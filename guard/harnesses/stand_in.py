"""For a build that cannot run on Linux, as a Mac's cannot: what runs in its place."""

import contextlib
import glob
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from guard.errors import ChamberError
from guard.harnesses import python_stand_in
from guard.harnesses.documents import digest
from guard.harnesses.packages import Npm, Package, PyPI
from guard.harnesses.programs import MACH_O
from guard.harnesses.protocol import Build
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.text import short_id, some

if TYPE_CHECKING:
    from guard.run.chamber.docker.chamber import StandIn
    from guard.run.chamber.docker.images import Platform

_FINISHED = "finished"
_OWN_IMAGE = "Put the harness in a Linux image, and name it with `image` in the job's table."


def foreign(build: Build) -> bool:
    return sys.platform != "linux" or any(map(_is_mach_o, build.hashed))


def _is_mach_o(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) in MACH_O


def install(job: Job, package: Package | None, build: Build, cache: Path, platform: "Platform") -> "StandIn":
    if isinstance(package, PyPI):
        return _own_code(job, package, build, cache, platform)
    return _same_version(job, package, build, cache, platform)


@contextlib.contextmanager
def _folder(job: Job, version: str, cache: Path, platform: "Platform") -> Iterator[Path]:
    """It is empty unless an earlier check has finished it."""
    import filelock

    folder = cache / "stand-ins" / f"{job.table.harness}-{version}-{platform.machine}-{platform.python}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(cache / "stand-ins.lock"):
        if not (folder / _FINISHED).exists():
            for older in folder.parent.glob(f"{job.table.harness}-*"):
                shutil.rmtree(older)
            folder.mkdir()
        yield folder


def _write_launch(folder: Path, command: str) -> None:
    from guard.run.chamber.docker.chamber import STAND_IN

    (folder / "launch").write_text(f'#!/bin/sh\nexec {command.replace("{top}", STAND_IN)} "$@"\n')
    (folder / "launch").chmod(0o755)


def _own_code(job: Job, package: PyPI, build: Build, cache: Path, platform: "Platform") -> "StandIn":
    from guard.run.chamber.docker.chamber import StandIn

    lacking: list[str] = []
    version = short_id("own", *build.roots, *python_stand_in.compiled_packages(build))
    with _folder(job, version, cache, platform) as folder:
        if not (folder / _FINISHED).exists():
            lacking = python_stand_in.fill(folder, package, build, platform)
            start = f"import sys; from {package.module} import main; sys.exit(main())"
            _write_launch(folder, f"{{top}}/bin/python3 -P -c '{start}'")
            # The next check looks again for what this one did not find.
            if not lacking:
                (folder / _FINISHED).touch()
    own = (path for path in build.hashed if path not in (build.program, *build.launchers))
    code = tuple(path for path in own if not _is_mach_o(path))
    return StandIn(folder, *python_stand_in.described(build, platform, lacking), code)


def _same_version(
    job: Job, package: Npm | None, build: Build, cache: Path, platform: "Platform"
) -> "StandIn":
    from guard.run.chamber.docker.chamber import StandIn

    harness = job.table.harness
    # An installer may name each binary after its version.
    named = re.search(r"/(\d+\.\d+\.\d+)(/|$)", os.path.realpath(build.program))
    version = named[1] if named and build.version == "unknown" else build.version
    if package is None or not re.fullmatch(r"\d[\w.+-]*", version):
        raise ChamberError(
            "this build cannot run on Linux, and has no known version to install there", _OWN_IMAGE
        )
    with _folder(job, version, cache, platform) as folder:
        if not (folder / _FINISHED).exists():
            _write_launch(folder, _npm(job, package, version, folder, platform))
            (folder / _FINISHED).touch()
    pairs = _source_pairs(package, build, folder)
    differing = {name: _hash(own) for name, own, other in pairs if _hash(own) != _hash(other)}
    compared = f"{len(pairs) - len(differing)} of {len(pairs)} source files match"
    # Named without the version, so that one acceptance lasts across upgrades.
    message = "This build cannot run on Linux, so the same version for Linux stood in for it. "
    message += "Its own sandbox and the system's programs may behave differently here."
    caveats = [Caveat(Unseen.STAND_IN, subject=harness, fact=message)]
    if differing:
        message = f"The stand-in's source differs from this build's: {some(differing, 5)}."
        caveats.append(
            Caveat(
                Unseen.STAND_IN, subject=f"{digest(differing)}", fact=message, fix="Reinstall the harness."
            )
        )
    said = compared if pairs else "there is no source to compare"
    return StandIn(folder, f"The harness: a stand-in, {harness} {version} for Linux; {said}", caveats)


def _npm(job: Job, package: Npm, version: str, folder: Path, platform: "Platform") -> str:
    name, command = package.name, package.start
    cpu = "arm64" if platform.machine == "aarch64" else "x64"
    if not (npm := shutil.which("npm") or job.which("npm")):
        raise ChamberError(f"npm is needed to install {name} for Linux", "Install Node.js, and check again.")
    options = ["--no-audit", "--no-fund", "--ignore-scripts", "--os=linux", f"--cpu={cpu}", "--libc=glibc"]
    env = os.environ | {"PATH": f"{os.path.dirname(npm)}:{os.environ.get('PATH', '')}"}
    argv = [npm, "install", *options, "--prefix", str(folder), f"{name}@{version}"]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        said = " ".join(done.stderr.split())[:300]
        raise ChamberError(f"{name} {version} could not be installed for Linux: {said}", _OWN_IMAGE)
    return command.format(package=f"{{top}}/node_modules/{name}", cpu=cpu)


def _source_pairs(package: Npm, build: Build, folder: Path) -> list[tuple[str, Path, Path]]:
    """Each source file of the stand-in, with the same file of the real build."""
    top = folder / "node_modules" / package.name
    names = glob.glob("**/*js", root_dir=top, recursive=True)
    places = [place for path in build.hashed for place in (Path(path), Path(path).parent)]
    own = next((place for place in places if (place / "package.json").exists()), None)
    return [(name, own / name, top / name) for name in sorted(names) if (top / name).is_file()] if own else []


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
