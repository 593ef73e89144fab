"""What the shell's own commands do to its state, and what the few that are safe to work out print."""

import os
import re
from dataclasses import replace

from guard.policy.shell.state import ANYTHING, GUESS, State, like, shown

DECLARATIONS = ("export", "declare", "typeset", "local", "readonly")
_READERS = ("read", "mapfile", "readarray", "getopts", "let")


def effect(words: list[str], state: State) -> State | None:
    """The state after a command, or None when it is not one that changes it."""
    name, arguments = words[0], words[1:]
    operands = [word for word in arguments if not re.fullmatch(r"-[A-Za-z]+|--", word)]
    if name == "cd":
        target = ANYTHING if operands[1:] else [*operands, state.value("HOME")][0]
        return state.moved(state.value("OLDPWD") if target == "-" else target)
    if name in ("pushd", "popd"):
        return _stack(name, arguments, state)
    if name in DECLARATIONS:
        return _declared(name, arguments, operands, state)
    if name == "unset":
        if "-f" in arguments:
            return replace(state, functions={k: v for k, v in state.functions.items() if k not in operands})
        variables = {**state.variables, **dict.fromkeys(operands, ())}
        return replace(state, variables=variables, exported=state.exported.difference(operands))
    if name == "set":
        return _set(arguments, state)
    if name == "shift" and "@" in state.variables:
        count = [*arguments, "1"][0]
        left = state.variables["@"][int(count) :] if re.fullmatch(r"[0-9]{1,4}", count) else (ANYTHING,)
        return state.with_variable("@", left)
    if name in _READERS or words[:2] == ["printf", "-v"]:
        for variable in re.findall(r"[A-Za-z_]\w*", " ".join(operands[:1] if name == "printf" else operands)):
            state = state.with_variable(variable, (f"{GUESS}${variable}",))
        return state
    return None


def printed(words: list[str], state: State) -> str:
    """Enough for `cd "$(dirname "$0")"` and its like."""
    match words:
        case ["pwd"]:
            return state.cwd
        case ["dirname", path] | ["dirname", "--", path] if not path.startswith(f"{GUESS}$"):
            return like(os.path.dirname(shown(path).rstrip("/") or path) or ".", path)
        case ["echo", *rest] if not any(word.startswith("-") or "\\" in word for word in rest):
            return " ".join(rest)
        case ["realpath", path] | ["readlink", "-f", path]:
            return like(state.path(path), GUESS)
        case ["which", program] | ["command", "-v", program]:
            return like(program, GUESS)
    return ANYTHING


def _stack(name: str, arguments: list[str], state: State) -> State:
    if name == "pushd" and len(arguments) == 1 and not arguments[0].startswith(("+", "-")):
        return replace(state.moved(arguments[0]), folders=(state.cwd, *state.folders))
    if arguments or not state.folders:
        return replace(state.moved(ANYTHING), folders=())
    swapped = (state.cwd,) if name == "pushd" else ()
    return replace(state.moved(state.folders[0]), folders=(*swapped, *state.folders[1:]))


def _declared(name: str, arguments: list[str], operands: list[str], state: State) -> State:
    letters = "".join(word for word in arguments if word not in operands)
    for word in operands:
        variable, assigns, value = shown(word).partition("=")
        if assigns:
            state = state.with_variable(variable, (like(value, word),))
        if name == "readonly" or "r" in letters:
            state = replace(state, read_only=state.read_only | {variable})
        if name == "export" and "n" in letters:
            state = replace(state, exported=state.exported - {variable})
        elif name == "export" or "x" in letters:
            state = replace(state, exported=state.exported | {variable + "()" * ("f" in letters)})
    return state


def _set(arguments: list[str], state: State) -> State:
    rest = list(arguments)
    while rest and rest[0].startswith(("-", "+")):
        word = rest.pop(0)
        if word == "--":
            return state.with_variable("@", tuple(rest))
        option = rest.pop(0) if word.endswith("o") and rest else ""
        if "a" in word or option == "allexport":
            state = replace(state, export_all=word[0] == "-")
    return state.with_variable("@", tuple(rest)) if rest else state
