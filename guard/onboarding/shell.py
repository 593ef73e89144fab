"""Find the agents that a line of shell would start. Nothing is run."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from guard.config.paths import expand
from guard.config.reading import read_bytes
from guard.errors import InputError
from guard.harnesses.launches import PROGRAMS, Launch, find_launch

UNKNOWN = "$UNKNOWN"
"""Stands for the output of a command."""
_SUBSTITUTION = re.compile(r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`")
_PIECE = re.compile(
    r"""\s+|(?P<comment>\#.*)|(?P<redirect>(?:\d*|&)(?:<<<|<<|>>|[<>])&?)|(?P<end>[;&|()]+)"""
    r"""|(?P<word>(?:[^\s;&|()<>'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+)|(?P<open>.)""",
    re.DOTALL,
)
_QUOTED_OR_VARIABLE = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|\$\{\w+\}|\$\w+""", re.DOTALL)
_SHELLS = ("sh", "bash", "dash", "zsh")
_KEYWORDS = ("if", "then", "else", "elif", "do", "while", "!", "{", "export")
_DEPTH = 3


@dataclass
class Shell:
    home: str
    cwd: str
    env: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    """What may change the launch in ways that reading cannot show."""

    def launches(self, line: str, depth: int = 0) -> Iterator[tuple[Launch, "Shell"]]:
        """Each with the state of the shell at that point. Raises ValueError for an open quote."""
        for raw in _commands(line):
            words = [self._word(word) for word in raw]
            while words and words[0] in _KEYWORDS:
                words.pop(0)
            if not words:
                continue
            if launch := find_launch(words):
                yield launch, replace(self, env=self.env | launch.env, doubts=[*self.doubts])
            elif all(re.match(r"[A-Za-z_]\w*=", word) for word in words):
                self.env |= dict(word.split("=", 1) for word in words)
            elif words[0] == "cd":
                self.cwd = expand([*words, self.home][1], self.home, self.cwd)
            elif words[0] in (".", "source") and words[1:]:
                self.doubts.append(f"It loads {words[1]} first. Add any variable that matters to `env`.")
            elif depth < _DEPTH:
                yield from self._inner(words, depth + 1)

    def _inner(self, words: list[str], depth: int) -> Iterator[tuple[Launch, "Shell"]]:
        """Look into `sh -c` and into shell scripts."""
        child = replace(self, env={**self.env}, doubts=[*self.doubts])
        for number, word in enumerate(words):
            rest = words[number + 1 :]
            if os.path.basename(word) in _SHELLS and rest[1:] and re.fullmatch(r"-\w*c\w*", rest[0]):
                yield from child.launches(rest[1], depth)
                return
            if ("/" in word or word.endswith(".sh")) and (text := _script(expand(word, self.home, self.cwd))):
                child.doubts.append(f"Read from {word}, without following its logic. Compare the two.")
                yield from child._script_launches(text, word, depth)
                return

    def _script_launches(self, text: str, name: str, depth: int) -> Iterator[tuple[Launch, "Shell"]]:
        pending = ""
        for line in re.sub(r"\\\r?\n", "", text).splitlines():
            pending += f"{line}\n"
            try:
                _commands(pending)
            except ValueError:
                continue  # A quoted prompt may run over several lines.
            yield from self.launches(pending, depth)
            pending = ""
        if mentions_agent(pending):
            raise ValueError(f"{name} has an open quote")

    def _word(self, raw: str) -> str:
        known = {"HOME": self.home, "PWD": self.cwd, "PATH": "/usr/bin:/bin"} | self.env

        def piece(found: re.Match[str]) -> str:
            text = found[0]
            if text[0] == "$":
                return shlex.quote(known.get(text.strip("${}"), text))
            if text[0] != '"':
                return text
            inside = r"\\([\"\\$`])|\$\{(\w+)\}|\$(\w+)"
            return shlex.quote(re.sub(inside, lambda m: m[1] or known.get(m[2] or m[3], m[0]), text[1:-1]))

        raw = re.sub(r"^(\w+=)?~(?=/|$)", lambda found: f"{found[1] or ''}$HOME", raw)
        return "".join(shlex.split(_QUOTED_OR_VARIABLE.sub(piece, raw)))


def mentions_agent(text: str) -> bool:
    return bool(re.search(rf"(?<![\w.-])({'|'.join(PROGRAMS)})(?=\s)", text))


def _commands(line: str) -> list[list[str]]:
    """Simple commands, as words that keep their quotes, without their redirections."""
    commands: list[list[str]] = [[]]
    target = False
    for piece in _PIECE.finditer(_SUBSTITUTION.sub(UNKNOWN, line)):
        if piece["open"]:
            raise ValueError("it has an open quote")
        if piece["end"]:
            commands.append([])
        elif piece["word"] and not target:
            commands[-1].append(piece["word"])
        if piece.lastgroup:
            target = bool(piece["redirect"])
    return commands


def _script(path: str) -> str:
    try:
        text = (read_bytes(path, 256 * 1024) or b"").decode("utf-8-sig", errors="replace")
    except (InputError, ValueError):
        return ""
    return text if path.endswith(".sh") or re.match(rf"#!.*\b({'|'.join(_SHELLS)})\b", text) else ""
