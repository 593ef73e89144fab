"""Find the jobs of a home and a crontab, as tables for guard.toml."""

import os
import re
import shutil
from dataclasses import dataclass, field, replace
from typing import Any

from guard.config.file import Config, Job
from guard.config.job_files import JobFiles
from guard.config.paths import expand, tilde
from guard.config.schema import JobTable, validate
from guard.config.secrets import DUMMY, Scrubber, secret_name
from guard.errors import InputError
from guard.harnesses.hermes import overview
from guard.harnesses.hermes.build import find_install
from guard.harnesses.hermes.layers import read_jobs, read_layers
from guard.harnesses.hermes.policy import describe
from guard.onboarding.crontab import CronJob
from guard.onboarding.needs import Means, propose
from guard.text import some

_CRONS_OWN = {"HOME", "SHELL", "LOGNAME", "USER", "MAILTO", "MAILFROM", "CRON_TZ", "RANDOM_DELAY"}
_SETTINGS = re.compile(
    r"(HERMES|TERMINAL|CODEX|OPENAI|CLAUDE|ANTHROPIC|GEMINI|GOOGLE|XDG|LC)_\w+|PATH|LANG|TZ|TMPDIR|IS_SANDBOX"
)


@dataclass
class Found:
    name: str
    origin: str
    keys: dict[str, Any]
    needs: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def discover(config: Config, home: str, crontab: list[CronJob]) -> tuple[list[Found], list[str]]:
    """The jobs, each under a name of its own, and notes on what was left out."""
    lines = [job for job in crontab if job.launch.harness == "hermes"]
    found = [job for root in overview.profiles(home) for job in _hermes_jobs(config, home, root, lines)]
    found += [_cron_job(config, job) for job in crontab if job.launch.harness != "hermes"]
    taken: set[str] = set()
    for job in found:
        stem, number = job.name, 1
        while job.name in taken:
            number += 1
            job.name = f"{stem}-{number}"
        taken.add(job.name)
    untestable = [job.place for job in lines if job.launch.args[:1] not in (["cron"], ["gateway"])]
    return found, [
        f"{place} was left out: only Hermes's scheduled jobs can be tested." for place in untestable
    ]


def _hermes_jobs(config: Config, home: str, root: str, lines: list[CronJob]) -> list[Found]:
    found, job_files = [], JobFiles()
    for entry in read_jobs(job_files, root)[1]:
        name = _name(str(entry.get("name") or entry.get("id") or ""))
        keys: dict[str, Any] = {"harness": "hermes", "home": home, "id": str(entry.get("id") or name)}
        job = Found(name, tilde(f"{root}/cron/jobs.json", home), keys)
        ways = (["cron", "tick"], ["cron", "run", keys["id"]], ["cron", "run", entry.get("name")])
        line = next((line for line in lines if any(line.launch.args[: len(w)] == w for w in ways)), None)
        env = _variables(line, job) if line else {}
        env |= {"HERMES_HOME": root} if root != f"{home}/.hermes" else {}
        keys |= ({"entry": "cron-run"} if line else {}) | ({"env": env} if env else {})
        _set_program(config, job, line.launch.program if line else "hermes", home)
        try:
            _describe_hermes(config, job, job_files)
        except InputError as error:
            job.notes.append(f"No needs were proposed: {error}")
        found.append(job)
    return found


def _describe_hermes(config: Config, found: Found, job_files: JobFiles) -> None:
    job = _resolved(config, found)
    install = find_install(job)
    layers = read_layers(job, job_files, install)
    policy = describe(job, job_files, layers, install)
    if policy.blocker:
        found.notes.append(f"{policy.blocker.message} {policy.blocker.next}")
        return
    found.notes += [gap.message for gap in policy.gaps] + policy.warnings
    shell, included = overview.has_toolset(layers, "terminal"), overview.included_tools(layers)
    roots = "" if shell else layers.variables.get("HERMES_WRITE_SAFE_ROOT", "")
    means = Means(
        home=job.home,
        workdir=policy.workdir,
        files=shell or overview.has_toolset(layers, "file"),
        shell=shell,
        web=shell or (overview.has_toolset(layers, "web") and "fetch" not in policy.idle_verbs),
        write_roots=tuple(expand(root, job.home, policy.workdir) for root in roots.split(":") if root),
        servers=tuple(
            replace(server, tools=tuple(included[server.name]))
            for server in policy.servers
            if server.enabled and server.name in included
        ),
        installed=tuple(filter(job.which, Means.installed)),
    )
    found.needs = propose(layers.scrubber.text(str(layers.entry.get("prompt") or "")), means)


def _cron_job(config: Config, line: CronJob) -> Found:
    launch, shell = line.launch, line.shell
    workdir, args = shell.cwd, launch.args
    works_in = launch.workdir(shell.home, workdir)
    name = os.path.basename(launch.program) + (
        "" if works_in == shell.home else f"-{os.path.basename(works_in)}"
    )
    keys: dict[str, Any] = {"harness": launch.harness, "home": shell.home}
    found = Found(_name(name), line.place, keys, notes=list(shell.doubts))
    if "$" in workdir:
        found.notes.append("Its workdir is known only when it runs. Set `workdir`.")
        workdir = works_in = shell.home
    keys |= {"workdir": tilde(workdir, shell.home), "args": args}
    if any(re.search(r"\$[\w{]", word) for word in args):
        found.notes.append("An argument is known only when it runs. Write its value in `args`.")
    if env := _variables(line, found):
        keys["env"] = env
    _set_program(config, found, launch.program, shell.cwd)
    read_only = "read-only" in args or "--sandbox=read-only" in args or "plan" in args
    installed = tuple(filter(_resolved(config, found).which, Means.installed))
    found.needs = propose(
        launch.prompt, Means(shell.home, works_in, writes=not read_only, installed=installed)
    )
    return found


def _variables(line: CronJob, found: Found) -> dict[str, str]:
    """Only settings keep their values: any other variable may hold a secret that no pattern knows."""
    env, left_out = {}, []
    for name, value in line.shell.env.items():
        if secret_name(name) or (_SETTINGS.fullmatch(name) and name.endswith("_HEADERS")):
            env[name] = DUMMY
        elif _SETTINGS.fullmatch(name) and "$" not in value:
            env[name] = Scrubber().text(value)
        elif name not in _CRONS_OWN:
            left_out.append(name)
    if left_out:
        found.notes.append(f"Add to `env` any of these that the harness reads: {some(left_out, 10)}.")
    return env


def _set_program(config: Config, found: Found, program: str, cwd: str) -> None:
    """By its full path, since a service or a cron line has another PATH than today's shell."""
    job = _resolved(config, found)
    installed = f"{job.home}/.hermes/hermes-agent/venv/bin/{program}"
    if "/" in program and "$" not in program:
        path: str | None = expand(program, job.home, cwd)
    else:
        program = os.path.basename(program)
        path = job.which(program) or shutil.which(program) or shutil.which(installed)
    if path:
        found.keys["program"] = os.path.abspath(path)
    if not (path and os.path.exists(path)):
        found.notes.append(f"{program} was not found. Set `program` to its full path.")


def _resolved(config: Config, found: Found) -> Job:
    jobs = {found.name: validate(JobTable, found.keys, found.origin)}
    return replace(config, file=config.file.model_copy(update={"jobs": jobs})).job(found.name)


def _name(text: str) -> str:
    """A name that can be typed as an argument."""
    printable = "".join(letter if letter.isprintable() else " " for letter in Scrubber().text(text))
    return "-".join(printable.split()).lstrip("-")[:60] or "job"
