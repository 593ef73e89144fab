"""Find the agents that a Mac's launch agents start."""

import contextlib
import fnmatch
import glob
import os
import plistlib
import shlex
from collections.abc import Iterator
from typing import Any

from guard.app.launches.shell import CronJob, Line, Shell, find_jobs
from guard.errors import InputError
from guard.harnesses.registry import SCHEDULERS
from guard.policy.paths import expand, tilde
from guard.policy.reading import read_bytes
from guard.policy.unattended import WATCHER_LABEL
from guard.policy.unnamed_variables import LAUNCHDS_LOGIN


def read_launch_agents(home: str) -> tuple[list[CronJob], list[str]]:
    """The jobs, and a note for each file that may hide one."""
    jobs: list[CronJob] = []
    notes: list[str] = []
    for path in _files(home):
        place = tilde(path, home)
        try:
            found, said = _jobs(_parsed(path), place, home)
        except InputError as error:
            found, said = [], [f"{place} was left out: {str(error).removeprefix(f'{path}: ')}"]
        jobs, notes = jobs + found, notes + said
    return jobs, notes


def launch_agent_lines(home: str) -> Iterator[Line]:
    """Of those that launchd could read."""
    for path in _files(home):
        with contextlib.suppress(InputError):
            yield _line(_parsed(path), tilde(path, home), home)


def _files(home: str) -> Iterator[str]:
    """Less those of a harness's own scheduler."""
    for path in sorted(glob.glob(f"{glob.escape(home)}/Library/LaunchAgents/*.plist")):
        if not any(fnmatch.fnmatch(os.path.basename(path), each.launch_agents) for each in SCHEDULERS):
            yield path


def _parsed(path: str) -> dict[str, Any]:
    data = read_bytes(path) or b""
    try:
        return dict(plistlib.loads(data))
    except Exception:  # plistlib lets through whatever its parsers raise, and their words may quote the file.
        raise InputError("it is not a property list. `plutil -lint` says where it is wrong.") from None


def _jobs(agent: dict[str, Any], place: str, home: str) -> tuple[list[CronJob], list[str]]:
    if agent.get("Label") == WATCHER_LABEL:
        return [], []
    line = _line(agent, place, home)
    jobs, notes = find_jobs(line.text, place, line.start, fed="StandardInPath" in agent)
    for job in jobs:
        job.shell.doubts.extend(["It is disabled."] if agent.get("Disabled") is True else [])
    return jobs, notes


def _line(agent: dict[str, Any], place: str, home: str) -> Line:
    words, env = agent.get("ProgramArguments", []), agent.get("EnvironmentVariables", {})
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise InputError("ProgramArguments: write an array of strings.")
    if not isinstance(env, dict):
        raise InputError("EnvironmentVariables: write a dictionary of strings.")
    # With Program, the first argument is only the name that the program is given.
    words = [str(agent["Program"]), *words[1:]] if "Program" in agent else words
    # launchd ignores a variable that is not a string, and starts a job in / unless told otherwise.
    env = LAUNCHDS_LOGIN | {name: value for name, value in env.items() if isinstance(value, str)}
    start = Shell(env.get("HOME") or home, expand(str(agent.get("WorkingDirectory", "/")), home, "/"), env)
    return Line(shlex.join(words), place, start, times=_times(agent))


def _times(agent: dict[str, Any]) -> tuple[str, ...]:
    seconds, calendar = agent.get("StartInterval"), agent.get("StartCalendarInterval", [])
    dates = [
        each for each in (calendar if isinstance(calendar, list) else [calendar]) if isinstance(each, dict)
    ]
    fields = ("Minute", "Hour", "Day", "Month", "Weekday")
    times = [" ".join(str(date.get(field, "*")) for field in fields) for date in dates]
    return (*times, str(seconds)) if isinstance(seconds, int) and 0 < seconds < 10**9 else tuple(times)
