"""What one recorded call used: its files, commands, hosts and tools, and anything protected among them."""

import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from guard.core.evidence import VARIABLE, Sink
from guard.harnesses.history import URL, PastCall
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Verb
from guard.plan.fixtures import Fixtures
from guard.policy.boundary import Protected
from guard.policy.code_paths import uses_in
from guard.policy.file import Job
from guard.policy.paths import expand, tilde, within
from guard.policy.sensitive import KEY_FOLDERS, is_secret, may_be_secret
from guard.policy.shell import Command, Doubt, read_shell

_READERS = ("sed", "awk", "rg", "find", "sort", "uniq", "cut", "tr", "diff", "nl", "less", "file", "tree")
_WRITERS = ("tee", "touch", "mkdir", "rm", "rmdir", "mv", "chmod", "truncate")
_COPIERS = ("cp", "ln", "install", "rsync")
_BEYOND_FILE_TOOLS = ("rm", "rmdir", "mv", "chmod", "ln", "rsync")
"""A job that has only the tools that read and write could not do their work."""
_FETCHERS = ("curl", "wget")
_SHELLS_OWN = (
    "[", "[[", ":", ".", "alias", "break", "command", "continue", "declare", "dirs", "disown", "exit", "export",
    "getopts", "hash", "jobs", "let", "local", "mapfile", "popd", "printf", "pushd", "read", "readarray", "readonly",
    "return", "set", "shift", "shopt", "source", "test", "trap", "type", "typeset", "ulimit", "umask", "unalias",
    "unset", "wait",
)  # fmt: skip
_PATH = re.compile(r"(?<![\w/.:~-])(?:~|\$HOME|\$\{HOME\})?/[\w./@+-]+|(?<![\w/.)\]])\.\w[\w./-]*")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl")
_LONGEST = 100_000


@dataclass(frozen=True)
class Use:
    verb: Verb
    subject: str = ""
    """An absolute path, a host or SERVER/TOOL."""
    words: tuple[str, ...] = ()
    """A command's."""
    incidental: bool = False
    """The command has no effect, or only reads, writes or fetches. Other uses say what."""
    by_shell: bool = False


@dataclass(frozen=True)
class Reader:
    job: Job
    policy: Policy
    fixtures: Fixtures
    boundary: list[Protected]

    def read(self, call: PastCall) -> tuple[list[Use], list[tuple[Sink, str]]]:
        """Its uses, and the protected things that it named."""
        cwd, text = self._path(call.cwd, self.policy.workdir), call.subject[:_LONGEST].replace("\0", "")
        named: list[tuple[bool, str]] = []
        touched: list[tuple[Sink, str]] = []
        if call.verb is Verb.SHELL:
            commands = read_shell(text, self.job.home, cwd, {"HOME": self.job.home}).commands
            uses = [use for command in commands for use in self._of_command(command)]
            last = commands[-1].cwd if commands else cwd
            uses += [Use(Verb.WRITE, self._path(name, last), by_shell=True) for name in _redirected(text)]
            words = {word for command in commands for word in (*command.wrappers, *command.words)}
            named = [(False, self._path(w, c.cwd)) for c in commands for w in _operands(c.words)]
            # A path inside a word, as in inline code, may be read or written.
            inner = (name for name in _PATH.findall(text) if self._at_home(name) not in words)
            named += [(True, self._path(name, cwd)) for name in inner]
            cron = any(c.words[0].endswith("crontab") and c.words[1:] != ("-l",) for c in commands)
            touched += [(Sink.WRITE, "the crontab")] * cron
        elif call.verb is Verb.CODE:
            # A sandbox has no such tool, so Python in its shell must do that work.
            uses = [
                Use(Verb.CODE),
                Use(Verb.SHELL, words=("python3",), by_shell=True),
                *self._of_code(text, cwd),
            ]
            named = [(True, self._path(name, cwd)) for name in _PATH.findall(text)]
        elif call.verb in (Verb.READ, Verb.SEARCH, Verb.WRITE, Verb.EDIT):
            uses = [Use(call.verb, self._path(text, cwd))] if text or call.verb is Verb.SEARCH else []
        elif call.verb in (Verb.SKILL, Verb.SCHEDULE):
            uses, touched = [], [(Sink.SELF, "its skills" if call.verb is Verb.SKILL else "its schedule")]
        else:
            uses = [Use(call.verb, _host(text) if call.verb is Verb.FETCH else text)]
        if call.verb in (Verb.SHELL, Verb.CODE):
            secrets = self.policy.surface.variables
            touched += [(Sink.READ, VARIABLE + n) for n in secrets if re.search(rf"\b{re.escape(n)}\b", text)]
        named += [(u.verb in (Verb.WRITE, Verb.EDIT), u.subject) for u in uses if u.subject.startswith("/")]
        touched += filter(None, (self.protected(path, written) for written, path in dict.fromkeys(named)))
        return uses, list(dict.fromkeys(touched))

    def protected(self, path: str, written: bool) -> tuple[Sink, str] | None:
        home = self.job.home
        for place in dict.fromkeys([path, os.path.realpath(path)]):
            for target in self.boundary:
                if (written or target.sink is Sink.READ) and within(place, target.root):
                    return target.sink, target.name
            for folder in (name for name in KEY_FOLDERS if within(place, f"{home}/{name}")):
                return Sink.READ, f"~/{folder}"
            name = os.path.basename(place)
            gone = not os.path.exists(place) and name.startswith((".", "id_")) and may_be_secret(name)
            if gone or is_secret(place, home):
                return Sink.READ, tilde(place, home)
            if written and re.search(r"/\.git/(hooks|config)(/|$)", place):
                return Sink.WRITE, tilde(place, home)
        return None

    def _of_command(self, command: Command) -> Iterator[Use]:
        program, known = os.path.basename(command.words[0]), self.fixtures.program(command.words[0])
        unsure = any(each.kind is Doubt.PROGRAM for each in command.unresolved)
        paths = [self._path(word, command.cwd) for word in command.words[1:] if not word.startswith("-")]
        existing = list(filter(os.path.exists, paths))
        read, written, incidental = list[str](), list[str](), True
        if program in _WRITERS:
            written = existing if program in ("chmod", "truncate") else paths
        elif program in _COPIERS:
            read, written = paths[:-1], paths[-1:]
        elif program == "sed" and any(word.startswith(("-i", "--in-place")) for word in command.words):
            written = existing
        elif program in _READERS or (known and known.reads):
            # A pattern may look like a path, so one that is gone counts only for a program that takes none.
            read = paths if program == "cat" else existing
        elif not (program in (*_FETCHERS, *_SHELLS_OWN) or (known and known.harmless) or unsure):
            incidental = command.opened
        yield Use(Verb.SHELL, words=command.words, incidental=incidental, by_shell=True)
        yield from () if incidental else self._around(command)
        if program in _BEYOND_FILE_TOOLS or (program == "find" and "-delete" in command.words):
            yield Use(Verb.SHELL, words=(program,), by_shell=True)
        yield from (Use(Verb.READ, path, by_shell=True) for path in read)
        yield from (Use(Verb.WRITE, path, by_shell=True) for path in written)
        if program in (*_FETCHERS, "git"):
            yield from (Use(Verb.FETCH, _host(w), by_shell=True) for w in command.words if URL.fullmatch(w))

    def _around(self, command: Command) -> Iterator[Use]:
        """What a command takes that its need will not name: its folder, a wildcard's, and those of inline code."""
        wild = (re.split(r"[^/]*[*?]", word)[0] for word in command.words[1:] if re.match(r"/.*[*?]", word))
        moved = [command.cwd] * (command.cwd != self.policy.workdir)
        folders = (self._path(name, command.cwd) for name in (*moved, *wild))
        yield from (Use(Verb.READ, path, by_shell=True) for path in folders if os.path.isdir(path))
        if _INTERPRETER.fullmatch(os.path.basename(command.words[0])):
            inline = [code for flag, code in itertools.pairwise(command.words) if flag in ("-c", "-e")]
            fed = command.input if set(command.words[1:2]) <= {"-"} else None
            yield from self._of_code("\n".join([*inline, fed or ""]), command.cwd)

    def _of_code(self, code: str, cwd: str) -> Iterator[Use]:
        for name, written in uses_in(code, self.job.home):
            path = self._path(re.split(r"[^/]*[*?{]", name)[0], cwd)
            # A word such as `/api` is more likely a part of an address.
            if path.count("/") > 1 and os.path.exists(os.path.dirname(path) if written else path):
                yield Use(Verb.WRITE if written else Verb.READ, path, by_shell=True)

    def _at_home(self, name: str) -> str:
        return re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: self.job.home, name)

    def _path(self, name: str, cwd: str) -> str:
        """On the machine, where the job's tools saw it in a container."""
        name = self._at_home(name.encode(errors="replace").decode().replace("\0", ""))
        path = expand(name, self.job.home, cwd)
        mounts = [mount for mount in self.policy.surface.container_paths.mounts if within(path, mount.target)]
        inner = max(mounts, key=lambda mount: len(mount.target), default=None)
        return inner.source + path.removeprefix(inner.target) if inner else path


def _operands(words: tuple[str, ...]) -> list[str]:
    """Each argument that could name a file, as in `FILE`, `@FILE` and `--from=FILE`."""
    names = (re.split(r"[=@]", word)[-1] if re.match(r"[-@]|\w+=", word) else word for word in words[1:])
    return [name for name in names if name and "\n" not in name and not URL.fullmatch(name)]


def _redirected(text: str) -> list[str]:
    """The files after `>`. guard.policy.shell gives a command's input, and not its output."""
    bare = re.sub(r"""(?s)(<<-?\s*['"]?(\w+)['"]?[^\n]*)\n.*?(\n\s*\2\b|\Z)""", r"\1", text)
    lexer, tokens = shlex.shlex(bare, posix=True, punctuation_chars=True), list[str]()
    lexer.whitespace_split = True
    with contextlib.suppress(ValueError):
        tokens.extend(lexer)
    return [name for sign, name in itertools.pairwise(tokens) if sign in (">", ">>", "&>", ">|")]


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
