"""All else that the job's user has on a schedule: crontab lines, launch agents, systemd units and autostart entries."""

import glob
import os
import re
from collections.abc import Iterator

from guard.app.launches.crontab import installed_lines, named_lines
from guard.app.launches.launchd import launch_agent_lines
from guard.app.launches.shell import Line, Shell, read_script
from guard.app.launches.systemd import user_service_lines
from guard.harnesses.hook_programs import BUILTINS, SCRIPTS
from guard.harnesses.launcher import text_of
from guard.harnesses.launches import find_launch
from guard.harnesses.programs import CODE_FOLDERS
from guard.harnesses.start_up_programs import loads_from_the_job, program_caveats, runs_the_jobs_file
from guard.policy.declared import Caveat
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs
from guard.policy.paths import expand, tilde
from guard.policy.shell import UNKNOWN, Command, Reading, read_shell

_RUNS_ITS_INPUT = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|perl|ruby|sqlite3|duckdb|psql|mysql")


def scheduled_code(job: Job, job_files: JobFiles, workdir: str) -> Iterator[Caveat]:
    """A gap for each program that they take from the job's folders. An agent's launch has a check of its own."""

    def is_other_code(command: Command) -> bool:
        programs = (job.which(expand(w, job.home, command.cwd) if "/" in w else w) for w in command.words)
        if find_launch(list(command.words)) or (job.program and job.program in programs):
            return False
        # The commands of a script that was followed are listed too.
        paths = (expand(word, job.home, command.cwd) for word in command.words[:2] if word.isprintable())
        return not command.opened or any(
            os.path.isfile(path) and is_the_jobs(job, list(job.needs), workdir, path) for path in paths
        )

    for owner, line in _lines(job):
        start = line.start
        reading = read_shell(line.text, start.home, start.cwd, start.env, read_script)
        commands = list(filter(is_other_code, reading.commands))
        yield from program_caveats(job, job_files, workdir, owner, commands)
        yield from _loading_variables(job, workdir, owner, commands)
        for path in _taken_as_code(reading, job.home):
            if is_the_jobs(job, list(job.needs), workdir, path):
                yield runs_the_jobs_file(owner, tilde(path, job.home))


def _loading_variables(job: Job, workdir: str, owner: str, commands: list[Command]) -> Iterator[Caveat]:
    """Whatever a command is, it may start a program by its PATH."""
    for each in (each for each in commands if each.words[0] not in BUILTINS):
        for name in filter(CODE_FOLDERS.fullmatch, each.env):
            parts = (
                part for part in each.env[name].split(":") if part and part.isprintable() and "$" not in part
            )
            for path in (expand(part, job.home, each.cwd) for part in parts):
                if is_the_jobs(job, list(job.needs), workdir, path):
                    yield loads_from_the_job(owner, name, tilde(path, job.home))


def _taken_as_code(reading: Reading, home: str) -> list[str]:
    """The files that are sourced. If an interpreter takes its code as input, those that are redirected too."""
    sourcing = (each for each in reading.commands if each.words[0] in (".", "source") and each.words[1:])
    words = ((each.words[1], each.cwd) for each in sourcing)
    # The job could make one that is missing.
    named = [expand(word, home, cwd) for word, cwd in words if word.isprintable() and "$" not in word]
    fed = (each.words for each in reading.commands if each.input == UNKNOWN)
    if any(_RUNS_ITS_INPUT.fullmatch(os.path.basename(w[0])) and not w[-1].endswith(SCRIPTS) for w in fed):
        named += filter(os.path.isfile, reading.inputs)
    return named


def _lines(job: Job) -> Iterator[tuple[str, Line]]:
    """Each after a name that outlasts an edit."""
    installed = installed_lines(job.home) if job.uid == os.geteuid() else ()
    yield from (("The crontab", line) for line in (*named_lines(job), *installed))
    others = (*launch_agent_lines(job.home), *user_service_lines(job.home))
    yield from ((line.place, line) for line in others)
    for entry in sorted(glob.glob(f"{glob.escape(job.home)}/.config/autostart/*.desktop")):
        name = tilde(entry, job.home)
        for command in re.findall(r"(?m)^Exec=(.+?)\r?$", text_of(entry)):
            yield name, Line(command, name, Shell(job.home, job.home))
