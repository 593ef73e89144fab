"""A Python harness runs on Linux as it is installed. Only its interpreter and its compiled packages are replaced."""

import glob
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from guard.errors import ChamberError
from guard.harnesses.launcher import text_of
from guard.harnesses.packages import PyPI
from guard.harnesses.protocol import Build
from guard.policy.declared import Caveat, Unseen
from guard.text import count, some

if TYPE_CHECKING:
    from guard.run.chamber.docker.images import Platform

_OF_A_MAC = re.compile(r"(?i)pyobjc|mlx|macfsevents")
"""A program loads these only on a Mac, and they have no build for Linux."""


def python_version(build: Build) -> str:
    """Empty if none of its folders tells."""
    return next(iter(re.findall(r"/lib/python(3\.\d+)/", "\n".join(build.roots))), "")


def compiled_packages(build: Build) -> list[str]:
    """Each as NAME==VERSION."""
    records = (path for top in build.roots for path in glob.glob(f"{glob.escape(top)}/*.dist-info"))
    compiled = (each for each in records if re.search(r"(?m)^Tag: .*(?<!-any)$", text_of(f"{each}/WHEEL")))
    names = (os.path.basename(each).removesuffix(".dist-info").replace("-", "==") for each in compiled)
    return sorted(name for name in names if not _OF_A_MAC.match(name))


def fill(folder: Path, package: PyPI, build: Build, platform: "Platform") -> list[str]:
    """Make an environment that leads to the build's own files. Returns the packages that Linux has no build of."""
    main = f"/{package.module.replace('.', '/')}.py"
    packages = folder / f"lib/python{platform.python}/site-packages"
    packages.mkdir(parents=True)
    # A checkout's code comes before any copy of it among the packages.
    own = sorted(build.roots, key=lambda path: not path.endswith(main))
    (packages / "own.pth").write_bytes(b"".join(os.fsencode(f"{path.removesuffix(main)}\n") for path in own))
    wanted = compiled_packages(build)
    (folder / "compiled").mkdir()
    if not wanted or not (failure := _install(wanted, folder, platform)):
        return []
    lacking = [each for each in wanted if _install([each], folder, platform)]
    if lacking == wanted:
        raise failure
    return lacking


def _install(wanted: list[str], folder: Path, platform: "Platform") -> ChamberError | None:
    from guard.run.installer import install_for_linux

    try:
        listed = [*wanted, "--no-deps", "--only-binary=:all:"]
        install_for_linux(
            listed, folder / "compiled", folder.parents[1], platform.python, platform.machine, platform.musl
        )
    except ChamberError as error:
        return error
    return None


def described(build: Build, platform: "Platform", lacking: list[str]) -> tuple[str, list[Caveat]]:
    """The receipt's line, and the gaps."""
    replaced = count(len(compiled_packages(build)) - len(lacking), "compiled package")
    fact = f"The harness ran without {some(lacking, 9)}, of which no build for Linux was found. It may lack a tool."
    fix = "Remove any that it does not use. Or set base_image to an image with the harness's own Python version."
    gap = Caveat(
        Unseen.STAND_IN, subject=" ".join(each.partition("=")[0] for each in lacking), fact=fact, fix=fix
    )
    line = f"The harness: its own code, with Linux's Python {platform.python} and builds of {replaced}"
    return line, [gap] * bool(lacking)
