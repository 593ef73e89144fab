"""Read a repository's settings and history. The job may have edited them, so git is asked only what starts nothing."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from guard.errors import InputError
from guard.policy.paths import expand
from guard.policy.reading import read_bytes
from guard.policy.secrets import passwords, secret_variable

COMMON_FOLDER = "commondir"
"""This file in `.git` has git take its settings and hooks from any other folder."""
OWN_COMMON_FOLDER = b"./\n"
"""With this in it, it changes nothing. A sandbox can keep only a file that is there from being written."""
IGNORED = "info/exclude"
"""This file in `.git` names what git does not add. It starts nothing."""
_FOLDERS = "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin"
_MOST_SECONDS = 120
_INERT = ("-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "-c", "protocol.allow=never")
_ENV = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_ALLOW_PROTOCOL": "",
}
_INCLUDE = re.compile(r"include(if\..+)?\.path")
_RUN_UNASKED = re.compile(
    r"core\.fsmonitor|filter\..+\.(clean|smudge|process)|diff\.(external|.+\.(command|textconv))|merge\..+\.driver"
    r"|hook\..+\.command"
)
_STEERING = re.compile(
    rf"{_RUN_UNASKED.pattern}|{_INCLUDE.pattern}|extensions\.worktreeconfig|(alias|pager)\..+|credential\..*helper"
    r"|core\.(hookspath|editor|pager|askpass|gitproxy|worktree)|.+\.(\w*command|cmd|program|\w+pack|difffilter)"
    r"|sequence\.editor|submodule\..+\.update|protocol\..*allow"
)
_LOGIN_KEY = re.compile(r".+\.(\w*(token|pass|password|secret))")


class Setting(NamedTuple):
    file: str
    key: str
    value: str

    @property
    def steers(self) -> bool:
        """Whether it can start a program, or bring in settings that do."""
        return bool(_STEERING.fullmatch(self.key))

    @property
    def runs_unasked(self) -> bool:
        """Whether it is a command that an ordinary `git status`, `diff` or `commit` starts."""
        return bool(_RUN_UNASKED.fullmatch(self.key)) and self.value.lower() not in ("", "true", "false")

    @property
    def is_shell_alias(self) -> bool:
        return self.key.startswith("alias.") and self.value.startswith("!")

    @property
    def has_login(self) -> bool:
        named = _LOGIN_KEY.fullmatch(self.key) and secret_variable("password", self.value)
        urls = re.findall(r"\w+://[^\s/]+@\S+", f"{self.key} {self.value}")
        given = self.key.endswith((".extraheader", ".helper")) and passwords(self.value)
        return bool(named or given) or any(secret_variable("url", url) for url in urls)


@dataclass(frozen=True)
class Repository:
    top: str
    """The work tree. For a bare repository, its own folder."""
    entry: str
    """Its `.git`, which may be a file that names the real folder."""

    @classmethod
    def at(cls, entry: str) -> "Repository":
        return cls(entry.removesuffix("/.git"), entry)

    @property
    def folder(self) -> str:
        return self.entry if os.path.isdir(self.entry) else _named_in(self.entry, self.top) or self.entry

    @property
    def common(self) -> str:
        """Where its settings, hooks and history are. A linked work tree shares those of another."""
        return _named_in(f"{self.folder}/{COMMON_FOLDER}", self.folder) or self.folder

    @property
    def settings_files(self) -> list[str]:
        return [f"{self.common}/config", f"{self.folder}/config.worktree"]

    def history(self, known: Iterable[str]) -> tuple[list[str], dict[str, str]] | None:
        """The newest commits, and all that is stored besides the `known` ones: each path by its object's name.

        It is None if git fails.
        """
        everything = ("--ignore-missing", "--all", "--reflog")
        tips = self._git("rev-list", "--no-walk", *everything)
        older = "".join(f"^{commit}\n" for commit in known)
        stored = self._git(
            "rev-list",
            "--objects",
            "--missing=allow-any",
            *everything,
            "--indexed-objects",
            "--stdin",
            given=older,
        )
        if tips is None or stored is None:
            return None
        lines = (line.partition(" ") for line in stored.split("\n"))
        return tips.split(), {name: path for name, _, path in lines if path}

    def contents(self, objects: Iterable[str], largest: int) -> Iterator[bytes]:
        """Of those that are files, in pieces of at most `largest` bytes. A larger file is left out."""
        piece, size = list[str](), 0
        listed = self._git("cat-file", "--batch-check", given="".join(f"{name}\n" for name in objects)) or ""
        for name, _, length in (line.split() for line in listed.splitlines() if " blob " in line):
            if piece and size + int(length) > largest:
                yield self._printed(piece)
                piece, size = [], 0
            if int(length) <= largest:
                piece.append(name)
                size += int(length)
        yield from [self._printed(piece)] if piece else ()

    def _printed(self, objects: list[str]) -> bytes:
        return os.fsencode(self._git("cat-file", "--batch=", given="\n".join([*objects, ""])) or "")

    def tracked(self) -> set[str]:
        return {f"{self.top}/{name}" for name in (self._git("ls-files", "-z") or "").split("\0")}

    def latest_tag(self) -> list[str]:
        """The nearest one behind the current commit, if there is any."""
        return (self._git("describe", "--tags", "--abbrev=0") or "").split()

    def _git(self, *words: str, given: str = "") -> str | None:
        return _git(*_INERT, f"--git-dir={self.folder}", *words, given=given)


def remote_host(address: str) -> str:
    """Empty for a remote that is a folder."""
    found = re.match(r"(?:https?|ssh)://(?:[^/]*@)?([\w.-]+)|(?:[^/:]*@)?([\w.-]+):(?!//|:)", address)
    return (found[1] or found[2]).lower() if found else ""


def user_settings_files(home: str) -> list[str]:
    return [f"{home}/.gitconfig", f"{home}/.config/git/config"]


def read_settings(files: Iterable[str], home: str) -> tuple[list[Setting], list[str]]:
    """With whatever they include, under any condition. Also the files that could not be read."""
    found, unread, queue = [], [], list(files)
    for file in queue:
        try:
            data = read_bytes(file)
        except InputError:
            unread.append(file)
            continue
        listed = (
            _git("config", "--file=-", "--no-includes", "--list", "-z", given=os.fsdecode(data))
            if data
            else ""
        )
        unread += [file] * (listed is None)
        own = [Setting(file, *entry.partition("\n")[::2]) for entry in (listed or "").split("\0") if entry]
        queue += [path for path in included_files(own, home) if path not in queue]
        found += own
    return found, unread


def included_files(settings: Iterable[Setting], home: str) -> list[str]:
    named = (each for each in settings if _INCLUDE.fullmatch(each.key) and each.value)
    return list(dict.fromkeys(expand(each.value, home, os.path.dirname(each.file)) for each in named))


def _named_in(file: str, base: str) -> str:
    try:
        named = os.fsdecode(read_bytes(file, 4096) or b"").removeprefix("gitdir:").strip()
    except InputError:
        return ""
    return os.path.normpath(os.path.join(base, named)) if named.isprintable() and named else ""


def _git(*words: str, given: str = "") -> str | None:
    """The machine's own git, and never one from the job's PATH."""
    if not (program := shutil.which("git", path=_FOLDERS)):
        return None
    try:
        done = subprocess.run(
            [program, *words],
            input=os.fsencode(given),
            env=_ENV,
            cwd="/",
            capture_output=True,
            timeout=_MOST_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else os.fsdecode(done.stdout)
