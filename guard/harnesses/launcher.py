"""The files that a harness's command goes through before the harness's own code runs.

A check watches the command start in a chamber (app/pipeline/observe.py) and keeps the list. Where that has not been
done, or cannot be, as on a Mac, the list is made from the paths that the launcher's scripts name.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from guard.errors import InputError
from guard.harnesses.programs import of_system
from guard.policy.credentials import Credentials, StagingScrubber
from guard.policy.file import Job
from guard.policy.paths import within
from guard.policy.reading import read_bytes
from guard.policy.secrets import DUMMY
from guard.text import short_id

VERSION = 1
_MOST_TEXT = 256 * 1024
_MOST_NAMED = 200
_PATH = re.compile(r"""(?<=["'])/[^"'\n$]+(?=["'])|(?<![\w.:/-])/[^\s"'`;:,|&<>()$]+""")
_SOURCED = re.compile(r"""(?:^|[\s;&|])(?:\.|source) +["']?(/[^\s"';]+)""")
_ASSIGNMENT = re.compile(r"""(\b([A-Z][A-Z0-9_]*)=["']?)([^\s"'$`;]+)""")
_BESIDE = re.compile(r"""["']?\$\(dirname [^\n]*?\$0[^\n/]*\)["']?(?=/)|\$\{?basedir\}?(?=/)""")
_MACHINE = (
    "/proc",
    "/sys",
    "/dev",
    "/run",
    "/lib",
    "/lib32",
    "/lib64",
    "/usr/lib",
    "/usr/share",
    "/usr/lib64",
)


def record_of(job: Job, program: str) -> Path:
    return Path(job.cache, short_id("launch", program, job.home, *job.path))


def launch_paths(job: Job, program: str, hints: Iterable[str] = ()) -> list[str]:
    """`hints` are files through which this harness is known to choose its code."""
    if job.launch_paths:
        return list(job.launch_paths)
    with contextlib.suppress(InputError, ValueError, KeyError, TypeError):
        stored = json.loads(read_bytes(str(record_of(job, program))) or b"") if job.cache else {}
        if stored["version"] == VERSION:
            return [*stored["paths"], *hints]
    return named_paths(job, [program, *hints])


def named_paths(job: Job, starts: list[str]) -> list[str]:
    """These, and in turn the programs, folders and sourced files that they name."""
    found = list(dict.fromkeys(starts))
    for path in found:
        text = _expanded(text_of(path), job.home, os.path.dirname(os.path.realpath(path)))
        by_env = re.match(r"#!/usr/bin/env (?:-S )?([\w.-]+)", text)
        named = [*filter(None, [by_env and job.which(by_env[1])]), *_SOURCED.findall(text)]
        named += [each for each in _PATH.findall(text) if _is_code(each)]
        found += [each for each in dict.fromkeys(map(os.path.normpath, named)) if each not in found]
        del found[_MOST_NAMED:]
    return found


def text_of(path: str) -> str:
    """Empty for anything but a small text file."""
    data = b""
    with contextlib.suppress(InputError):
        data = read_bytes(path, _MOST_TEXT) or b""
    return "" if b"\0" in data else os.fsdecode(data)


def beside_code(job: Job, program: str, paths: list[str], code: Iterable[str]) -> tuple[list[str], list[str]]:
    """The files of a launch that are neither the harness's code nor the system's: its texts, and its binaries."""
    trees = list(map(os.path.realpath, code))
    sourced = [path for path in named_paths(job, [program]) if within(path, "/etc")]
    files = [
        path
        for path, real in {each: os.path.realpath(each) for each in (program, *paths)}.items()
        if os.path.isfile(path) and not any(within(real, tree) for tree in trees)
        if path == program
        or not (of_machine(path) or of_system(path) or within(path, "/etc"))
        or path in sourced
    ]
    texts = [path for path in files if text_of(path)]
    return texts, [
        path for path in files if path not in texts and os.access(path, os.X_OK) and os.path.getsize(path)
    ]


def of_machine(path: str) -> bool:
    """Whether a path belongs to the system's libraries and data, which every chamber has."""
    return any(within(path, folder) for folder in _MACHINE)


def without_secrets(data: bytes) -> bytes:
    """A launcher may set a key, or read one from a file that holds nothing else."""
    scrubber, text = StagingScrubber(Credentials()), os.fsdecode(data)
    if re.fullmatch(r"[^\s/~{\[]\S{15,}\s*", text):
        return f"{DUMMY}\n".encode()
    text = _ASSIGNMENT.sub(lambda each: each[1] + scrubber.variable(each[2], each[3], lambda _: True), text)
    return os.fsencode(scrubber.text(text))


def _is_code(path: str) -> bool:
    return os.access(path, os.X_OK) or path.endswith((".py", "js")) or text_of(path).startswith("#!")


def _expanded(text: str, home: str, folder: str) -> str:
    """Without comments, and with the home and the script's own folder spelled out."""
    text = re.sub(r"(?m)^\s*#(?!!).*", "", text)
    return _BESIDE.sub(lambda _: folder, re.sub(r"\$\{?HOME\}?|(?<=[\s=])~(?=/)", lambda _: home, text))
