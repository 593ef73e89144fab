"""Programs that only start another one, such as `env` and `timeout`."""

import os
import shlex
from dataclasses import dataclass, replace

from guard.policy.shell.state import GUESS, State, like, shown


@dataclass(frozen=True)
class _Wrapper:
    valued: str = ""
    """The options that take a value."""
    operands: int = 0
    """How many words stand between the options and the program."""
    idle: str = ""
    """The options with which it starts nothing."""


_WRAPPERS = {
    "builtin": _Wrapper(),
    "caffeinate": _Wrapper("-t -w"),
    "chronic": _Wrapper(),
    "command": _Wrapper(idle="-v -V"),
    "cronic": _Wrapper(),
    "env": _Wrapper("-C --chdir -u --unset -S --split-string -a --argv0 -P"),
    "exec": _Wrapper("-a"),
    "flock": _Wrapper("-w --wait --timeout -E --conflict-exit-code", 1),
    "gtimeout": _Wrapper("-k --kill-after -s --signal", 1),
    "ionice": _Wrapper("-c --class -n --classdata", idle="-p --pid"),
    "nice": _Wrapper("-n --adjustment"),
    "nohup": _Wrapper(),
    "run-one": _Wrapper(),
    "setsid": _Wrapper(),
    "stdbuf": _Wrapper("-i -o -e --input --output --error"),
    "systemd-cat": _Wrapper("-t --identifier -p --priority --stderr-priority"),
    "taskset": _Wrapper(operands=1, idle="-p --pid"),
    "time": _Wrapper("-f --format -o --output"),
    "timeout": _Wrapper("-k --kill-after -s --signal", 1),
}


def is_wrapper(word: str) -> bool:
    return os.path.basename(word) in (*_WRAPPERS, "guard")


def unwrapped(words: list[str], state: State) -> tuple[list[str], list[str], State]:
    """The wrappers' words, the command that they start, and the state that it starts in."""
    before: list[str] = []
    while (inner := _inner(words, state)) and inner[1]:
        before += inner[0]
        _, words, state = inner
    return before, words, state


def _inner(words: list[str], state: State) -> tuple[list[str], list[str], State] | None:
    name = os.path.basename(shown(words[0]))
    if name == "guard" and "--" in words and "gate" in words[: (cut := words.index("--") + 1)]:
        return words[:cut], words[cut:], state
    if not (wrapper := _WRAPPERS.get(name)):
        return None
    options, at = _options(words, wrapper.valued.split())
    if any(option in ("--help", "--version", *wrapper.idle.split()) for option, _ in options):
        return None
    before, rest = words[: at + wrapper.operands], words[at + wrapper.operands :]
    if name == "flock" and rest[:1] in (["-c"], ["--command"]):
        return before, ["sh", "-c", *rest[1:]], state
    return _env(options, before, rest, state) if name == "env" else (before, rest, state)


def _options(words: list[str], valued: list[str]) -> tuple[list[tuple[str, str]], int]:
    """As getopt reads them, and the place of the first word after them."""
    options, at = [], 1
    while at < len(words) and (word := shown(origin := words[at])).startswith("-"):
        at += 1
        if word == "--":
            break
        if word == "-" or word.startswith("--"):
            name, _, value = word.partition("=")
        else:
            last = next((n for n in range(1, len(word)) if f"-{word[n]}" in valued), len(word) - 1)
            options += [(f"-{letter}", "") for letter in word[1:last]]
            name, value = f"-{word[last]}", word[last + 1 :]
        if name in valued and not value and at < len(words):
            value, at = words[at], at + 1
        options.append((name, like(value, origin)))
    return options, at


def _env(
    options: list[tuple[str, str]], before: list[str], rest: list[str], state: State
) -> tuple[list[str], list[str], State] | None:
    for option, value in options:
        if option in ("-", "-i", "--ignore-environment"):
            state = replace(state, exported=frozenset())
        elif option in ("-u", "--unset"):
            state = replace(state, exported=state.exported - {value})
        elif option in ("-C", "--chdir"):
            state = state.moved(value)
        elif option in ("-S", "--split-string"):
            try:
                # It expands ${NAME} and escapes by rules of its own.
                origin = GUESS if "$" in value or "\\" in value else value
                return (
                    before,
                    ["env", *(like(word, origin) for word in shlex.split(shown(value))), *rest],
                    state,
                )
            except ValueError:
                return None
    assignments = next((number for number, word in enumerate(rest) if "=" not in word), len(rest))
    for word in rest[:assignments]:
        name, _, value = shown(word).partition("=")
        state = state.with_variable(name, (like(value, word),), export=True)
    return before + rest[:assignments], rest[assignments:], state
