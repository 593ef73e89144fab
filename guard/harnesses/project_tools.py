"""Programs that a hook or a script starts outside any sandbox, in a folder that the job may write.

Most programs load code from the folder that they start in, as make, npm and pytest do. So each one that is not known
to load none is a gap.
"""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from guard.harnesses.hook_programs import BUILTINS
from guard.harnesses.hooks import Code
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_folders import is_the_jobs
from guard.policy.paths import expand, tilde
from guard.policy.shell import Command, Doubt, read_shell

# Git's settings and hooks are protected by themselves. A shell's own commands are followed one by one.
_LOAD_NOTHING = """
afplay apprise awk base64 basename bash bc cat chmod cmp comm cp curl cut dash date df diff dig dirname du
expr file find flock fold free gawk getent gh git grep gzip head hostname id jq ln logger ls mail md5sum mkdir
mktemp mv nl notify-send ntfy od osascript paplay paste perl pgrep ping ps readlink realpath rg rm rmdir rsync
ruby say scp sed seq sh sha1sum sha256sum shasum sleep sort sqlite3 ssh stat systemctl tac tail tar tee
terminal-notifier touch tr uname uniq uptime wc wget which whoami xmllint yq zsh
"""
_VETTED = BUILTINS | frozenset(_LOAD_NOTHING.split())
_SPAWN = re.compile(
    r"(?:subprocess\.\w+|check_output|Popen|os\.system|os\.popen|\b(?:exec|spawn|execFile)Sync|\bspawn)"
    r"""\(\s*(?P<words>(?:[\[\s,]*(?:f?["'`][^"'`\n]*["'`]|sys\.executable))+)(?P<more>\s*,\s*[\w*]+(?![\w=]))?"""
)
_ENTRY_POINT = re.compile(rb"sys\.argv\[0\] = ")


def project_tool_caveats(job: Job, workdir: str, code: Code) -> Iterator[Caveat]:
    found = {}
    for each in (*code.started, *_spawned(job, workdir, code)):
        program = os.path.basename(each.words[0])
        elsewhere = any(doubt.kind is Doubt.CWD for doubt in each.unresolved)
        folder = workdir if elsewhere else each.cwd
        if is_the_jobs(job, list(job.needs), workdir, folder) and not _loads_nothing(job, each, code):
            found[tilde(each.script, job.home) or "A hook", program] = tilde(folder, job.home)
    for (starter, program), folder in found.items():
        fact = f"{starter} starts {program} in {folder}, outside any sandbox. It may run what the job leaves there."
        flag = "Give it the flag -P or -I, or start" if program.startswith("python") else "Start"
        fix = f"{flag} it in a folder that the job cannot write."
        yield Caveat(Unseen.PROGRAM, f"project-tool:{starter}:{program}", fact, fix)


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
        return path in code.commands and not installed
    return False


def _spawned(job: Job, workdir: str, code: Code) -> Iterator[Command]:
    """The commands that a Python or JavaScript file spells out where it starts a process."""
    for path, data in code.files.items():
        for found in _SPAWN.finditer(os.fsdecode(data)) if path in (*code.commands, *code.modules) else ():
            words = re.findall(
                r"""["'`]([^"'`]*)["'`]""", found["words"].replace("sys.executable", "'python3'")
            )
            line = " ".join([*words, *["argument"] * bool(found["more"])])
            yield from (
                replace(each, script=path) for each in read_shell(line, job.home, workdir, {}).commands
            )
