"""Whether one command is the launch that was checked. Flags and variables are policy too."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from guard.harnesses.launches import PROGRAMS, Launch, launch_of, program_named
from guard.harnesses.programs import has_shebang, of_system
from guard.harnesses.protocol import Adapter
from guard.harnesses.record import Harness
from guard.harnesses.sandboxes import SANDBOXES, own_words, without_secrets
from guard.harnesses.wrapper import wrapper_words
from guard.policy.arguments import without_passwords
from guard.policy.credentials import credential_variable, is_switch
from guard.policy.dummies import changed_pins, covers_plain_words, has_pin, hidden_values
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import in_the_jobs_project
from guard.policy.paths import expand, with_home, within
from guard.policy.plain_words import is_path
from guard.policy.secrets import DUMMY, Scrubber
from guard.policy.shell import Command
from guard.store.locking import keyed_digest_in

_NO_SECRET = f"{DUMMY} stands in its `{{}}` for what is no secret, and may be a permission. Write that out"


def launch_in(job: Job, harness: Harness, adapter: Adapter, command: Command) -> tuple[Launch, str] | None:
    """The first word that is a harness, wherever it stands, and how that differs from the job's own."""
    words = list(command.words)
    own = own_words(words) if os.path.basename(words[0]) in SANDBOXES else 0
    for number, word in list(enumerate(words))[own:]:
        path = located(word, job, command)
        named = harness_named(word, path, harness, adapter)
        if path and is_build(path, adapter, or_part=not named or named.name == harness.name):
            # A script that is the same in two builds loads the code that lies beside it.
            copied = not (os.path.samefile(path, adapter.build.program) or _is_part(path, adapter))
            named, difference = harness, "its program is only a copy of the job's `program`" if copied else ""
        elif not named or not (path or number == own or word.startswith("@")):
            continue
        elif named.name != harness.name:
            difference = f"it starts {named.name}, and the job's harness is {harness.name}"
        else:
            difference = "its program is not the job's `program`"
        assigned = dict(each.split("=", 1) for each in words[:number] if re.match(r"[A-Za-z_]\w*=", each))
        launch = launch_of(named, word, words[number + 1 :], command.env | assigned, hide=False)
        return replace(launch, wrapper=(*command.wrappers, *words[:number])), difference
    return None


def difference_of(job: Job, harness: Harness, adapter: Adapter, launch: Launch, command: Command) -> str:
    """Empty when the job's own program is started as it was checked."""
    if harness.launch.works_in_pwd and any(word.startswith(("-C", "--chdir")) for word in command.wrappers):
        return f"{harness.name} does not follow `env -C`, and would work where the gate starts. Use `cd`"
    found = _difference(job, harness, adapter, launch, os.path.realpath(command.cwd))
    return found or _confinement_difference(job, harness, launch, command)


def harness_named(word: str, path: str, own: Harness, adapter: Adapter) -> Harness | None:
    """By a program's name alone. `path` is the file that the word leads to."""
    return PROGRAMS.get(program_named(word).removesuffix(".js")) or _other_version(path, own, adapter)


def _other_version(path: str, harness: Harness, adapter: Adapter) -> Harness | None:
    """An installer may keep each build in one folder, under its version's number."""
    folder, name = os.path.split(os.path.realpath(path))
    beside = path and folder == os.path.dirname(os.path.realpath(adapter.build.program))
    return harness if beside and re.fullmatch(r"\d+(\.\d+)+", name) else None


def located(word: str, job: Job, command: Command) -> str:
    """The file that a word names, as a program or as an interpreter's script."""
    here = expand(word, job.home, os.path.realpath(command.cwd)) if word.isprintable() else ""
    on_path = "/" not in word and shutil.which(word, path=command.env.get("PATH", os.defpath))
    return on_path or (here if os.path.isfile(here) else "")


def is_build(path: str, adapter: Adapter, or_part: bool) -> bool:
    """By what the file is: the job's program, a copy of it, or with `or_part` any program of its locked build."""
    program = adapter.build.program
    if not program or not os.path.isfile(program):
        return False
    if os.path.samefile(path, program) or (
        os.access(path, os.R_OK) and filecmp.cmp(path, program, shallow=False)
    ):
        return True
    return or_part and os.access(path, os.X_OK) and _is_part(path, adapter)


def _is_part(path: str, adapter: Adapter) -> bool:
    packages = (os.path.realpath(each) for each in adapter.build.hashed if os.path.isdir(each))
    return any(within(os.path.realpath(path), each) for each in packages)


def _difference(job: Job, harness: Harness, adapter: Adapter, launch: Launch, cwd: str) -> str:
    if not _same(launch.env.get("HOME", ""), job.home):
        return "its HOME is not the job's `home`"
    for name in sorted({*launch.env, *job.table.env}):
        given, checked = launch.env.get(name, ""), expand_home(job.table.env.get(name, ""), job)
        rotated = credential_variable(name, given or checked) and not has_pin(checked)
        # Which variables an in-house runner takes as policy is known only from guard.toml.
        stated = not harness.package and name in job.table.env and name != "PATH"
        stated = stated or bool(given and is_switch(checked))
        read = name.startswith((*harness.launch.variables, *harness.launch.settings))
        # Without its key, a harness falls back on a stored login. A scheduler may load one after its start.
        is_needed = read or any((need.kind, need.value) == ("env", name) for need in job.needs)
        if rotated and is_needed and checked and not (given or harness.scheduler):
            return f"its {name} is missing or empty, and the job's `env` has it"
        if checked == DUMMY and is_path(given) and os.path.isfile(os.path.join(cwd, given)):
            return f"its {name} names a file, and another file is another login. Write that path in the job's `env`"
        if DUMMY in checked and is_switch(given) and not rotated:
            return _NO_SECRET.format(f"env.{name}")
        if (
            (stated or read or has_pin(checked))
            and not rotated
            and (not _matches(checked, given) or _hidden_difference(job, [(checked, given)]))
        ):
            return _hidden_difference(job, [(checked, given)]) or f"its {name} is not that of the job's `env`"
    if not harness.package:
        return _runner_difference(job, launch.args, cwd)
    if harness.scheduler:
        if in_the_jobs_project(job, list(job.needs), adapter.read(JobFiles()).workdir, cwd):
            return "it starts in a project that the job may write, and would trust its programs. Start it in the home"
        return harness.scheduler.launch_difference(job, launch.args)
    given_args, checked_args = (
        [word for word in args if word not in harness.launch.prompt_flags]
        for args in (
            launch.args,
            harness.launch.split([expand_home(word, job) for word in job.table.args])[0],
        )
    )
    given_args = harness.launch.without_records(given_args, {word.partition("=")[0] for word in checked_args})
    if len(given_args) != len(checked_args) or not all(map(_matches, checked_args, given_args)):
        return "its arguments are not the job's `args`" + _advice_on_args(harness, checked_args, given_args)
    if hidden := _hidden_difference(job, zip(checked_args, given_args, strict=True)):
        return hidden
    if any(map(covers_plain_words, checked_args, without_passwords(given_args, harness.launch.text_flags))):
        return _NO_SECRET.format("args")
    flags = set(harness.launch.prompt_flags)
    if (
        flags & set(job.table.args)
        and not flags & set(launch.args)
        and re.match(r"[a-z-]+( |$)", launch.prompt)
    ):
        return f"it lacks {harness.launch.prompt_flags[0]}, so its first word may be a subcommand"
    if launch.slash_command and not job.table.prompt:
        return "its prompt starts a skill, which may bring permissions. Give its first word as the job's `prompt`"
    if launch.chains_a_command and launch.prompt != job.table.prompt:
        return "a later part of its prompt is a command to the harness. Give the whole as the job's `prompt`"
    given_prompt = launch.prompt or (launch.slash_command and launch.fed.strip())
    if job.table.prompt and given_prompt and job.table.prompt not in (given_prompt, launch.slash_command):
        return "its prompt is not the job's `prompt`"
    if not _same(launch.workdir(job.home, cwd), adapter.read(JobFiles()).workdir):
        return "it does not start in the job's `workdir`"
    return ""


def _advice_on_args(harness: Harness, checked: list[str], given: list[str]) -> str:
    for before, word, other in zip(["", *checked], checked, given, strict=False):
        if word != other and (flags := {before, word.partition("=")[0]} & set(harness.launch.record_flags)):
            return f". The value of {flags.pop()} may vary, once you take it out of them with its flag"
    return ". Write there the value of the one that has a $ in it" * any("$" in word for word in checked)


def _confinement_difference(job: Job, harness: Harness, launch: Launch, command: Command) -> str:
    """The checked wrapper must stand right before the program, and the checked shell first on the PATH."""
    if checked := wrapper_words(job):
        given = launch.wrapper[-len(checked) :]
        program = (
            job.which(checked[0]) if "/" not in checked[0] else expand(checked[0], job.home, command.cwd)
        )
        same = len(given) == len(checked) and all(map(_matches, checked[1:], given[1:]))
        if not (same and _same(located(given[0], job, command), program or "")):
            return "it does not start in the job's `wrapper`"
        if hidden := _hidden_difference(job, zip(checked[1:], given[1:], strict=True)):
            return hidden
        if any(map(covers_plain_words, checked[1:], without_secrets(list(given), Scrubber())[1:])):
            return _NO_SECRET.format("wrapper")
    shell = "" if harness.scheduler or job.table.image else job.which("bash") or ""
    if shell and not of_system(shell) and has_shebang(JobFiles(), shell):
        found = shutil.which("bash", path=launch.env.get("PATH", os.defpath))
        return "" if _same(found or "", shell) else f"its PATH does not lead to {shell}"
    return ""


def _runner_difference(job: Job, words: list[str], cwd: str) -> str:
    args = [expand_home(word, job).replace("{home}", job.home) for word in job.table.args]
    given = list(words)
    if len(given) == len(args) + 1 and not any("{prompt}" in word for word in args) and given[-1][:1] != "-":
        given.pop()
    patterns = [".*".join(map(re.escape, re.split(r"\{prompt\}|\{model_url\}", word))) for word in args]
    if len(given) != len(args) or not all(
        re.fullmatch(p, w, re.S) for p, w in zip(patterns, given, strict=True)
    ):
        return "its arguments are not the job's `args`"
    return "" if _same(cwd, job.workdir or job.home) else "it does not start in the job's `workdir`"


def _matches(checked: str, given: str) -> bool:
    """Where guard.toml has a dummy, the command has the secret itself."""
    return hidden_values(checked, given) is not None


def _hidden_difference(job: Job, pairs: Iterable[tuple[str, str]]) -> str:
    def digest(value: str) -> str:
        return keyed_digest_in(Path(job.cache).parent)(value)

    for old, new in (pins for checked, given in pairs for pins in changed_pins(checked, given, digest)):
        return (
            f"the word behind {old} has changed. Write the word in its place, or if it is a password, {new}. "
            f"If it changes from run to run, write {DUMMY} alone"
        )
    return ""


def expand_home(word: str, job: Job) -> str:
    """For guard.toml's words alone. A `~` that reaches the harness is the name of a folder in its workdir."""
    return with_home(word, job.home)


def _same(one: str, other: str) -> bool:
    return bool(one and other) and os.path.realpath(one) == os.path.realpath(other)
