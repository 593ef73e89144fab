"""The crontab lines and launch agents that are meant to start a job's gate, whether or not they get that far."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from guard.app.launches.crontab import crontab_lines, own_crontab
from guard.app.launches.launchd import launch_agent_lines
from guard.app.launches.shell import Line, read_script
from guard.errors import InputError
from guard.policy.file import Config, Job
from guard.policy.paths import expand
from guard.policy.reading import read_bytes
from guard.policy.shell import Command, read_shell


class GatedLine(NamedTuple):
    line: Line
    jobs: frozenset[str]
    """All whose gates it names, on any branch of its scripts."""


def gated_lines(config: Config, job: Job) -> list[GatedLine]:
    def own(lines: Iterable[Line]) -> Iterator[GatedLine]:
        with contextlib.suppress(InputError, OSError):
            for line in lines:
                if job.name in (jobs := _gated_jobs(config, line)):
                    yield GatedLine(line, jobs)

    def installed() -> Iterator[Line]:
        yield from crontab_lines(own_crontab(), "crontab", job.home)

    def named() -> Iterator[Line]:
        if job.table.crontab:
            path = job.resolve(job.table.crontab)
            yield from crontab_lines(read_bytes(path) or b"", path, job.home)

    # The named crontab may be an old copy of the installed one.
    return [*(list(own(installed())) or own(named())), *own(launch_agent_lines(job.home))]


def _gated_jobs(config: Config, line: Line) -> frozenset[str]:
    """The line is read as its author meant it, and so past a % at which cron would end it."""
    start = line.start
    reading = read_shell("%".join([line.text, *line.given]), start.home, start.cwd, start.env, read_script)
    names = (_job_of(config, command, start.home) for command in reading.commands)
    return frozenset(name for name in names if name in config.file.jobs)


def _job_of(config: Config, command: Command, home: str) -> str:
    words = [*command.wrappers, *command.words]
    if "gate" not in words or "--" not in words[(at := words.index("gate")) :]:
        return ""
    flags = [part for word in words[:at] for part in word.split("=", 1)]
    if "--config" in flags[:-1]:
        other = expand(flags[flags.index("--config") + 1], home, command.cwd)
        if os.path.isfile(other) and os.path.realpath(other) != os.path.realpath(config.path):
            return ""
    return next((word for word in words[at + 1 :] if not word.startswith("-")), "")
