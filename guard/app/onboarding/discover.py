"""Find the jobs of a home and a crontab, as tables for guard.toml."""

import contextlib
import itertools
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from guard.app.launches.crontab import CronJob
from guard.app.launches.lines import CRONS_OWN
from guard.app.onboarding.learned_report import usage
from guard.app.onboarding.learning import Learner, allows
from guard.app.onboarding.needs import propose
from guard.errors import InputError
from guard.harnesses.record import Harness
from guard.harnesses.registry import HARNESSES, adapter_for, harness_of
from guard.harnesses.scheduler import Means, Scheduler
from guard.harnesses.tools import Verb
from guard.policy.arguments import plain_command, plain_variable, without_passwords
from guard.policy.credentials import is_switch, is_switch_or_path
from guard.policy.dummies import pinned
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need, parse_path
from guard.policy.paths import expand, tilde
from guard.policy.plain_words import is_path
from guard.policy.prompt_paths import ruled_out
from guard.policy.schema import JobTable, validate
from guard.policy.secrets import DUMMY, Scrubber, secret_name, secret_variable
from guard.policy.unnamed_variables import LAUNCHDS_LOGIN, needs_no_name
from guard.store.locking import keyed_digest
from guard.text import some

_STARTS = [start for each in HARNESSES.values() for start in (*each.launch.variables, *each.launch.settings)]
_SETTINGS = re.compile(rf"({'|'.join([*_STARTS, 'XDG_', 'LC_'])})\w*|PATH|LANG|TZ|TMPDIR")
_CHOICE = re.compile(
    r"\w*_(MODEL\w*|PROVIDER|SANDBOX|EFFORT|BACKEND|TOOLSETS|VERSION|PROJECT|LOCATION|TIMEOUT\w*|TOKENS|MS|TIMEZONE)"
)


@dataclass
class Found:
    name: str
    origin: str
    keys: dict[str, Any]
    needs: dict[str, str] = field(default_factory=dict)
    protect: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def discover(config: Config, home: str, crontab: list[CronJob]) -> tuple[list[Found], list[str]]:
    """The jobs, each under a name of its own, and notes on what was left out."""
    found = [job for harness in HARNESSES.values() for job in _scheduled_jobs(config, home, harness, crontab)]
    found += [_cron_job(config, job) for job in crontab if not job.launch.harness.scheduler]
    taken: set[str] = set()
    for job in found:
        stem, number = job.name, 1
        while job.name in taken:
            number += 1
            job.name = f"{stem}-{number}"
        taken.add(job.name)
    return found, [
        f"{line.place} was left out: only {line.launch.harness.name}'s scheduled jobs can be tested."
        for line in crontab
        if (scheduler := line.launch.harness.scheduler)
        and not set(line.launch.args[:1]) & set(scheduler.subcommands)
    ]


def _scheduled_jobs(config: Config, home: str, harness: Harness, crontab: list[CronJob]) -> Iterator[Found]:
    """Those of a harness's own scheduler. A crontab line may be what starts one."""
    if not (harness.scheduler and harness.package):
        return
    lines = [line for line in crontab if line.launch.harness is harness]
    for entry in harness.scheduler.jobs(home):
        name = _name(entry.name)
        job = Found(name, entry.origin, {"harness": harness.name, "home": home, "id": entry.id or name})
        starting = (line for line in lines if any(line.launch.args[: len(w)] == w for w in entry.cron_lines))
        line = next(starting, None)
        env = (_variables(config, line, job) if line else {}) | entry.env
        job.keys |= entry.cron_keys | line.launch_keys(keyed_digest(config)) if line else {}
        job.keys |= {"env": env} if env else {}
        program = line.launch.program if line else harness.package.program
        _set_program(config, job, program, home, f"{home}/{harness.scheduler.installed_at}")
        try:
            _describe(config, _resolved(config, job), job, harness.scheduler)
        except InputError as error:
            job.notes.append(f"No needs were proposed: {error}")
        yield job


def _describe(config: Config, job: Job, found: Found, scheduler: Scheduler) -> None:
    caveats = adapter_for(job).read(JobFiles()).caveats
    if caveats.blocker:
        found.notes.append(f"{caveats.blocker.message} {caveats.blocker.next}")
        return
    found.notes += [caveat.fact for caveat in caveats.unseen] + caveats.warnings
    _propose(config, job, found, *scheduler.task(job, JobFiles()))


def _propose(config: Config, job: Job, found: Found, prompt: str, means: Means) -> None:
    """From what the job has done, and then from what it is asked: a rare task may not have come up yet."""
    learner = Learner(config, job)
    learned, surface = learner.learn(prompt), learner.policy.surface
    verbs = {verb for each in learned.granted for verb in each.verbs}
    means = replace(means, web=means.web or Verb.FETCH in verbs, search=Verb.WEB_SEARCH in verbs)
    if not harness_of(job).scheduler:
        means = replace(means, servers=tuple(server for server in surface.servers if server.enabled))
    rules = [each.pattern for each in surface.commands.allowed if not each.may_fail]
    rules = learned.used_rules if learned.runs else rules

    def cut_short(need: Need) -> bool:
        """To hide its arguments. The rule that allowed the whole command would refuse it, and is proposed instead."""
        return any(rule.startswith(f"{need.value} ") and not allows(rule, need.value) for rule in rules)

    # A need moves the boundary, so nothing is taken from a run that may have been steered.
    used = {
        n: tally for n, tally in learned.needs.items() if not tally.suspect and (n.git or not cut_short(n))
    }
    found.needs = {need.spelled(job.home): f"its history: {usage(tally)}" for need, tally in used.items()}
    ran = {need.words[0] for need in used if need.words}
    for need, why in propose(prompt, means, job, rules, _own_tools(job)).items():
        if need.removeprefix("run:") not in ran:
            found.needs.setdefault(need, why)
    _protect(job, found, prompt, means)
    if learned.outside:
        touched, learn = (
            some(name for _, name in learned.outside),
            shlex.join([*config.command, "learn", job.name]),
        )
        found.notes.append(f"Past calls touched what is protected: {touched}. See: {learn}")
    if surface.deliveries:
        found.notes.append(f"It delivers to {some(surface.deliveries)}. That is checked, and takes no need.")


def _own_tools(job: Job) -> set[str]:
    tools = harness_of(job).tools
    return {*tools.inert, *(call["tool"] for verb in tools.by_verb for call in tools.spell(verb, {}))}


def _protect(job: Job, found: Found, prompt: str, means: Means) -> None:
    places = (need.partition(":")[2] for need in found.needs if need.startswith(("read:", "write:")))
    used = [means.workdir, *(expand(place, job.home, "/") for place in places)]
    for path in (tilde(path, job.home) for path in ruled_out(prompt, job.home, used)):
        with contextlib.suppress(ValueError):
            if parse_path(path, job.home, "/") and Scrubber().text(path) == path and DUMMY not in path:
                found.protect.append(path)


def _cron_job(config: Config, line: CronJob) -> Found:
    launch, shell = line.launch, line.shell
    workdir, digest = shell.cwd, keyed_digest(config)
    args = [pinned(shown, real, digest) for shown, real in zip(launch.args, launch.real_args, strict=True)]
    steady = {
        before.partition("=")[0]
        for before, word in itertools.pairwise([*args, ""])
        if "$" not in before + word
    }
    args = launch.harness.launch.without_records(args, steady)
    works_in = launch.workdir(shell.home, workdir)
    name = os.path.basename(launch.program) + (
        "" if works_in == shell.home else f"-{os.path.basename(works_in)}"
    )
    keys: dict[str, Any] = {"harness": launch.harness.name, "home": shell.home}
    found = Found(_name(name), line.place, keys, notes=list(shell.doubts))
    if "$" in workdir:
        found.notes.append("Its workdir is known only when it runs. Set `workdir`.")
        workdir = works_in = shell.home
    keys |= {"workdir": tilde(workdir, shell.home), "args": args} | line.launch_keys(digest)
    # Such a prompt starts a skill, which may bring permissions of its own.
    if launch.prompt.startswith("/") and "$" not in launch.prompt and plain_command(launch.prompt):
        keys["prompt"] = launch.prompt
    elif launch.slash_command:
        keys["prompt"] = launch.slash_command
    if read := re.findall(r"""\$\((?:cat |< ?)["']?([^\s"')$]+)["']?\)""", launch.prompt):
        keys["instructions"] = [tilde(expand(path, shell.home, workdir), shell.home) for path in read]
    if any(re.search(r"\$[\w{]", word) for word in args):
        found.notes.append("An argument is known only when it runs. Write its value in `args`.")
    if any(DUMMY in word for word in args):
        found.notes.append(
            f"{DUMMY} stands for what may be a password in `args`. Put back any word that is none."
        )
    if env := _variables(config, line, found):
        keys["env"] = env
    _set_program(config, found, launch.program, shell.cwd)
    read_only = "read-only" in args or "--sandbox=read-only" in args or "plan" in args
    means = Means(shell.home, works_in, writes=not read_only)
    job = _resolved(config, found)
    try:
        _propose(config, job, found, launch.prompt, means)
    except InputError as error:
        found.needs = propose(launch.prompt, means, job)
        _protect(job, found, launch.prompt, means)
        found.notes.append(f"Its needs come from its prompt alone: {error}")
    return found


def _may_be_password(name: str, value: str) -> bool:
    """An operator's own name may start like a harness's. It is left out, since a dummy would change a real setting."""
    is_word = not re.match(r"[{\[/~]|[a-z]+://", value) and without_passwords([value]) == [value]
    known = _CHOICE.fullmatch(name) or plain_variable(name, value) or is_switch_or_path(value)
    return is_word and not (known or secret_variable(name, value))


def _variables(config: Config, line: CronJob, found: Found) -> dict[str, str]:
    """Only settings keep their values: any other variable may hold a secret that no pattern knows."""
    env, left_out = {}, []
    for name, value in line.shell.env.items():
        of_requests = _SETTINGS.fullmatch(name) and name.endswith(("_HEADERS", "_BODY"))
        if secret_name(name) and is_switch(value):
            env[name] = value
        elif secret_name(name) and is_path(value) and "$" not in value and name not in LAUNCHDS_LOGIN:
            # Another file is another login, and no rotation of this one.
            env[name] = pinned(DUMMY, value, keyed_digest(config))
        elif secret_name(name) or of_requests or name in LAUNCHDS_LOGIN:
            env[name] = DUMMY
        elif _SETTINGS.fullmatch(name) and "$" not in value and not _may_be_password(name, value):
            shown = without_passwords([value])[0]
            is_login = shown == value and secret_variable(name, value)
            env[name] = pinned(DUMMY if is_login else shown, value, keyed_digest(config))
        elif secret_variable(name, value):
            # Several words are a command or its options, and more of them could change than the password.
            env[name] = pinned(DUMMY, value, keyed_digest(config)) if " " in value else DUMMY
        elif is_switch(value) and name not in CRONS_OWN:
            env[name] = value
        elif name not in CRONS_OWN:
            left_out.append(name)
    if left_out:
        refused = [name for name in left_out if not needs_no_name(name, line.shell.env[name])]
        until = f" Until then the gate refuses {some(refused, 10)}." if refused else ""
        found.notes.append(f"Add these to `env`: {some(left_out, 10)}.{until}")
    return env


def _set_program(config: Config, found: Found, program: str, cwd: str, installed: str = "") -> None:
    """By its full path, since a service or a cron line has another PATH than today's shell."""
    job = _resolved(config, found)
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
