"""Find the programs and scripts that a hook's command runs."""

import glob
import os
import re
import shlex
from dataclasses import dataclass, field
from typing import NamedTuple

from guard.harnesses.programs import Kind, kind_of, of_system
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand, within
from guard.policy.shell import UNKNOWN, Command, Doubt, Unresolved, read_shell

SCRIPTS = (
    ".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".awk", ".jq", ".sed", ".lua", ".php", ".sql",
)  # fmt: skip
_ANY_NAME = re.compile(r"[*?]|\[[^]/]+\]|\$\w+|\$?\{[^{}/]*\}|%s")
INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|node|ruby|perl|(ba|da|z)?sh|source|\.)")
_SETTINGS = (".yaml", ".yml", ".toml", ".json")
_SHELLS = (b"sh", b"bash", b"dash", b"zsh")
BUILTINS = frozenset({
    ".", ":", "[", "[[", "alias", "bg", "break", "builtin", "caller", "cd", "command", "compgen", "continue", "declare",
    "dirs", "disown", "echo", "enable", "eval", "exec", "exit", "export", "false", "fg", "getopts", "hash", "jobs",
    "kill", "let", "local", "mapfile", "popd", "printf", "pushd", "pwd", "read", "readarray", "readonly", "return",
    "set", "shift", "shopt", "source", "test", "time", "times", "trap", "true", "type", "typeset", "ulimit", "umask",
    "unalias", "unset", "wait",
})  # fmt: skip
_INSTALL_FOLDERS = (
    "~/*", "~/.*", "~/*/bin", "~/.*/bin", "~/.*/*/bin", "~/.*/shims", "~/.local/share/*/shims",
    "~/.nvm/versions/node/*/bin", "/opt/*/bin", "/usr/local/bin", "/usr/bin", "/usr/sbin", "/snap/bin",
    "/home/linuxbrew/.linuxbrew/bin", "bin", "*/bin", ".*/bin", "node_modules/.bin",
)  # fmt: skip


class Why(NamedTuple):
    """Why a chamber may lack a program, and what the operator can do."""

    clause: str
    fix: str


FOREIGN = Why("which is not built for Linux", "Use a script in its place, or review what it does.")
COMPUTED = Why("which only a real run would resolve", "Name the hook's programs by their paths.")
_NOT_ON_PATH = Why(
    "which is not on the job's PATH", "Name it by its path, or give the job's PATH in its `env`."
)
_SHADOWED = Why("which a link on its PATH makes another program", "Name that program, or remove the link.")
_NOT_IN_IMAGE = Why("which is not found in the job's image", "Name it by its path.")


@dataclass
class HookPrograms:
    files: list[str] = field(default_factory=list)
    """To be copied into a chamber, there or not."""
    binaries: set[str] = field(default_factory=set)
    """Found on the PATH. A chamber shows them as they are."""
    unresolved: dict[str, Why] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    """The real job lacks them too."""
    commands: tuple[Command, ...] = ()
    inputs: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    """The files that its redirections read, and those that they write."""
    sourced: list[str] = field(default_factory=list)
    """Files of settings that its scripts source, there or not. They were not read, since they may hold keys."""
    folders: list[str] = field(default_factory=list)
    """Those in which a new file would be run too."""


def matching_code(pattern: str) -> tuple[list[str], list[str]]:
    """For a path with a wildcard or a computed part: the folder above that part, and the files that it may stand for.

    Both are empty for any other path.
    """
    fixed, *rest = _ANY_NAME.split(pattern)
    if not rest or os.path.exists(pattern) or not os.path.isdir(folder := os.path.dirname(fixed)):
        return [], []
    found = glob.glob("*".join(map(glob.escape, (fixed, *rest))), recursive=True)
    return [folder], sorted(filter(os.path.isfile, found))


def hook_programs(
    job: Job, job_files: JobFiles, command: str, base: str, exported: dict[str, str]
) -> HookPrograms:
    found = HookPrograms()

    def read_script(path: str, sourced: bool) -> str | None:
        # The reader looks for a word that is wholly unknown in the current folder and on the PATH.
        folders, matches = ([], []) if re.search(r"/\$\w+$", path) else matching_code(path)
        if folders and not of_system(path):
            found.folders += folders
            run = (each for each in matches if sourced or _may_be_code(each))
            return "".join(f"{'. ' * sourced}{shlex.quote(each)}\n" for each in run) or ":"
        # A sourced file often holds keys, so only one that is named as a script is taken.
        if kind_of(job_files, path) is not Kind.TEXT or (sourced and not path.endswith(SCRIPTS)):
            return None
        data = job_files.read(path) or b""
        if path.endswith(".py") and not data.startswith(b"#!"):
            return None
        if data.startswith(b"#!") and not any(
            os.path.basename(w) in _SHELLS for w in data.split(b"\n")[0].split()
        ):
            return None
        found.files += [path] if data else []
        return data.decode(errors="replace") if data else None

    variables = job.table.env | exported | {"HOME": job.home, "PATH": ":".join(job.path)}
    reading = read_shell(command, job.home, base, variables, read_script)
    found.commands, found.inputs, found.written = reading.commands, reading.inputs, reading.written
    for each in reading.commands:
        _add(found, job, job_files, each)
    fed = (path for path in reading.inputs if path.endswith(SCRIPTS) and not of_system(path))
    found.files = list(dict.fromkeys([*found.files, *filter(os.path.isfile, fed)]))
    unread = (doubt for doubt in reading.unresolved if doubt.kind is Doubt.CODE)
    named = (
        doubt.subject
        for doubt in unread
        if doubt.subject.startswith("/") and doubt.subject not in found.files
    )
    found.sourced = [
        path
        for path in named
        if not (of_system(path) or "$" in path or os.path.isdir(path) or matching_code(path)[0])
    ]
    for each in reading.commands:
        _add_unnamed(found, job, each)
    words = ((word, each.cwd) for each in reading.commands for word in each.words)
    matched = {
        word for word, cwd in words if _is_pattern_for(found.folders, expand(word, job.home, cwd), word)
    }
    for doubt in (doubt for doubt in reading.unresolved if doubt.subject not in matched):
        if _hides_a_program(doubt, found.files):
            found.unresolved.setdefault(doubt.subject or "shell code that could not be read", COMPUTED)
    return found


def _is_pattern_for(folders: list[str], path: str, word: str) -> bool:
    fixed, *rest = _ANY_NAME.split(path)
    return bool(rest) and not word.startswith("$") and os.path.dirname(fixed) in folders


def _add_unnamed(found: HookPrograms, job: Job, command: Command) -> None:
    """Scripts that a command is given by a wildcard, by their folder, or by a name that only a run would settle."""
    program, *arguments = command.words
    script = next((word for word in arguments if not word.startswith("-")), "")
    if os.path.basename(program) == "run-parts":
        script += "/*"
    elif not INTERPRETER.fullmatch(program) or {"-c", "-e", "-m", "-"} & set(arguments):
        inner = {"-exec", "-execdir"} & set(arguments) or os.path.basename(program) == "xargs"
        if inner and any(map(INTERPRETER.fullmatch, arguments)):
            found.unresolved.setdefault(f"the scripts that {program} is given", COMPUTED)
        return
    if script.startswith(UNKNOWN):
        found.unresolved.setdefault(f"a script for {program}", COMPUTED)
    elif script.isprintable() and " " not in script:
        folders, matches = matching_code(expand(script, job.home, command.cwd))
        found.folders += folders
        new = (path for path in matches if path not in found.files and _may_be_code(path))
        found.files += [] if program in (".", "source") else new


def _may_be_code(path: str) -> bool:
    return path.endswith(SCRIPTS) or os.access(path, os.X_OK)


def _add(found: HookPrograms, job: Job, job_files: JobFiles, command: Command) -> None:
    doubted = {doubt.subject for doubt in command.unresolved}
    programs = {command.words[0], *command.wrappers[:1]}
    for word in (word for word in (*command.wrappers, *command.words) if word not in doubted):
        if word in programs and "/" not in word:
            _add_from_path(found, job, job_files, word, command)
        # Inside a script, a data file may be a login or the hook's own state.
        elif not command.script or word in programs or word.endswith(SCRIPTS):
            path = _named_file(job, job_files, word, command.cwd, word in programs)
            if path and not of_system(path) and (not command.script or os.path.exists(path)):
                found.files.append(path)
            if path and kind_of(job_files, path) is Kind.FOREIGN:
                found.unresolved[word] = FOREIGN


def _add_from_path(found: HookPrograms, job: Job, job_files: JobFiles, name: str, command: Command) -> None:
    folders = command.env.get("PATH", "").split(":")
    places = (os.path.join(expand(folder, job.home, command.cwd), name) for folder in folders if folder)
    path = next((p for p in places if job_files.executable(p) and not os.path.isdir(p)), None)
    kind = kind_of(job_files, path) if path and not job.table.image else None
    if path and kind is Kind.TEXT:
        found.files.append(path)
    elif path and kind is Kind.LINUX:
        found.binaries.add(path)
    elif path and kind is Kind.SYSTEM and _shadows(path):
        found.unresolved[name] = _SHADOWED
    elif kind is Kind.SYSTEM or name in BUILTINS:
        return
    elif kind is Kind.FOREIGN:
        found.unresolved[name] = FOREIGN
    elif job.table.image:
        # The job's home may be mounted in its container, and a chamber has only a synthetic one.
        if not job.which(name) or (path and within(path, job.home)):
            found.unresolved[name] = _NOT_IN_IMAGE
    elif _missing_for_certain(job, name, command):
        found.missing.append(name)
    else:
        found.unresolved[name] = _NOT_ON_PATH


def _shadows(path: str) -> bool:
    """Whether it is a link of the operator's to another of the system's programs. No lock holds that."""
    folder, name = os.path.split(path)
    real, usual = os.path.realpath(path), os.path.realpath(f"/usr/bin/{name}")
    return not (
        of_system(folder) or name in BUILTINS or real == usual or os.path.basename(real).startswith(name)
    )


def _missing_for_certain(job: Job, name: str, command: Command) -> bool:
    """The usual PATH is only our guess, and a login shell or a harness's settings can add to a stated one."""
    stated = "PATH" in job.table.env or bool(job.service_path)
    doubted = any(doubt.kind is Doubt.CODE or doubt.subject == "PATH" for doubt in command.unresolved)
    folders = (expand(each, glob.escape(job.home), glob.escape(command.cwd)) for each in _INSTALL_FOLDERS)
    return stated and not doubted and not any(glob.glob(f"{each}/{glob.escape(name)}") for each in folders)


def _named_file(job: Job, job_files: JobFiles, word: str, base: str, is_program: bool) -> str | None:
    """Other arguments are left out: one may be a file that holds a token."""
    path, code = expand(word, job.home, base), word.endswith((*SCRIPTS, *_SETTINGS))
    if not ("/" in word or code) or not word.isprintable() or os.path.isdir(path):
        return None
    if " " in word and not (is_program or os.path.exists(path)):
        return None  # The text after `sh -c`, which is read as commands.
    return path if is_program or code or job_files.executable(path) else None


def _hides_a_program(doubt: Unresolved, taken: list[str]) -> bool:
    if doubt.kind is Doubt.CODE:
        return os.path.isfile(doubt.subject) and doubt.subject not in taken and not of_system(doubt.subject)
    if doubt.kind is Doubt.ARGUMENT:
        return doubt.subject.strip("\"'").endswith(SCRIPTS)
    return doubt.kind in (Doubt.PROGRAM, Doubt.LIMIT) or (doubt.kind is Doubt.SYNTAX and not doubt.script)
