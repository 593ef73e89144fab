"""Needs, grants and trusted outlets: each is `kind:value`."""

import difflib
import os
import re
import shlex
from dataclasses import dataclass

from guard.policy.paths import expand, tilde, within
from guard.policy.secrets import with_dummies

_NEEDS = {
    "read": "PATH",
    "write": "PATH",
    "run": "COMMAND",
    "fetch": "HOST",
    "mcp": "SERVER/TOOL",
    "agent": "NAME",
    "login": "HOST",
    "env": "NAME",
}
_GRANTS = {
    "toolset": "NAME",
    "mcp": "SERVER[/TOOL]",
    "command": "COMMAND",
    "host": "NAME",
    "write": "PATH",
    "agent": "NAME",
}
_OUTLETS = {"mcp": "SERVER", "host": "NAME", "deliver": "PLATFORM", "agent": "NAME"}
_COMMANDS = ("run", "command")
_HOST = re.compile(r"\*|[a-z0-9_]([a-z0-9_-]*[a-z0-9])?(\.[a-z0-9_]([a-z0-9_-]*[a-z0-9])?)*")


@dataclass(frozen=True, order=True)
class Item:
    kind: str
    value: str

    def spelled(self, home: str) -> str:
        return f"{self.kind}:{tilde(self.shown, home)}" if self.value else self.kind

    @property
    def shown(self) -> str:
        """The value, with a dummy for any password in a command. A receipt holds no other form of it."""
        return with_dummies(self.value) if self.kind in _COMMANDS else self.value

    @property
    def words(self) -> tuple[str, ...]:
        """Of a command, the program first. Any other kind has none."""
        if self.kind not in _COMMANDS:
            return ()
        if self.value.startswith("/") and os.path.isfile(self.value):
            return (self.value,)
        try:
            return tuple(shlex.split(self.value))
        except ValueError:
            return (self.value,)

    @property
    def is_relative(self) -> bool:
        """Whether its program is named by a path from the workdir."""
        return any("/" in word and not word.startswith("/") for word in self.words[:1])

    @property
    def git(self) -> tuple[tuple[str, ...], str, tuple[str, ...]] | None:
        """For `git add` and `git commit`, which are run for real: the words before that one, it, and the rest."""
        words = self.words
        at = 3 if words[1:2] == ("-C",) else 1
        if words[at:] and os.path.basename(words[0]) == "git" and words[at] in ("add", "commit"):
            return words[:at], words[at], words[at + 1 :]
        return None

    @property
    def runs_git(self) -> bool:
        return bool(self.words) and os.path.basename(self.words[0]) == "git"

    @property
    def runs_gh(self) -> bool:
        return bool(self.words) and os.path.basename(self.words[0]) == "gh"

    @property
    def action(self) -> tuple[str, ...]:
        """What a command of git or gh is told to do. Any other has nothing here."""
        return self.words[3 if self.words[1:2] == ("-C",) else 1 :] if self.runs_git or self.runs_gh else ()

    @property
    def pushes(self) -> bool:
        return self.runs_git and self.action[:1] == ("push",)

    def git_folder(self, home: str, workdir: str) -> str:
        named = self.words[1:2] == ("-C",) and self.words[2:]
        return expand(self.words[2], home, workdir) if named else workdir

    @property
    def commands(self) -> list[str]:
        """How each command starts that a policy must allow for it. A commit takes `git add` too."""
        if not self.git:
            return [self.value] if self.words else []
        start = " ".join(word if word.startswith("~/") else shlex.quote(word) for word in self.git[0])
        return [f"{start} add", *([f"{start} commit"] if self.git[1] == "commit" else [])]

    @property
    def is_search(self) -> bool:
        return self.kind in ("fetch", "host") and self.value == "web-search"


class Need(Item):
    """What the job must be able to do. Paths are absolute."""


class Grant(Item):
    """Shorthand for a change of policy."""

    def implied_need(self) -> Need | None:
        """A toolset, a whole server and auto-approve say nothing of what they are for."""
        if self.kind == "mcp":
            return Need("mcp", self.value) if "/" in self.value else None
        kind = {"command": "run", "host": "fetch", "write": "write", "agent": "agent"}.get(self.kind)
        return Need(kind, self.value) if kind else None


def parse_need(text: str, home: str, base: str) -> Need:
    kind, value = _split(text, "a need", _NEEDS)
    if kind == "mcp" and not re.fullmatch(r"[^/*]+/[^/*]+", value):
        raise ValueError(f'"{text}" does not name one tool. Write "mcp:SERVER/TOOL", once for each tool.')
    return Need(kind, _value(kind, value, home, base))


def parse_grant(text: str, home: str, base: str) -> Grant:
    if text.strip() == "auto-approve":
        return Grant("auto-approve", "")
    kind, value = _split(text, "a grant", _GRANTS, also="auto-approve")
    if kind == "mcp" and not re.fullmatch(r"[^/*]+(/[^/*]+)?", value):
        raise ValueError(f'"{text}" names no server. Write "mcp:SERVER" or "mcp:SERVER/TOOL".')
    return Grant(kind, _value(kind, value, home, base))


def parse_outlet(text: str) -> str:
    kind, value = _split(text, "an outlet", _OUTLETS)
    if kind == "mcp" and "/" in value:
        raise ValueError(f'"{text}" names a tool, but trust is by server. Write "mcp:{value.split("/")[0]}".')
    return f"{kind}:{parse_host(value) if kind == 'host' else value.lower() if kind == 'deliver' else value}"


def parse_path(text: str, home: str, base: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError(f"{text!r} is not a path. Write one such as ~/wiki.")
    if "*" in text or "$" in text or re.match(r"~[^/]", text):
        raise ValueError(f'"{text}" holds a pattern or a variable. Name the folder itself, as in ~/wiki.')
    path = expand(text.strip(), home, base)
    if any(within(path, folder) for folder in ("/proc", "/sys", "/dev")):
        raise ValueError(f'"{text}" is a kernel path, which a chamber cannot copy. Leave it out.')
    return path


def parse_host(text: str) -> str:
    try:
        host = text.rstrip(".").encode("idna").decode().lower()
    except UnicodeError:
        host = ""
    if not _HOST.fullmatch(host):
        text = re.sub(r"(^|//)[^/]*@", r"\1…@", text)  # A login must not be printed.
        bare = re.sub(r"^\w+://|…@|^\*\.|[:/](?!/).*$", "", text)
        hint = bare if _HOST.fullmatch(bare) else "api.example.com"
        raise ValueError(f'"{text}" is not a host. Give the name alone, as in "{hint}", or "*".')
    return host


def _value(kind: str, value: str, home: str, base: str) -> str:
    if kind in ("read", "write"):
        return parse_path(value, home, base)
    if kind == "login" and value == "*":
        raise ValueError('"login:*" names no host. Write one such as "login:github.com".')
    if kind in ("fetch", "host", "login"):
        return parse_host(value)
    if kind == "env" and not re.fullmatch(r"[A-Za-z_]\w*", value, re.ASCII):
        raise ValueError('An env need is a variable\'s name alone, as in "env:WIKI_TOKEN".')
    return _command(kind, value, home, base) if kind in _COMMANDS else value


def _command(kind: str, value: str, home: str, base: str) -> str:
    """A program, or one whole command. That stays as it is written, since rules are matched against its text."""
    program, _, arguments = value.partition(" ")
    # A relative path that is not beside guard.toml starts at the job's workdir, which only its harness knows.
    absolute = program.startswith(("~", "/")) and not arguments
    if "/" in program and (absolute or os.path.isfile(expand(value, home, base))):
        return parse_path(value, home, base)
    if "/" not in program and not re.fullmatch(r"\w[\w.+-]*", program):
        raise ValueError(
            f'"{value}" does not start with a program. Write "{kind}:python3", or "{kind}:npm test".'
        )
    unquoted = re.sub(r"""'[^']*'|"[^"$`\\]*\"""", "", value)
    if found := re.search(r"""[;&|<>()$`*?\\'"]|(?<= )#""", unquoted):
        raise ValueError(
            f'"{value}" is not one plain command: it has {found[0]}. '
            f'Give each command by itself, with no pattern or variable, as in "{kind}:npm test".'
        )
    if program.startswith(("~", "/")):
        program = parse_path(program, home, base)
    return f"{program} {arguments.strip()}".strip()


def _split(text: str, what: str, forms: dict[str, str], also: str = "") -> tuple[str, str]:
    kind, _, value = (part.strip() for part in text.partition(":"))
    if kind in forms and value and text.isprintable():
        return kind, value
    word, rest = [*re.split(r"[\s:=\uff1a]+", text.strip(), maxsplit=1), ""][:2]
    close = difflib.get_close_matches(word.lower(), forms, n=1)
    if close and rest and text.isprintable():
        raise ValueError(f'"{text}" is not {what}. Did you mean "{close[0]}:{rest}"?')
    known = ", ".join([*(f"{kind}:{form}" for kind, form in forms.items()), *filter(None, [also])])
    raise ValueError(f'"{text}" is not {what}. Use one of {known}.')


def rule_words(pattern: str, home: str) -> list[str]:
    """Of an allowed command, without a last wildcard."""
    text = pattern.removesuffix(" *")
    try:
        words = shlex.split(text)
    except ValueError:
        words = text.split()
    return [tilde(word, home) for word in words]
