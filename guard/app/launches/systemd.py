"""What systemd's units start, and when their timers do that."""

import contextlib
import glob
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from guard.app.launches.shell import CALENDAR, Line, Shell
from guard.errors import InputError
from guard.harnesses.services import (
    service_commands,
    service_folder,
    service_variables,
    unit_values,
    with_drop_ins,
)
from guard.policy.job_files import JobFiles
from guard.policy.paths import tilde

_USERS, _SYSTEMS = ".config/systemd/user", "/etc/systemd/system"
_UNITS = {
    "mon": 2630016,
    "M": 2630016,
    "ms": 0,
    "us": 0,
    "m": 60,
    "h": 3600,
    "d": 86400,
    "w": 604800,
    "y": 31557600,
}
"""The seconds in each of systemd's units of time, by the start of its name. Any other is a second."""


def user_service_lines(home: str) -> Iterator[Line]:
    for service in sorted(glob.glob(f"{glob.escape(home)}/{_USERS}/*.service")):
        with contextlib.suppress(InputError):
            yield _line(service, home)


def timer_lines(home: str) -> Iterator[Line]:
    """The user's and the system's, enabled or not. A template's are those of its enabled instances."""
    for folder in (f"{home}/{_USERS}", _SYSTEMS):
        found = (
            path for each in ("*", "*.wants/*@*") for path in glob.glob(f"{glob.escape(folder)}/{each}.timer")
        )
        for name in sorted({os.path.basename(path) for path in found if not path.endswith("@.timer")}):
            with contextlib.suppress(InputError):
                yield _timed(f"{folder}/{name}", home)


def _timed(timer: str, home: str) -> Line:
    def values(*keys: str) -> list[str]:
        return [value for key in keys for value in unit_values(JobFiles(), _files(timer), key)]

    service = [f"{os.path.basename(timer).removesuffix('.timer')}.service", *values("Unit")][-1]
    service = f"{os.path.dirname(timer)}/{service.replace('%i', _instance(timer))}"
    times = [CALENDAR + each for each in values("OnCalendar")]
    times += [str(_seconds(each)) for each in values("OnUnitActiveSec", "OnUnitInactiveSec")]
    slack = sum(map(_seconds, [*values("RandomizedDelaySec")[-1:], *values("AccuracySec")[-1:]]))
    return replace(_line(service, home), times=tuple(times), slack=slack)


def _line(service: str, home: str) -> Line:
    """A file of variables reads as one that is sourced, since it can have the commands load any code."""
    job_files, files, instance = JobFiles(), _files(service), _instance(service)
    folder, env = service_folder(home, job_files, files, ""), service_variables(home, job_files, files, "")
    listed = unit_values(job_files, files, "EnvironmentFile")
    commands = [[".", path.removeprefix("-").replace("%h", home)] for path in listed]
    for words in service_commands(home, job_files, files):
        commands.append([part for word in words for part in _expanded(word, {"HOME": home} | env)])
    text = re.sub(
        r"%([%iI])", lambda found: instance * (found[1] != "%") or "%", "\n".join(map(shlex.join, commands))
    )
    return Line(text, tilde(service, home), Shell(home, folder.replace("%i", instance) or home, env))


def _expanded(word: str, env: dict[str, str]) -> list[str]:
    if re.fullmatch(r"\$\w+", word):
        return env.get(word[1:], "").split()
    return [re.sub(r"\$(?:\$|\{(\w+)\})", lambda found: env.get(found[1], "") if found[1] else "$", word)]


def _files(unit: str) -> list[str]:
    template = re.sub(r"@[^/]+(\.\w+)$", r"@\1", unit)
    return list(dict.fromkeys([*with_drop_ins(template), *with_drop_ins(unit)]))


def _instance(unit: str) -> str:
    return os.path.splitext(os.path.basename(unit))[0].partition("@")[2]


def _seconds(span: str) -> int:
    parts = re.findall(r"(\d{1,6}(?:\.\d+)?)\s*([A-Za-z]*)", span)
    scale = (next((n for start, n in _UNITS.items() if unit.startswith(start)), 1) for _, unit in parts)
    return min(int(sum(float(number) * n for (number, _), n in zip(parts, scale, strict=True))), 10**9)
