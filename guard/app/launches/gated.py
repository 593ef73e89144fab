"""The crontab lines, launch agents and timers that are meant to start a job's gate, even if they end before it."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from guard.app.launches.crontab import installed_lines, named_lines
from guard.app.launches.launchd import launch_agent_lines
from guard.app.launches.obstacles import obstacle_before
from guard.app.launches.shell import Line, Shell, gates_job, read_script
from guard.app.launches.systemd import timer_lines
from guard.errors import InputError
from guard.policy.file import Config, Job, load_config
from guard.policy.paths import expand
from guard.policy.shell import Command, Doubt, Reading, read_shell

_CUT_SHORT = "has a % with no backslash, at which cron ends the command"


class GatedLine(NamedTuple):
    line: Line
    jobs: frozenset[str]
    """All whose gates it leads to."""
    obstacle: str
    """What would end it today before this job's gate. It follows the line's place in a sentence."""


def gated_lines(config: Config, job: Job) -> list[GatedLine]:
    def own(lines: Iterable[Line]) -> Iterator[GatedLine]:
        for line in lines:
            # It is read as its author meant it, and so past a % at which cron would end it.
            reading = _read("%".join([line.text, *line.given]), line.start)
            if job.name in (gates := _gates(config, reading, job.home)):
                obstacle = obstacle_before(gates[job.name], reading, job.home)
                is_cut = _is_cut_short(config, job, line)
                yield GatedLine(line, frozenset(gates), _CUT_SHORT if is_cut else obstacle)

    crontab = list(own(installed_lines(job.home))) or own(named_lines(job))
    return [*crontab, *own(launch_agent_lines(job.home)), *own(timer_lines(job.home))]


def _read(text: str, start: Shell) -> Reading:
    return read_shell(text, start.home, start.cwd, start.env, read_script, choosing=True)


def _gates(config: Config, reading: Reading, home: str) -> dict[str, Command]:
    named = ((_job_of(config, each, home), each) for each in reversed(reading.commands) if each.reached)
    return {name: command for name, command in named if name in config.file.jobs}


def _is_cut_short(config: Config, job: Job, line: Line) -> bool:
    if not line.given:
        return False
    reading = _read(line.text, line.start)
    is_broken = any(each.kind is Doubt.SYNTAX and not each.script for each in reading.unresolved)
    return is_broken or job.name not in _gates(config, reading, job.home)


def _job_of(config: Config, command: Command, home: str) -> str:
    words = [*command.wrappers, *command.words]
    if "gate" not in words or "--" not in words[(at := words.index("gate")) :]:
        return ""
    flags = [part for word in words[:at] for part in word.split("=", 1)]
    named = (path for flag, path in itertools.pairwise(flags) if flag == "--config")
    if any(_is_another(config, expand(path, home, command.cwd)) for path in named):
        return ""
    return gates_job(words)


def _is_another(config: Config, path: str) -> bool:
    """A link to guard.toml from another folder has receipts of its own there, and so is another config."""
    if path == str(config.path) or not os.path.isfile(path):
        return False
    with contextlib.suppress(InputError):
        if os.path.samefile(path, config.path):
            return os.path.realpath(load_config(Path(path)).receipts) != os.path.realpath(config.receipts)
    return not os.path.samefile(path, config.path)
