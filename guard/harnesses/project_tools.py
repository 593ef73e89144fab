"""Programs that a hook or a script starts outside any sandbox, in a folder that the job may write.

Most programs load code from the folder that they start in, as make, npm and pytest do. So each one that is not known
to load none is a gap.
"""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from guard.harnesses.hook_programs import BUILTINS, SCRIPTS
from guard.harnesses.hooks import Code
from guard.harnesses.python_modules import editable_projects, is_python
from guard.harnesses.spawns import UNNAMED, spawns
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_folders import is_the_jobs
from guard.policy.paths import expand, tilde
from guard.policy.shell import UNKNOWN, Command, Doubt, read_shell

# Git's settings and hooks are protected by themselves. A shell's own commands are followed one by one.
_LOAD_NOTHING = """
afplay apprise awk base64 basename bash bc cat chmod cmp comm cp curl cut dash date df diff dig dirname docker
du expr file find flock fold free gawk getent gh git git-crypt git-lfs grep gzip head hostname id jq ln
logger ls mail md5sum
mkdir mktemp mv nl notify-send ntfy od osascript paplay paste perl pgrep ping podman ps readlink realpath rg
rm rmdir rsync ruby say scp sed seq sh sha1sum sha256sum shasum sleep sort sqlite3 ssh stat systemctl tac tail
tar tee terminal-notifier touch tr uname uniq uptime uvx wc wget which whoami xmllint yq zsh
"""
_VETTED = BUILTINS | frozenset(_LOAD_NOTHING.split())
_LOADS_FROM_ITS_FOLDER = re.compile(
    r"(?:require|import)\s*\([^\n]*process\.cwd\(\)"
    r"""|sys\.path\.(?:insert\(\d, ?|append\()(?:os\.getcwd\(\)|str\(Path\.cwd\(\)\)|["']\.?["'])"""
)
_INTERPRETER = re.compile(rb"#! ?(/\S+)")
_WRITES_FILES = re.compile(
    r"(\S*/)?((cp|mv|rm|ln|chmod|rsync|install|truncate|tar|zip) |(sed|perl) (\S+ )*?-\w*i)"
)
_COPIES_FILES = re.compile(r"\bshutil\.(copy|move)|\bcopyFile(Sync)?\(")
_ENTRY_POINT = re.compile(rb"sys\.argv\[0\] = ")


def project_tool_caveats(
    job: Job, workdir: str, code: Code, owner: str = "A hook", start: str = ""
) -> Iterator[Caveat]:
    """`owner` names what has the command lines. `start` is the folder of code that none starts, such as a plugin."""
    for (script, program), folder in _project_tools(job, workdir, code, start).items():
        starter, name = script or owner, _spoken(program)
        fact = (
            f"{starter} starts {name} on {folder}, outside any sandbox. It may run what the job leaves there."
        )
        flag = " Python loads nothing from the folder that it starts in if it has the flag -P." * (
            "python" in program
        )
        fix = f"Keep it out of the job's folders, as `sh -c 'cd / && …'` does, or run it in the job's sandbox.{flag}"
        yield Caveat(Unseen.PROGRAM, f"project-tool:{starter}:{program}", fact, fix)
    for name in dict.fromkeys(tilde(each, job.home) or owner for each in _changing_the_models_file(code)):
        fact = f"{name} copies or changes a file that the model names, outside any sandbox."
        yield Caveat(
            Unseen.PROGRAM, f"named-file:{name}", fact, "See that it acts only in the job's own folders."
        )


def hook_places(job: Job, workdir: str, code: Code, start: str = "") -> dict[str, list[str]]:
    """What hooks start on the job's folders, by the confined shell that it goes through. An empty name is for none."""
    programs = [_spoken(program) for _, program in _project_tools(job, workdir, code, start)]
    return code.confined | ({"": programs} if programs else {})


def _project_tools(job: Job, workdir: str, code: Code, start: str) -> dict[tuple[str, str], str]:
    """The job's folder that each program is started on, by the script that starts it and its name."""
    found: dict[tuple[str, str], str] = {}
    for each in (*code.started, *_spawned(job, workdir, code, start or workdir)):
        for program, folder in _reaches(job, workdir, each, code):
            if is_the_jobs(job, list(job.needs), workdir, folder):
                found.setdefault((tilde(each.script, job.home), program), tilde(folder, job.home))
    return found


def _spoken(program: str) -> str:
    return program.replace("-", " ") if program == UNNAMED else program


def _changing_the_models_file(code: Code) -> Iterator[str]:
    """The scripts that read a call's arguments, and give a path that only a run settles to a program that writes."""
    texts = {"": "\n".join(code.lines)} | {path: os.fsdecode(data) for path, data in code.files.items()}
    reading = {path: text for path, text in texts.items() if "tool_input" in text}
    for each in (each for each in code.started if each.script in reading):
        if _WRITES_FILES.match(" ".join(each.words)) and any(word.startswith(UNKNOWN) for word in each.words):
            yield each.script
    yield from (path for path, text in reading.items() if _COPIES_FILES.search(text))


def _reaches(job: Job, workdir: str, command: Command, code: Code) -> Iterator[tuple[str, str]]:
    """The program, with each folder from which it may take code."""
    program = os.path.basename(command.words[0])
    if "/" not in command.words[0] and program not in BUILTINS:
        added = (each for each in command.env.get("PATH", "").split(":") if each not in job.path)
        yield from (
            ("a program from its PATH", expand(each, job.home, command.cwd)) for each in added if each
        )
    for name in ("PYTHONPATH", "NODE_PATH") if re.match("python|node", program) else ():
        if (listed := command.env.get(name)) not in (None, job.table.env.get(name)):
            yield from (
                (program, expand(each or ".", job.home, command.cwd)) for each in str(listed).split(":")
            )
    yield from ((program, folder) for folder in _installed_in(job, command, code))
    if not _loads_nothing(job, command, code):
        yield (
            program,
            workdir if any(doubt.kind is Doubt.CWD for doubt in command.unresolved) else command.cwd,
        )
    if not _loads_nothing(job, command, code) or _runs_module(command):
        given = (word.rpartition("=")[2] for word in command.words[1:] if word.isprintable())
        yield from ((program, expand(word, job.home, "/")) for word in given if word.startswith(("/", "~/")))


def _installed_in(job: Job, command: Command, code: Code) -> list[str]:
    """A program loads what is installed beside it, as a Python does from its environment and its editable projects."""
    word = command.words[0]
    folders = [""] if "/" in word else command.env.get("PATH", "").split(":")
    places = (expand(os.path.join(folder, word), job.home, command.cwd) for folder in folders)
    path = next(filter(os.path.isfile, places), "") if word not in BUILTINS else ""
    if path and _is_own_script(job, command, code):
        named = _INTERPRETER.match(code.files.get(path, b""))
        path = os.fsdecode(named[1]) if named else ""
    return [os.path.dirname(path), *editable_projects(path, job.home)] if path else []


def _runs_module(command: Command) -> bool:
    """With -P, a module such as unittest still loads the code that it is pointed at."""
    return "python" in command.words[0] and bool(re.search(r" -\w*m (?!json\.tool)", " ".join(command.words)))


def _loads_nothing(job: Job, command: Command, code: Code) -> bool:
    program, *arguments = command.words
    name, flags = os.path.basename(program), list(itertools.takewhile(lambda w: w.startswith("-"), arguments))
    letters = "".join(flag for flag in flags if not flag.startswith("--"))
    has_script = len(flags) < len(arguments) and "-" not in flags
    if re.fullmatch(r"python[\d.]*", name):
        isolated = "PYTHONSAFEPATH" in command.env or re.search("[IPV]", letters) or "--version" in flags
        return bool(isolated) or (has_script and not re.search("[cm]", letters))
    if name in ("node", "nodejs"):
        inline = re.search("[epr]", letters) or {"--eval", "--print", "--require", "--test"} & set(flags)
        return "--version" in flags or "-v" in flags or (has_script and not inline)
    if name in ("find", "sqlite3"):
        return not (
            {"-exec", "-execdir", "-ok", "-init"} & set(arguments) or (name == "sqlite3" and command.input)
        )
    # The operator's own scripts are read in turn, and a program that is not known by name is a gap already.
    unknown = "$" in program or any(each.subject == f"hook:{program}" for each in code.unresolved)
    return name in _VETTED or name in code.missing or unknown or _is_own_script(job, command, code)


def _is_own_script(job: Job, command: Command, code: Code) -> bool:
    """A script that pip or npm installed only starts a package, whose code is not read."""
    program = command.words[0]
    named = [expand(program, job.home, command.cwd)]
    for path in named if "/" in program else [each for each in code.files if each.endswith(f"/{program}")]:
        installed = "/node_modules/" in os.path.realpath(path) or _ENTRY_POINT.search(
            code.files.get(path, b"")
        )
        compiled = path in code.mounts or b"\0" in code.files.get(path, b"")
        return path in code.commands and not (installed or compiled)
    return False


def _spawned(job: Job, workdir: str, code: Code, start: str) -> Iterator[Command]:
    """The commands with which a Python or JavaScript file starts a process."""
    unconfined = (path for path in code.files if path not in code.only_confined)
    for path in (path for path in unconfined if path.endswith(SCRIPTS) or path in code.commands):
        text = os.fsdecode(code.files[path])
        starting = (each.cwd for each in code.started if _names(each, path))
        cwd = next(
            starting, next((each.cwd for each in code.started), start) if path in code.modules else start
        )
        # A folder that the file computes is taken for the job's if the file names that, or starts there.
        computed = workdir if re.search(rf"[/\"']{re.escape(os.path.basename(workdir))}\b", text) else cwd
        lines = [(UNNAMED, cwd)] if _LOADS_FROM_ITS_FOLDER.search(text) else []
        for line, given in spawns(text, is_python(path, code.files[path])):
            lines.append((line, computed if given is None else expand(given, job.home, cwd)))
        for line, folder in lines:
            yield from (replace(each, script=path) for each in _commands(line, job.home, folder))


def _commands(line: str, home: str, folder: str) -> Iterator[Command]:
    """No other reader makes a gap of what this one cannot follow."""
    reading = read_shell(line, home, folder, {"HOME": home})
    yield from reading.commands
    if any(doubt.kind in (Doubt.PROGRAM, Doubt.SYNTAX, Doubt.LIMIT) for doubt in reading.unresolved):
        yield from read_shell(UNNAMED, home, folder, {}).commands


def _names(command: Command, path: str) -> bool:
    return any(
        path.endswith(word.removeprefix("./"))
        for word in command.words
        if word.endswith(SCRIPTS) or "/" in word
    )
