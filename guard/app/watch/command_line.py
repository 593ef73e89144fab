"""Whether a gated command runs the checked launch and nothing else. Shell scripts are followed."""

import itertools
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace

from guard.app.pipeline.daemon import outdated_starter
from guard.app.pipeline.protected_files import ProtectedFiles
from guard.app.watch.given import SILENT_INPUT, Given
from guard.app.watch.launch import difference_of, harness_named, is_build, launch_in, located
from guard.app.watch.variables import writable_code
from guard.core.evidence import Sink
from guard.errors import InputError
from guard.harnesses.coding.build import HELPERS
from guard.harnesses.launches import Launch
from guard.harnesses.programs import has_shebang, interpreter_of, of_system
from guard.harnesses.registry import harness_of
from guard.harnesses.wrapper import wrapper_words
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_replaceable
from guard.policy.paths import expand, tilde, within
from guard.policy.reading import read_bytes
from guard.policy.shell import UNKNOWN, Command, Doubt, Reading, read_shell
from guard.policy.shell.inner_code import SHELLS
from guard.policy.shell.wrappers import is_wrapper

PASSED = ["/bin/echo", "passed"]
"""What a scheduler's gate script asks to run. The scheduler starts the job itself."""

# They change only the shell that runs them, and the reader follows what they do to a launch.
_SHELLS_OWN = frozenset({
    ":", "[", "break", "cd", "continue", "declare", "exec", "exit", "export", "false", "local", "popd", "pushd", "pwd",
    "readonly", "return", "set", "shift", "test", "true", "typeset", "ulimit", "umask", "unset", "wait",
})  # fmt: skip
_OPENS_CODE = (".", "source", "eval", "trap")
_SHEBANG = re.compile(rf"#! ?(?:/usr)?/bin/(?:env +)?({'|'.join(SHELLS)})( +-[euxv]+)? *\n")
_START_UP_FLAG = re.compile(r"-[a-z]*[il][a-z]*|--(login|rcfile|init-file)")
_IS_FLAG = re.compile(r"[-+]|(pipefail|errexit|nounset|xtrace|allexport|physical|keyword)$")
_PLAIN_FLAG = re.compile(r"-[ceuxvo]+|--|--noprofile|--norc|pipefail|errexit|nounset|xtrace")
_BASH_COMMANDS = ("source", "declare", "typeset", "pushd", "popd")
_BASH_SYNTAX = re.compile(
    r"""&>|\|&|\+=|=\(|\$['"]|\[\[|<<<|[<>]\(|BASH_SOURCE|\$\{!|(?<=\$\{)\w+(\[|/|\^|,|:[\d ])"""
    r"|\bset [-\w ]*pipefail"
)
_LONGEST_SCRIPT = 256 * 1024


@dataclass(frozen=True)
class Comparison:
    """Neither text quotes an argument or a value, since both go into alerts."""

    difference: str = ""
    """How the launch that the command itself spells out differs from the checked one."""
    unchecked: str = ""
    """What else the command runs or is given, or why it cannot be followed. `--no-strict` lets this pass."""


def compare_launch(job: Job, words: list[str], env: dict[str, str], cwd: str) -> Comparison:
    if (scheduler := harness_of(job).scheduler) and words == PASSED:
        return Comparison(scheduler.process_difference(job, env) or outdated_starter(job))
    # A shell goes on from the name by which its folder was entered.
    entered = env.get("PWD", "")
    logical = entered.startswith("/") and os.path.realpath(entered) == os.path.realpath(cwd)
    return _Line(job, env, entered if logical else cwd).compare(words)


class _Line:
    def __init__(self, job: Job, env: dict[str, str], cwd: str) -> None:
        self._job, self._env, self._cwd, self._harness = job, env, cwd, harness_of(job)
        self._adapter, self._files = self._harness.adapter(job), JobFiles()
        self._policy = self._adapter.read(self._files)
        self._wrapper, self._protected = wrapper_words(job), ProtectedFiles(job, self._policy)
        self._scripts: dict[str, str] = {}
        """The shell that each followed script names in its first line."""
        self._texts: dict[str, str] = {}

    def compare(self, words: list[str]) -> Comparison:
        job, home = self._job, self._env.get("HOME", self._job.home)
        if opened := self._protected.among_inputs():
            return Comparison(f"its input is {tilde(opened, job.home)}, which is protected")
        reading = read_shell(shlex.join(words), home, self._cwd, self._env, self._read_script)
        given = Given(job, self._policy, self._protected, self._texts)
        unchecked: list[str] = []
        unnamed: list[str] = []
        launches = 0
        for command in reading.commands:
            unchecked += self._foreign_wrappers(command)
            if command.opened:
                unchecked += self._unread_start(command)
                continue
            if self._only_looks_up(command):
                continue
            if not (started := launch_in(job, self._harness, self._adapter, command)):
                unchecked += self._other(command)
                continue
            launches, (launch, difference) = launches + 1, started
            if launch.args not in (["--version"], ["--help"]):
                launch = replace(launch, fed=(fed := given.input_of(command, reading)) or "")
                unchecked += [SILENT_INPUT] if fed is None else []
                difference = difference or difference_of(job, self._harness, self._adapter, launch, command)
                unchecked += given.excess(launch, command, reading)
                unnamed += given.unnamed(launch)
            if difference and not command.script:
                return Comparison(difference)
            unchecked += [f"in {command.script}, {difference}"] if difference else []
            unchecked += [*self._before(launch, command), *self._other_interpreters(launch, command)]
        unchecked += [each for command in reading.commands for each in self._assumptions(command)]
        unchecked += [*self._unresolved(reading), *self._redirected(reading), *self._misread(reading)]
        unchecked += self._wrappers_files(reading, launches)
        workdir = self._policy.workdir
        unchecked += writable_code(job, workdir, self._env, self._cwd)
        for command in reading.commands:
            unchecked += writable_code(job, workdir, command.env, command.cwd)
        if _detaches(reading):
            unchecked.append(
                "it leaves a command in the background, so the gate would not hear of its failure"
            )
        unchecked += [] if launches else ["the job's program is not in it"]
        return Comparison(unchecked=next(iter([*unchecked, *unnamed]), ""))

    def _only_looks_up(self, command: Command) -> bool:
        program = command.words[0]
        built_in = command.words[:2] in (("command", "-v"), ("command", "-V")) or program in ("type", "hash")
        plain = built_in and "-p" not in command.words
        return plain or (os.path.basename(program) == "which" and self._installed(program, command))

    def _read_script(self, path: str, sourced: bool) -> str | None:
        """The harness and the job's wrapper may be scripts too. They were run for real, and are not read."""
        harness = harness_named(path, path, self._harness, self._adapter)
        if not sourced and (harness or of_system(path) or self._was_run(path)):
            return None
        try:
            data = read_bytes(path, _LONGEST_SCRIPT)
        except (InputError, ValueError):
            return None
        text = os.fsdecode(data or b"")
        shell = _SHEBANG.match(text)
        if data is None or "\0" in text or (text.startswith("#!") and not (shell or sourced)):
            return None
        self._texts[path] = re.sub(r"(?m)^\s*#(?!!).*", "", text)
        self._scripts[path] = shell[1] if shell else "sh"
        return text

    def _was_run(self, path: str) -> bool:
        job, workdir = self._job, self._policy.workdir
        named = ((job.which(word) or "", expand(word, job.home, workdir)) for word in self._wrapper)
        wrappers = {os.path.realpath(place) for places in named for place in places if place}
        return os.path.isfile(path) and (
            os.path.realpath(path) in wrappers or is_build(path, self._adapter, or_part=True)
        )

    def _installed(self, word: str, command: Command) -> bool:
        """Whether a word names a tool of the machine's, and not something of the operator's under that name."""
        path = located(word, self._job, command)
        if not os.access(path, os.X_OK) or of_system(path):
            return True
        own = any(within(os.path.realpath(path), top) for top in (self._job.home, self._policy.workdir))
        return not (own or has_shebang(self._files, path))

    def _foreign_wrappers(self, command: Command) -> Iterator[str]:
        # A wrapper such as `env PATH=…` was itself found on the PATH that the gate was given.
        views = (command, replace(command, env=self._env))
        for word in (word for word in command.wrappers if is_wrapper(word) and word not in self._wrapper):
            if not all(self._installed(word, view) for view in views):
                yield f"its {os.path.basename(word)} is not the system's"

    def _unread_start(self, command: Command) -> Iterator[str]:
        """What a shell runs before the code that was read."""
        program, path = command.words[0], located(command.words[0], self._job, command)
        if program in _OPENS_CODE:
            return
        shell = self._scripts.get(path, os.path.basename(program))
        if os.path.basename(program) in SHELLS:
            flags = list(itertools.takewhile(_IS_FLAG.match, command.words[1:]))
            if not self._installed(program, command):
                yield f"its {shell} is not the system's"
            if any(map(_START_UP_FLAG.fullmatch, flags)):
                yield "it starts a shell that runs its start-up files"
            elif odd := [flag for flag in flags if not _PLAIN_FLAG.fullmatch(flag)]:
                yield f"it starts its {shell} with {odd[0]}, which may change what the script means"
        elif path not in self._scripts:
            yield f"its {shell} is not the script of that name that was read"
        elif not os.access(path, os.X_OK):
            yield f"{path} is not executable"
        zshenv = f"{command.env.get('ZDOTDIR') or command.env.get('HOME')}/.zshenv"
        if (shell == "zsh" and os.path.exists(zshenv)) or any(
            name in ("BASH_ENV", "SHELLOPTS", "BASHOPTS") or name.startswith("BASH_FUNC_")
            for name in command.env
        ):
            yield "it starts a shell that first runs code from its variables or start-up files"

    def _assumptions(self, command: Command) -> Iterator[str]:
        """Where a real shell may not do what the reader takes it to do."""
        program, *arguments = command.words
        if not os.access(f"{command.cwd}/.", os.X_OK):
            yield "the folder that it starts in or changes to is missing, or cannot be entered"
        if program == "trap" and command.opened and not re.fullmatch(r"exit( \d+)?|true|:|", arguments[0]):
            yield "it sets a trap, whose code runs with the variables of a later moment"
        if program in ("declare", "typeset", "local") and any(
            re.match(r"-\w*[nilu]", each) for each in arguments
        ):
            yield f"its {program} changes what later assignments mean"
        # `flock -c` gives its text to the user's shell.
        if command.opened and "flock" in map(os.path.basename, command.wrappers):
            shell = command.env.get("SHELL") or "sh"
            if os.path.basename(shell) not in ("sh", "dash", "bash") or not self._installed(shell, command):
                yield "its flock runs the command through $SHELL, which is not the system's sh or bash"

    def _misread(self, reading: Reading) -> Iterator[str]:
        """The reader knows bash, and forgives Windows line ends. A real shell may stumble on either, and go on."""
        for path in (path for path, text in self._texts.items() if "\r" in text):
            yield f"{path} has Windows line ends, which a shell keeps. Save it with plain ones"
        opened = [each for each in reading.commands if each.opened and each.words[0] not in _OPENS_CODE]
        started = {located(each.words[0], self._job, each): each.words[0] for each in opened}
        shells = {os.path.basename(self._scripts.get(path, word)) for path, word in started.items()}
        if shells & {"sh", "dash"}:
            of_bash = {path for path in started if self._scripts.get(path) == "bash"}
            texts = [text for path, text in self._texts.items() if path not in of_bash]
            texts += [word for each in opened for word in each.words[1:]]
            found = [each.words[0] for each in reading.commands if each.script not in of_bash]
            found = [word for word in found if word in _BASH_COMMANDS]
            for word in (*found, *(each[0] for text in texts for each in _BASH_SYNTAX.finditer(text))):
                yield f"it uses {word} under sh, which may not have it. Use bash"

    def _other(self, command: Command) -> Iterator[str]:
        program = command.words[0]
        if program in _OPENS_CODE:
            return  # The reader reports the code as unread.
        # `cd "$(dirname "$0")"` is how a script finds its own folder.
        built_in = program in _SHELLS_OWN and not command.wrappers
        if not (built_in or (program in (*_SHELLS_OWN, "dirname") and self._installed(program, command))):
            where = f", in {command.script}, line {command.line}" if command.script else ""
            name = self._program_name(program, command)
            script = has_shebang(self._files, located(program, self._job, command))
            why = (
                ". A script is followed only if its first line is a plain sh or bash, with no flag but -euxv"
            )
            yield f"it also runs {name}{where}{why * (script and name.endswith('.sh'))}"

    def _before(self, launch: Launch, command: Command) -> Iterator[str]:
        """Words before the program may do anything, unless they are the job's wrapper or the program's interpreter."""
        before = launch.wrapper[len(command.wrappers) : len(launch.wrapper) - len(self._wrapper)]
        if before and not (len(before) == 1 and self._interprets(before[0], launch.program, command)):
            name = self._program_name(before[0], command)
            yield f"it starts the job through {name}, which is not the job's `wrapper`"

    def _program_name(self, word: str, command: Command) -> str:
        """With a quote missing, a part of a password stands where a program does."""
        return os.path.basename(word) if located(word, self._job, command) else "another command"

    def _file_name(self, path: str) -> str:
        """Or where a file does, after a `>` or `<` in it."""
        bare = os.path.dirname(path) in (self._cwd, self._policy.workdir, self._job.home)
        return f"a file in {os.path.dirname(path)}" if bare and not os.path.lexists(path) else path

    def _interprets(self, word: str, program: str, command: Command) -> bool:
        if not (named := interpreter_of(located(program, self._job, command))):
            return False
        given = located(word, self._job, command)
        shells = {os.path.basename(each) for each in (word, named)} <= set(SHELLS)
        return _same_interpreter(given, self._job.which(named)) or (shells and self._installed(word, command))

    def _other_interpreters(self, launch: Launch, command: Command) -> Iterator[str]:
        """A script that starts with `#!/usr/bin/env NAME` is run by whatever the PATH has under that name.

        A harness finds the helpers of its sandbox there too.
        """
        scripts = (located(launch.program, self._job, command), *self._adapter.build.launchers)
        helpers = HELPERS if self._harness.package and not self._harness.scheduler else ()
        for name in (name for name in (*map(interpreter_of, scripts), *helpers) if name and "/" not in name):
            given = shutil.which(name, path=launch.env.get("PATH", os.defpath))
            if given and not _same_interpreter(given, self._job.which(name)):
                yield f"its PATH leads to another {name} than that of the job's `env`"

    def _unresolved(self, reading: Reading) -> Iterator[str]:
        for doubt in reading.unresolved:
            where = f" of {doubt.script}" if doubt.script else ""
            if doubt.kind is Doubt.CODE and not self._was_run(doubt.subject):
                yield f"line {doubt.line}{where} runs shell code that cannot be read"
            elif doubt.kind in (Doubt.SYNTAX, Doubt.LIMIT):
                yield f"line {doubt.line}{where} cannot be read as shell"
            elif doubt.kind is not Doubt.CODE:
                yield f"a part of line {doubt.line}{where} is known only when it runs"

    def _redirected(self, reading: Reading) -> Iterator[str]:
        """A redirection is made after the gate has decided, and before the harness reads its policy."""
        own = (each.root for each in self._policy.surface.protected if each.sink is Sink.SELF)
        places = (
            *self._files.consulted,
            *self._files.listed,
            *own,
            *self._scripts,
            *self._adapter.build.hashed,
        )
        reports = [
            expand(word.removeprefix("--output="), self._job.home, command.cwd)
            for command in reading.commands
            for before, word in itertools.pairwise(command.wrappers)
            if before in ("-o", "--output") or word.startswith("--output=")
        ]
        checked = {word.partition("=")[0] for word in self._job.table.args}
        unchecked = set(self._harness.launch.output_flags) - checked
        for command in reading.commands:
            parts = [part for word in command.words for part in word.split("=", 1)]
            named = (word for flag, word in itertools.pairwise(parts) if flag in unchecked)
            reports += (expand(word, self._job.home, command.cwd) for word in named)
        for path in (*reading.written, *reports):
            if UNKNOWN in path:
                yield "it writes to a file that is known only when it runs"
            elif any(within(os.path.realpath(path), os.path.realpath(place)) for place in places):
                yield f"it writes to {self._file_name(path)}, which the job takes policy or code from"
            elif not (path.startswith("/dev/") or _can_write(path)):
                # The shell would then skip that one command, be it a `cd` or the job itself, and go on.
                yield f"it cannot write to {self._file_name(path)}"
        for path in (each for each in reading.inputs if each not in reading.written):
            if not os.access(path, os.R_OK):
                name = "a file that is known only when it runs" if UNKNOWN in path else self._file_name(path)
                yield f"it cannot read {name}"
            elif self._protected.is_credential(path):
                yield f"it reads {path}, which is protected"
        yield from self._changeable([*self._scripts, *reading.written, *reports, *reading.inputs])

    def _wrappers_files(self, reading: Reading, launches: int) -> Iterator[str]:
        """A file such as the lock of `flock` does no harm until it is a link. An earlier launch could make it one."""
        for command in reading.commands:
            words = [word for word in command.wrappers[1:] if word.isprintable()]
            locked = launches > 1 and "flock" in map(os.path.basename, command.wrappers)
            paths = {os.path.join(command.cwd, word): locked and "/" in word for word in words}
            yield from self._changeable(
                [path for path, later in paths.items() if later or os.path.islink(path)]
            )

    def _changeable(self, paths: list[str]) -> Iterator[str]:
        """The shell opens these outside any sandbox, and reads a script as it goes."""
        job = self._job
        for path in paths:
            if UNKNOWN in path or os.path.dirname(path) in ("/dev", "/dev/fd"):
                continue
            if is_replaceable(job, list(job.needs), self._policy.workdir, path):
                name = self._file_name(path)
                yield f"it uses {name}, which the job may edit or swap. Move it out of the job's folders and /tmp"
            elif self._protected.is_listed(path):
                yield f"it uses {path}, which is protected"


def _detaches(reading: Reading) -> bool:
    waits = any(each.words[0] == "wait" and each.words[1:] for each in reading.commands)
    words = {os.path.basename(word) for each in reading.commands for word in each.wrappers}
    forks = "setsid" in words and words & {"-f", "--fork"} and not words & {"-w", "--wait"}
    return bool(forks) or (reading.background and not waits)


def _can_write(path: str) -> bool:
    place = path if os.path.exists(path) else f"{os.path.dirname(path)}/."
    return os.access(place, os.W_OK) and not os.path.isdir(path)


def _same_interpreter(given: str, checked: str | None) -> bool:
    """One Python loads other packages in each virtual environment."""

    def identity(path: str) -> tuple[str, str]:
        settings = os.path.join(os.path.dirname(os.path.dirname(path)), "pyvenv.cfg")
        return os.path.realpath(path), os.path.realpath(settings) if os.path.exists(settings) else ""

    return bool(given and checked) and identity(given) == identity(checked or "")
