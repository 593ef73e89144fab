"""Find the shell code that a command goes on to run: that of `sh -c`, `eval`, `source`, or a script."""

import os
import re
from dataclasses import dataclass

from guard.policy.shell.records import ScriptReader
from guard.policy.shell.state import GUESS, State, shown

SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash")


@dataclass(frozen=True)
class Code:
    text: str | None
    """None when it cannot be read."""
    name: str
    state: State
    """The state that it starts in."""
    shared: bool = False
    """Whether it runs in the shell that names it, so that its changes last."""
    path: str = ""


def inner_code(words: list[str], state: State, read_script: ScriptReader | None) -> Code | None:
    name, arguments = shown(words[0]), words[1:]
    if name == "eval":
        return Code(" ".join(arguments), name, state, shared=True)
    if name == "trap" and arguments[1:] and not arguments[0].startswith("-"):
        return Code(arguments[0], name, state)
    if name in (".", "source") and arguments:
        # A shell looks for a bare name on the PATH first.
        on_path = (each for each in _places(arguments[0], state) if os.path.isfile(shown(each)))
        path = next(on_path, state.path(arguments[0]))
        inside = state.with_variable("@", tuple(arguments[1:])) if arguments[1:] else state
        inside = inside.with_variable("BASH_SOURCE", (path,))
        return Code(_read(read_script, path, True), shown(path), inside, shared=True, path=shown(path))
    if os.path.basename(name) in SHELLS:
        return _shell(words, state, read_script)
    for path in _places(words[0], state):
        if (text := _read(read_script, path, False)) is not None:
            return Code(text, shown(path), state.child(path, tuple(arguments)), path=shown(path))
    return None


def _places(name: str, state: State) -> list[str]:
    folders = [""] if "/" in name else [f"{folder or '.'}/" for folder in state.value("PATH").split(":")]
    return [state.path(folder + name) for folder in folders]


def _shell(words: list[str], state: State, read_script: ScriptReader | None) -> Code | None:
    name, rest, letters = shown(words[0]), words[1:], ""
    while rest and re.match(r"[-+]", rest[0]):
        option = rest.pop(0)
        if option in ("--version", "--help"):
            return None
        if option in ("-", "--"):
            break
        letters += "" if option.startswith("--") else option
        rest = rest[1:] if re.fullmatch(r"[-+]\w*[oO]|--rcfile|--init-file", option) else rest
    if "c" in letters:
        return Code(rest[0], name, state.child([*rest, name][1], tuple(rest[2:]))) if rest else None
    if "s" in letters or not rest:
        return Code(state.input, name, state.child(name, tuple(rest)))
    path = state.path(rest[0])
    text = _read(read_script, path, False)
    return Code(text, shown(path), state.child(path, tuple(rest[1:])), path=shown(path))


def _read(read_script: ScriptReader | None, path: str, sourced: bool) -> str | None:
    text = read_script(shown(path), sourced) if read_script and shown(path).startswith("/") else None
    return text + GUESS if text is not None and GUESS in path else text
