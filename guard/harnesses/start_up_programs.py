"""The code that shell start-up files take from a job's folders. The next shell runs it outside any sandbox."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator

from guard.errors import InputError
from guard.harnesses.hook_programs import BUILTINS, INTERPRETER, SCRIPTS
from guard.harnesses.hooks import Code
from guard.harnesses.programs import CODE_FOLDERS
from guard.harnesses.project_tools import project_tool_caveats
from guard.policy.credentials import Credentials
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs, written_folders
from guard.policy.paths import expand, really_within, tilde
from guard.policy.shell import Command, Doubt, Reading, read_shell

_NAME_FILES = {"basename", "dirname"}
_LOOK_AT_FILES = {"du", "file", "find", "ls", "md5sum", "sha1sum", "sha256sum", "shasum", "stat", "wc"}
"""They neither run a file nor pass on its text."""
_ACTS = {"-exec", "-execdir", "-ok", "-okdir"}


def code_of_the_jobs(
    job: Job, job_files: JobFiles, workdir: str, start_up_file: str, readings: list[Reading]
) -> tuple[list[str], list[Caveat]]:
    """The folders that later programs load code from, to be protected. What cannot be protected is a gap."""
    commands = [each for reading in readings for each in reading.commands]
    owner = tilde(start_up_file, job.home)
    caveats = list(program_caveats(job, job_files, workdir, owner, commands))
    # A harness may start its shell in the workdir.
    starts, folders = {workdir, *(each.cwd for each in commands)}, list[str]()
    sourced = (each.words[1] for each in commands if each.words[0] in (".", "source") and each.words[1:])
    folders += (expand(word, job.home, workdir) for word in sourced if re.fullmatch(r"[\w.][\w./-]*", word))
    folders += _aliased_scripts(job, commands)
    written = written_folders(job.needs, workdir)
    for name, value in sorted({pair for reading in readings for pair in reading.variables}):
        if not CODE_FOLDERS.fullmatch(name) or value == job.table.env.get(name):
            continue
        parts = (part for part in value.split(":") if part.isprintable() and part and "$" not in part)
        for folder in sorted({expand(part, job.home, start) for part in parts for start in starts}):
            if not any(really_within(each, [folder]) for each in written):
                folders.append(_installed_with(folder))
            elif is_the_jobs(job, list(job.needs), workdir, folder):
                caveats.append(loads_from_the_job(owner, name, tilde(folder, job.home)))
    return list(dict.fromkeys(folders)), list(dict.fromkeys(caveats))


def _aliased_scripts(job: Job, commands: list[Command]) -> Iterator[str]:
    bodies = (
        word.partition("=")[2] for each in commands if each.words[0] == "alias" for word in each.words[1:]
    )
    for body in (body for body in bodies if "/" in body):
        for each in read_shell(body, job.home, job.home, {"HOME": job.home}).commands:
            words = (each.words[0], *(word for word in each.words if word.endswith(SCRIPTS)))
            yield from filter(os.path.isfile, (expand(word, job.home, each.cwd) for word in words))


def _installed_with(folder: str) -> str:
    """The programs of a virtual environment or of `node_modules` load all the rest of it."""
    above = os.path.dirname(folder)
    return above if os.path.isfile(f"{above}/pyvenv.cfg") or above.endswith("/node_modules") else folder


def program_caveats(
    job: Job, job_files: JobFiles, workdir: str, owner: str, commands: list[Command]
) -> Iterator[Caveat]:
    def is_exposed(path: str) -> bool:
        return is_the_jobs(job, list(job.needs), workdir, path)

    code, scrubber = Code(), job_files.scrubber(Credentials())
    idle = _NAME_FILES | (set() if any(map(_runs_what_it_is_told, commands)) else _LOOK_AT_FILES)
    for each in (each for each in commands if each.words[0] not in BUILTINS):
        if each.words[0].removeprefix("/usr").removeprefix("/bin/") in idle and not _ACTS & {*each.words}:
            continue
        words = [
            word for word in each.words if word.isprintable() and not _is_address(word, job.home, each.cwd)
        ]
        paths = (expand(word, job.home, each.cwd) for word in words if "/" in word)
        # Most start-up files run only the machine's tools, and following those would slow every gate.
        if any(word.endswith(SCRIPTS) for word in words) or any(map(is_exposed, (each.cwd, *paths))):
            with contextlib.suppress(InputError):  # The job's shell could not run it either.
                code.add_command(job, job_files, shlex.join(words), each.cwd, scrubber, each.env)
    run = [path for path in dict.fromkeys([*programs_of(code), *code.loaded]) if is_exposed(path)]
    # A virtual environment's Python is a link to the system's.
    named = (
        expand(each.words[0], job.home, each.cwd)
        for each in commands
        if re.fullmatch(r"[^$]*/.*", each.words[0])
    )
    run += (
        path
        for path in named
        if os.path.islink(path) and is_exposed(os.path.dirname(path)) and path not in run
    )
    yield from (runs_the_jobs_file(owner, tilde(path, job.home)) for path in run)
    yield from () if run else project_tool_caveats(job, workdir, code, owner)


def _runs_what_it_is_told(command: Command) -> bool:
    """It may be given the names that another command prints."""
    words = {os.path.basename(word) for word in (*command.wrappers, command.words[0])}
    doubts = {each.kind for each in command.unresolved}
    is_told = command.input is not None or Doubt.ARGUMENT in doubts
    return bool(words & {"xargs", "parallel"} or doubts & {Doubt.PROGRAM, Doubt.CODE}) or (
        is_told and any(map(INTERPRETER.fullmatch, words))
    )


def _is_address(word: str, home: str, cwd: str) -> bool:
    """A host's name may end as a script's does, and an address may hold a password."""
    return bool(re.match(r"[^/]*(://|@)", word)) and not os.path.lexists(expand(word, home, cwd))


def programs_of(code: Code) -> list[str]:
    """Its commands' files, less those that are only data."""
    return [path for path in code.commands if path.endswith(SCRIPTS) or path in code.executables]


def runs_the_jobs_file(owner: str, name: str) -> Caveat:
    fact = f"{owner} runs {name}, outside any sandbox. The job may change it, or what it loads."
    return Caveat(Unseen.PROGRAM, f"start-up:{owner}:{name}", fact, "Move it out of the job's folders.")


def loads_from_the_job(owner: str, variable: str, name: str) -> Caveat:
    fact = f"{owner} puts {name} in {variable}, so later programs load what the job leaves."
    return Caveat(
        Unseen.PROGRAM, f"start-up:{owner}:{variable}:{name}", fact, f"Take that folder out of {variable}."
    )
