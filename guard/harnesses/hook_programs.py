"""Find the programs and scripts that a hook's command runs."""

import os
import shlex
from dataclasses import dataclass, field

from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.config.paths import expand, within
from guard.shell import Command, Doubt, Unresolved, read_shell

_SCRIPTS = (".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl")
_SETTINGS = (".yaml", ".yml", ".toml", ".json")
_SYSTEM = ("/usr/bin", "/usr/sbin", "/bin", "/sbin", "/dev")
_SHELLS = (b"sh", b"bash", b"dash", b"zsh")


@dataclass
class HookPrograms:
    files: list[str] = field(default_factory=list)
    """To be copied into a chamber, there or not."""
    binaries: set[str] = field(default_factory=set)
    """Found on the PATH. A chamber shows them as they are."""
    unresolved: list[str] = field(default_factory=list)


def hook_programs(job: Job, job_files: JobFiles, command: str, base: str) -> HookPrograms:
    found = HookPrograms()

    def read_script(path: str, sourced: bool) -> str | None:
        # A sourced file often holds keys, so only one that is named as a script is taken.
        if _of_system(path) or (sourced and not path.endswith(_SCRIPTS)) or not _is_text(job_files, path):
            return None
        data = job_files.read(path) or b""
        if data.startswith(b"#!") and not any(
            os.path.basename(w) in _SHELLS for w in data.split(b"\n")[0].split()
        ):
            return None
        found.files += [path] if data else []
        return data.decode(errors="replace") if data else None

    variables = job.table.env | {"HOME": job.home, "PATH": ":".join(job.path)}
    reading = read_shell(command, job.home, base, variables, read_script)
    for each in reading.commands:
        _add(found, job, job_files, each)
    found.files = list(dict.fromkeys(found.files))
    doubts = (doubt for doubt in reading.unresolved if _hides_a_program(doubt, found.files))
    found.unresolved = list(
        dict.fromkeys(doubt.subject or "shell code that could not be read" for doubt in doubts)
    )
    return found


def files_first_locked(job: Job, job_files: JobFiles, command: str, base: str) -> list[str]:
    """What a version 1 lock holds of a hook: only the files that its own words name by a path."""
    try:
        words = shlex.split(command.replace("${HOME}", job.home).replace("$HOME", job.home))
    except ValueError:
        return []
    paths = (_named_file(job, job_files, word, base, number == 0) for number, word in enumerate(words))
    return [p for p in paths if p and not (within(os.path.realpath(p), "/usr/bin") or within(p, "/dev"))]


def _add(found: HookPrograms, job: Job, job_files: JobFiles, command: Command) -> None:
    doubted = {doubt.subject for doubt in command.unresolved}
    programs = {command.words[0], *command.wrappers[:1]}
    for word in (word for word in (*command.wrappers, *command.words) if word not in doubted):
        if word in programs and "/" not in word:
            _add_from_path(found, job, job_files, word, command)
        # Inside a script, a data file may be a login or the hook's own state.
        elif not command.script or word in programs or word.endswith(_SCRIPTS):
            path = _named_file(job, job_files, word, command.cwd, word in programs)
            if path and not _of_system(path) and (not command.script or os.path.exists(path)):
                found.files.append(path)


def _add_from_path(found: HookPrograms, job: Job, job_files: JobFiles, name: str, command: Command) -> None:
    """A program that only a Mac can run has the chamber's own in its place."""
    folders = command.env.get("PATH", "").split(":")
    places = (os.path.join(expand(folder, job.home, command.cwd), name) for folder in folders if folder)
    path = next((p for p in places if job_files.executable(p) and not os.path.isdir(p)), None)
    if path and not _of_system(path) and not job.table.image:
        if _is_text(job_files, path):
            found.files.append(path)
        elif _start(job_files, path).startswith(b"\x7fELF"):
            found.binaries.add(path)


def _named_file(job: Job, job_files: JobFiles, word: str, base: str, is_program: bool) -> str | None:
    """Other arguments are left out: one may be a file that holds a token."""
    path, code = expand(word, job.home, base), word.endswith((*_SCRIPTS, *_SETTINGS))
    if not ("/" in word or code) or not word.isprintable() or os.path.isdir(path):
        return None
    return path if is_program or code or job_files.executable(path) else None


def _hides_a_program(doubt: Unresolved, taken: list[str]) -> bool:
    if doubt.kind is Doubt.CODE:
        return os.path.isfile(doubt.subject) and doubt.subject not in taken and not _of_system(doubt.subject)
    if doubt.kind is Doubt.ARGUMENT:
        return doubt.subject.strip("\"'").endswith(_SCRIPTS)
    return doubt.kind in (Doubt.PROGRAM, Doubt.LIMIT) or (doubt.kind is Doubt.SYNTAX and not doubt.script)


def _of_system(path: str) -> bool:
    return any(within(os.path.realpath(path), folder) or within(path, folder) for folder in _SYSTEM)


def _is_text(job_files: JobFiles, path: str) -> bool:
    return b"\0" not in _start(job_files, path)


def _start(job_files: JobFiles, path: str) -> bytes:
    """Without reading the rest, since a program may be far larger than any policy file."""
    if path in job_files.overlay or not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return job_files.overlay.get(path, b"")[:64]
    with open(path, "rb") as file:
        return file.read(64)
