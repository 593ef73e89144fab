"""A job's shell start-up files: the code that they load from its folders, and the secrets that they export.

A harness may run those files, and so hand their secrets to every command. A chamber gets files that export a dummy
under each name, and the runs then show whether the policy holds those back. A rehearsal gets the plain variables too.
"""

import contextlib
import glob
import os
import pwd
import re
import shlex
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from guard.core.evidence import Sink
from guard.errors import InputError
from guard.harnesses.documents import digest
from guard.harnesses.layered import Layered
from guard.harnesses.policy import UNREAD, Policy
from guard.harnesses.programs import CODE_FOLDERS
from guard.harnesses.protocol import Adapter, RunRequest, Staging
from guard.harnesses.start_up_programs import code_of_the_jobs
from guard.harnesses.variables import plain, steers_connections
from guard.policy.boundary import credential_files, protected
from guard.policy.credentials import secrets_among
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import tilde, within
from guard.policy.secrets import DUMMY, passwords
from guard.policy.shell import UNKNOWN, Command, Doubt, Reading, Unresolved, read_shell

_KEY = ":secret variables"
_OF_SYSTEM = "/etc/profile"
_OF_BASH = (".bashrc", ".profile", ".bash_login", ".bash_profile")
_OF_ZSH = {".zshenv": ".profile", ".zprofile": ".profile", ".zshrc": ".bashrc"}
"""A chamber's shell is bash, so each of these is staged as the file that bash runs at the same moment."""
_ONLY_INTERACTIVE = re.compile(
    r"(?m)^(case \"?\$-\"? in\s+\*i\*\)\s*;;[^$]*?esac|\[.*(\$-|\$\{?PS1).*\breturn\b.*)$"
)
_DEFINITION = re.compile(
    r"(?m)^\s*(alias .*|(function [\w:.-]+|[\w:.-]+ ?\(\))[ ()]*\s*\{(.*\}\s*$|(?s:.*?)^\s*\}))"
)
"""An alias or a function."""
_RETURN_UNLESS_INTERACTIVE = "case $- in *i*) ;; *) return ;; esac"
_LONGEST_SOURCED = 64 * 1024
"""Reading a longer one would slow every gate, so it counts as code that cannot be followed."""
_TOOLS_OWN = re.compile(r"nvm\.sh|\.?p10k\.zsh|.*completion.*")
"""Long files that come with a tool, and export no secret."""
_SETS_UP_SHELL = frozenset({
    "atuin", "brew", "conda", "dircolors", "fnm", "fzf", "goenv", "jenv", "lesspipe", "mamba", "micromamba", "nodenv",
    "oh-my-posh", "opam", "path_helper", "pyenv", "rbenv", "register-python-argcomplete", "starship", "zoxide",
})  # fmt: skip
"""These print code that sets paths, a prompt or completions. What any other program prints may export a secret."""
_SUBSTITUTED = re.compile(r"""(\w+)=["']?(?:\$\((?!\()|`)\s*(<|[^\s)`]+)""")
"""A variable that is given what a program prints. That is how people keep a secret out of such a file."""
_NAMES_NO_SECRET = re.compile(
    r"(PATH|HOME|DIR|ROOT|PREFIX|FLAGS|VERSION|SOCK|PID|TTY|DISPLAY|COLORS|TZ|LANG)$|^(PS|LESS)"
)
_TELLS_OF_THE_MACHINE = (
    "basename", "cd", "command", "date", "dirname", "getconf", "hostname", "id", "nproc", "pwd", "readlink", "realpath",
    "tput", "uname", "which", "whoami",
)  # fmt: skip
_TESTS = ("[", "[[", "test", "command", "type", "which", "hash", "eval", ".", "source", UNKNOWN)


@dataclass
class _Found:
    lines: dict[str, list[str]] = field(default_factory=dict)
    """By each file for the chamber."""
    variables: set[str] = field(default_factory=set)
    settings: dict[str, dict[str, str]] = field(default_factory=dict)
    """What each file exports to every shell, less its secrets, folders of code, proxies and certificates."""
    path: dict[str, str] = field(default_factory=dict)
    holders: set[str] = field(default_factory=set)
    """The real files in which a secret is written."""
    with_passwords: set[str] = field(default_factory=set)
    """Those in which an alias or a function has one."""
    unread: set[str] = field(default_factory=set)
    """The start-up files that run code which cannot be followed."""
    loaded: set[str] = field(default_factory=set)
    """The files that are sourced, and the folders that a wildcard takes more from."""
    readings: dict[str, list[Reading]] = field(default_factory=dict)
    """By start-up file."""


def with_start_up_files(adapter: Callable[[Job], Adapter], job: Job) -> Adapter:
    return _WithStartUp(adapter(job), job)


class _WithStartUp(Layered):
    def read(self, job_files: JobFiles) -> Policy:
        home, policy = self._job.home, self._inner.read(job_files)
        found = _find(self._job, job_files, policy.surface.start_up_files)
        policy.surface.variables += sorted(found.variables - set(policy.surface.variables))
        policy.surface.start_up_variables = sorted(found.variables)
        policy.surface.protected += [protected(Sink.READ, path, home) for path in sorted(found.holders)]
        policy.surface.start_up_settings = dict(ChainMap(*found.settings.values()))
        policy.surface.start_up_path = found.path
        policy.surface.shared += sorted(found.loaded)
        for path, readings in found.readings.items():
            folders, caveats = code_of_the_jobs(self._job, job_files, policy.workdir, path, readings)
            policy.surface.shared += folders
            policy.caveats.unseen += caveats
        for name in sorted(
            tilde(path, home) for path in found.with_passwords if policy.surface.copies_functions
        ):
            fact = f"An alias or a function in {name} has a password, and the harness copies those to the job's shell."
            fix = "Have it read the password from a protected file."
            policy.caveats.unseen.append(Caveat(Unseen.PLACE, f"functions:{name}", fact, fix))
        policy.caveats.warnings += [
            f"{tilde(path, home)} runs code that the guard cannot follow. {UNREAD} stands for what that may export."
            for path in sorted(found.unread)
        ]
        if found.variables:
            policy.locked.keys |= {
                f"{tilde(path, home)}{_KEY}": digest(each) for path, each in found.lines.items()
            }
        return policy

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        staging = self._inner.stage(job_files, request)
        found = _find(self._job, job_files, staging.start_up_files)
        for path, lines in found.lines.items() if found.variables or request.rehearsal else ():
            staging.files.setdefault(path, "".join(f"{line}\n" for line in lines).encode())
        for path, settings in found.settings.items() if request.rehearsal else ():
            usual = _OF_ZSH.get(name := os.path.basename(path), name)
            staged = path if path in staging.start_up_files else os.path.join(self._job.home, usual)
            exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
            staging.files[staged] = os.fsencode(exports) + staging.files.get(staged, b"")
        staging.substitutions += ["Shell start-up files: only their secrets' names"] * bool(found.variables)
        return staging

    def exercised(self, key: str) -> bool:
        return key.endswith(_KEY) or self._inner.exercised(key)


def _find(job: Job, job_files: JobFiles, added: list[str]) -> _Found:
    found = _Found()
    names = {name: name for name in (_OF_SYSTEM, *_OF_BASH)} | (
        _OF_ZSH if _login_shell(job).endswith("zsh") else {}
    )
    for path in added:
        if os.path.relpath(path, job.home) not in _OF_BASH:
            names[path] = path
            found.loaded.add(path)
    for name, staged_as in names.items():
        if (text := _text(job_files, path := os.path.join(job.home, name))) is not None:
            parts = _ONLY_INTERACTIVE.split(text, maxsplit=1)
            lines = _follow(job, job_files, path, parts[0], found, every_shell_runs=True)
            later = (
                _follow(job, job_files, path, parts[-1], found, every_shell_runs=False) if parts[1:] else []
            )
            lines += [_RETURN_UNLESS_INTERACTIVE, *later] if later else []
            if lines or name != _OF_SYSTEM:
                found.lines.setdefault(os.path.join(job.home, staged_as), []).extend(lines)
    return found


def _follow(
    job: Job, job_files: JobFiles, path: str, text: str, found: _Found, every_shell_runs: bool
) -> list[str]:
    """The lines that stand for this text in a chamber."""
    texts, others, too_long = {path: text}, [], []
    roots = [*job.protect, *credential_files(job, Path(job.cache).parent, job.home)]

    def is_protected(name: str) -> bool:
        return any(within(name, root) for root in roots)

    def read_sourced(other: str, sourced: bool) -> str | None:
        if not sourced or other.startswith(("/usr/", "/dev/")):
            return None
        found.loaded.add(os.path.dirname(other) if glob.has_magic(other) else other)
        if (matches := _matching(other)) != [other]:
            return "".join(f". {shlex.quote(each)}\n" for each in matches)
        if os.path.dirname(other) == job.home and os.path.basename(other) in _OF_BASH:
            others.append(other)
        elif len(own := _text(job_files, other) or "") < _LONGEST_SOURCED:
            return texts.setdefault(other, own)
        elif not _TOOLS_OWN.fullmatch(os.path.basename(other)):
            too_long.append(other)
        return None

    variables = job.table.env | {"HOME": job.home, "BASH_SOURCE": path}

    def read(script: str) -> Reading:
        return read_shell(f"{script}\n:", job.home, job.home, variables, read_sourced)

    reading = read(text)
    opened = [*(os.path.join(c.cwd, word) for c in reading.commands for word in c.words[1:]), *reading.inputs]
    # `export $(cat ~/.env)` names its variables only when it runs, so such a file is taken to be exported whole.
    loaded = [each for each in opened if each.endswith(".env") and each not in texts]
    computed = not loaded and any(map(_exports_unknown_name, reading.commands))
    # Every later bash runs this file.
    loaded += sorted(value for name, value in reading.variables if name == "BASH_ENV" and value)
    if loaded:
        reading = read("".join(f"set -a; . {shlex.quote(each)}; set +a\n" for each in loaded) + text)
    found.readings[path] = [*found.readings.get(path, []), reading]
    protected_text = "\n".join(own for name, own in texts.items() if is_protected(name))
    secrets = secrets_among(set(reading.variables) - set(variables.items()), protected_text)
    fetched = {
        name
        for name, program in _SUBSTITUTED.findall("\n".join(texts.values()))
        if not (
            _NAMES_NO_SECRET.search(name)
            or os.path.basename(program) in (*_TELLS_OF_THE_MACHINE, *_SETS_UP_SHELL)
        )
    }
    secrets |= {pair for pair in reading.variables if pair[0] in fetched and UNKNOWN in pair[1]}
    for source in (each for each in opened if is_protected(each) or _is_in_home(job, each)):
        assigning = rf"(\w+)=(?:(?!\s\w+=)[^\n;])*{re.escape(os.path.basename(source))}"
        named = re.findall(assigning, "\n".join(texts.values()))
        filled = {pair for pair in reading.variables if pair[0] in named and UNKNOWN in pair[1]}
        if is_protected(source):
            secrets |= filled
        elif filled & secrets:
            found.holders.add(source)
    exported = {name for name, _ in secrets if any(name in command.env for command in reading.commands)}
    unread = too_long or computed or any(_is_unread(each, reading) for each in reading.unresolved)
    if unread and path != _OF_SYSTEM:
        exported.add(UNREAD)
        found.unread.add(path)
    found.variables |= exported
    if every_shell_runs and path != _OF_SYSTEM:
        found.settings[path] = _settings(reading, variables, exported)
        listed = (
            each for name, value in sorted(reading.variables) if name == "PATH" for each in value.split(":")
        )
        found.path |= {folder: path for folder in listed if folder.startswith("/")}
    if every_shell_runs:
        found.with_passwords |= {name for name, own in texts.items() if _defines_with_password(own)}
    lines, left = [], set(exported)
    # A sandbox may hide the file that holds a secret, so each dummy goes where its secret is.
    for name, own in texts.items():
        held = {variable for variable, value in secrets if f"{variable}=" in own and value in own}
        found.holders |= {name} if held else set()
        if name != path and held & exported:
            found.lines[name], left = _exports(held & exported), left - held
            lines.append(f"set -a; {_sourcing(name)}; set +a")
    return [*lines, *_exports(left), *map(_sourcing, dict.fromkeys(others))]


def _settings(reading: Reading, given: dict[str, str], secrets: set[str]) -> dict[str, str]:
    """Its last command has all that it exported. A value that only a run would settle is left empty."""
    exported = reading.commands[-1].env if reading.commands else {}
    own = {name: value for name, value in exported.items() if name not in (*given, *secrets)}
    kept = (name for name in plain(own) if not (CODE_FOLDERS.fullmatch(name) or steers_connections(name)))
    return {name: "" if "$" in own[name] else own[name] for name in kept}


def _is_in_home(job: Job, path: str) -> bool:
    return within(path, job.home) and os.path.isfile(path)


def _defines_with_password(text: str) -> bool:
    return any(passwords(each[0]) for each in _DEFINITION.finditer(text))


def _exports_unknown_name(command: Command) -> bool:
    return command.words[0] == "export" and any("$" in word.partition("=")[0] for word in command.words[1:])


def _is_unread(doubt: Unresolved, reading: Reading) -> bool:
    if doubt.kind is not Doubt.CODE or not (doubt.subject == "eval" or "$" in doubt.subject):
        return doubt.kind in (Doubt.SYNTAX, Doubt.LIMIT)
    # The code, or the name of its file, comes from the line's last program. Conda's is run some lines before.
    earlier = [
        each.words
        for each in reading.commands
        if each.script == doubt.script
        and each.words[0] not in _TESTS
        and (
            each.line == doubt.line
            or (doubt.subject == "eval" and "hook" in each.words and each.line < doubt.line)
        )
    ]
    program, *arguments = earlier[-1] if earlier else ("",)
    completes = any(re.fullmatch(r"[\w-]*completions?", each) for each in arguments)
    return not (completes or os.path.basename(program) in _SETS_UP_SHELL)


def _matching(pattern: str) -> list[str]:
    """The shell reader leaves wildcards and braces as they are, and a loop often runs over the files that they name."""
    if listed := re.search(r"(?<!\$)\{([^{}]*,[^{}]*)\}", pattern):
        spelled = (pattern.replace(listed[0], item, 1) for item in listed[1].split(","))
        return [path for each in spelled for path in _matching(each)]
    return [pattern] if os.path.exists(pattern) or not glob.has_magic(pattern) else sorted(glob.glob(pattern))


def _exports(names: set[str]) -> list[str]:
    return [f"export {name}={DUMMY}" for name in sorted(names)]


def _sourcing(path: str) -> str:
    return "[ -r {0} ] && . {0}".format(shlex.quote(path))


def _text(job_files: JobFiles, path: str) -> str | None:
    """None also for a file that the job's shell could not run either."""
    with contextlib.suppress(InputError, ValueError):
        if (data := job_files.read(path)) is not None:
            return os.fsdecode(data)
    return None


def _login_shell(job: Job) -> str:
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(job.uid).pw_shell
    return ""
