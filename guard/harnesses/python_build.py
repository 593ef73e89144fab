"""Tell a Python harness's interpreter, packages and own code from the files that its launch goes through."""

import glob
import json
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from guard.harnesses.launcher import beside_code, launch_paths, text_of
from guard.harnesses.packages import PyPI
from guard.harnesses.protocol import Build, image_build
from guard.policy.file import Job

_LIBRARY = re.compile(r"(.*/(?:site|dist)-packages)(?:/|$)")
_RUNTIME = ("bin", "lib", "lib64", "locales", "optional-mcps", "skills", "pyvenv.cfg")
_DATA = ("locales", "skills", "plugins", "optional-mcps", "pyproject.toml")


@dataclass(frozen=True)
class Install:
    build: Build
    source: str = ""
    """The folder that holds its top package."""
    writable: tuple[str, ...] = ()
    """Folders in which a new file would become part of the harness."""


def find_python_install(job: Job, package: PyPI, hints: Iterable[str] = ()) -> Install:
    if job.table.image:
        return Install(image_build(job, package.program))
    name = job.program or package.program
    if not (found := shutil.which(name) or job.which(name)):
        return Install(Build(""))
    program, main = os.path.abspath(found), package.module.replace(".", "/") + ".py"
    paths = launch_paths(job, program, hints)
    pythons = [p for p in paths if re.fullmatch(r"python[\d.]*", os.path.basename(p)) and _is_binary(p)]
    around = dict.fromkeys(each for path in paths for each in (path, _up(path, 1), _up(path, 2)))
    environments = [folder for folder in around if os.path.isfile(f"{folder}/pyvenv.cfg")]
    libraries = _libraries(job, paths, environments, main)
    loaded = [path.removesuffix(f"/{main}") for path in reversed(paths) if path.endswith(f"/{main}")]
    possible = dict.fromkeys([*loaded, *around, *libraries, *_editable_sources(libraries, package)])
    sources = [folder for folder in possible if os.path.isfile(f"{folder}/{main}")]
    # A source checkout may also hold the operator's own files, so only its code is taken.
    checkouts = [folder for folder in sources if folder not in libraries]
    code = [entry for folder in checkouts for entry in _code_in(folder)]
    bases = [*(_up(os.path.realpath(python), 2) for python in pythons), *map(_virtual_home, environments)]
    shown = [*pythons, *_runtime([*environments, *bases], job.home), *libraries, *code]
    texts, binaries = beside_code(job, program, paths, shown)
    settings = [f"{folder}/pyvenv.cfg" for folder in environments]
    build = Build(
        program=program,
        version=_version(sources[0], package) if sources else "unknown",
        hashed=(program, *texts, *map(os.path.realpath, pythons), *settings, *libraries, *code, *binaries),
        mounts=(*([] if program in texts else [program]), *dict.fromkeys(shown), *binaries),
        launchers=tuple(texts),
        roots=(*libraries, *(f"{folder}/{main}" for folder in sources)),
        code_found=bool(pythons and sources),
    )
    writable = (*(f"{folder}/bin" for folder in environments), *checkouts)
    return Install(build, next(iter(sources), ""), writable)


def _up(path: str, levels: int) -> str:
    return os.path.normpath(path + "/.." * levels)


def _is_binary(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK) and not text_of(path).startswith("#!")


def _libraries(job: Job, paths: list[str], environments: list[str], main: str) -> list[str]:
    """The folders of packages. Outside a virtual environment, only if the harness is among them."""
    own = [
        hit for each in environments for hit in glob.glob(f"{glob.escape(each)}/lib/python3*/site-packages")
    ]
    own += [found[1] for path in paths if (found := _LIBRARY.match(path)) and os.path.isdir(found[1])]
    if not environments:
        prefixes = [f"{job.home}/.local", "/usr/local", *(_up(path, 2) for path in paths)]
        patterns = (f"{glob.escape(each)}/lib/python3*/*-packages/{main}" for each in dict.fromkeys(prefixes))
        own += [hit.removesuffix(f"/{main}") for pattern in patterns for hit in glob.glob(pattern)]
    return list({os.path.realpath(folder): folder for folder in reversed(own)}.values())[::-1]


def _runtime(prefixes: list[str], home: str) -> list[str]:
    """A prefix such as ~/.local or a project folder holds more than a runtime. Show only the runtime."""
    own = (prefix for prefix in prefixes if prefix not in ("", "/", "/usr", "/usr/local", home))
    return [f"{prefix}/{part}" for prefix in own for part in _RUNTIME]


def _virtual_home(environment: str) -> str:
    home = re.search(r"^home *= *(.+)$", text_of(f"{environment}/pyvenv.cfg"), re.MULTILINE)
    return os.path.dirname(home[1].strip()) if home else ""


def _records(folder: str, package: PyPI) -> list[str]:
    """What an installer wrote about the package, or about a fork that goes by a longer name."""
    return sorted(glob.glob(f"{glob.escape(folder)}/{package.name.replace('-', '_')}[-_]*.dist-info"))


def _editable_sources(libraries: list[str], package: PyPI) -> list[str]:
    origins = (
        text_of(f"{each}/direct_url.json") for folder in libraries for each in _records(folder, package)
    )
    urls = (json.loads(origin)["url"] for origin in origins if re.search(r'"editable": *true', origin))
    return [unquote(urlsplit(url).path) for url in urls]


def _version(source: str, package: PyPI) -> str:
    for record in _records(source, package):
        return record.removesuffix(".dist-info").rpartition("-")[2]
    texts = (
        text_of(f"{source}/pyproject.toml"),
        text_of(f"{source}/{package.module.split('.')[0]}/__init__.py"),
    )
    named = re.search(r'(?m)^(?:__)?version(?:__)? *= *"(\d[\w.+-]*)"', "\n".join(texts))
    return named[1] if named else "unknown"


def _code_in(source: str) -> list[str]:
    return [
        entry
        for entry in sorted(glob.glob(f"{glob.escape(source)}/*"))
        if entry.endswith(".py") or os.path.basename(entry) in _DATA or os.path.isfile(f"{entry}/__init__.py")
    ]
