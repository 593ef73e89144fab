"""The crontab lines and launch agents that start a job of guard.toml."""

import os

from guard.app.launches.crontab import CronJob, read_crontab
from guard.app.launches.launchd import read_launch_agents
from guard.errors import InputError
from guard.harnesses.registry import harness_of
from guard.harnesses.variables import plain
from guard.policy.dummies import unpinned
from guard.policy.file import Job
from guard.policy.paths import expand

CRONS_OWN = {"HOME", "SHELL", "LOGNAME", "USER", "MAILTO", "MAILFROM", "CRON_TZ", "RANDOM_DELAY"}


def lines_of(job: Job) -> list[CronJob]:
    """Those of its harness, in its workdir. Where some have its very arguments, only those."""
    harness, lines = harness_of(job), read_launch_agents(job.home)[0]
    if job.table.crontab:
        lines += read_crontab(job.resolve(job.table.crontab), job.home)[0]
    elif job.uid == os.geteuid():
        lines += read_crontab(None, job.home)[0]
    here = [line for line in lines if line.shell.home == job.home and starts(line, job)]
    same = [line for line in here if line.launch.args == list(map(unpinned, job.table.args))]
    return here if harness.scheduler else same or here


def starts(line: CronJob, job: Job) -> bool:
    """Whether it has the job's harness run the job's entry in its scheduler, or else run in the job's workdir."""
    harness = harness_of(job)
    if line.launch.harness.name != harness.name:
        return False
    if not harness.scheduler:
        return expand(line.shell.cwd, job.home, job.home) == (job.workdir or job.home)
    own = [e for e in harness.scheduler.jobs(job.home) if (job.table.id or job.name) in (e.id, e.name)]
    return any(line.launch.args[: len(words)] == words for entry in own for words in entry.cron_lines)


def unlisted_variables(job: Job) -> dict[str, str]:
    """Those that its launch sets, that hold no secret, and that guard.toml does not repeat."""
    try:
        lines = lines_of(job)
    except InputError:
        return {}
    given = {name: value for line in lines for name, value in line.shell.env.items()}
    return {name: value for name, value in plain(given).items() if name not in (*job.table.env, *CRONS_OWN)}


def prompt_of(job: Job) -> str:
    """Empty when it is not known."""
    if job.table.prompt:
        return job.table.prompt
    try:
        prompts = {line.launch.prompt for line in lines_of(job)}
    except InputError:
        return ""
    return prompts.pop() if len(prompts) == 1 else ""
