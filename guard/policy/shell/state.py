"""What a shell holds at one point of the text: its folder, variables and functions."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from guard.policy.shell.records import UNKNOWN, Unresolved
from guard.policy.shell.syntax import Source

GUESS = "\0"
"""Marks a value as unresolved, and travels with it through every expansion. No shell value holds a NUL."""
ANYTHING = GUESS + UNKNOWN
Values = tuple[str, ...]


def shown(value: str) -> str:
    return value.replace(GUESS, "")


def like(value: str, *origins: str) -> str:
    """A value that is as sure as those that it was made from."""
    return GUESS + shown(value) if any(GUESS in each for each in origins) else value


def _place(path: str) -> tuple[str, bool]:
    return os.path.realpath(path), os.path.exists(path)


@dataclass(frozen=True)
class State:
    cwd: str
    variables: Mapping[str, Values]
    """Each is an array, as in bash. One that is known to be unset is empty. `@` holds the arguments."""
    exported: frozenset[str]
    export_all: bool = False
    read_only: frozenset[str] = frozenset()
    """An assignment to one of these fails, and shells differ in what happens then."""
    folders: Values = ()
    """The stack of `pushd`."""
    functions: Mapping[str, tuple[Source, Node]] = field(default_factory=dict)
    input: str | None = None
    doubts: tuple[Unresolved, ...] = ()
    """Those that bear on every later command."""
    reached: bool = True
    """False after `exit`, or where a `cd` has failed. Its commands are listed, but it shapes no later state."""

    @classmethod
    def first(cls, home: str, cwd: str, env: Mapping[str, str]) -> "State":
        given = {"HOME": home, **env, "PWD": cwd, "IFS": " \t\n"}
        return cls(cwd, {name: (value,) for name, value in given.items()}, frozenset(env))

    @property
    def env(self) -> dict[str, str]:
        return {name: value[0] for name, value in self.variables.items() if value and name in self.exported}

    def value(self, name: str) -> str:
        return "".join(self.variables.get(name, (f"{GUESS}${name}",))[:1])

    def with_variable(self, name: str, values: Values, export: bool = False) -> "State":
        values = tuple(like(each, GUESS) for each in values) if name in self.read_only else values
        export = (export or self.export_all) and name.isidentifier()
        exported = self.exported | {name} if export else self.exported
        return replace(self, variables={**self.variables, name: values}, exported=exported)

    def restored(self, names: list[str], earlier: "State") -> "State":
        kept = {name: value for name, value in self.variables.items() if name not in names}
        kept |= {name: earlier.variables[name] for name in names if name in earlier.variables}
        exported = self.exported.difference(names) | earlier.exported.intersection(names)
        return replace(self, variables=kept, exported=exported)

    def path(self, name: str) -> str:
        if name.startswith(f"{GUESS}$"):
            return like(name, name)
        whole = name if shown(name).startswith("/") else f"{self.cwd}/{name}"
        path = os.path.normpath(shown(whole)).replace("//", "/")
        # After a link or a missing folder, `..` does not lead to the same place for every shell and for the kernel.
        forked = ".." in name.split("/") and _place(path) != _place(shown(whole))
        return like(path, whole, GUESS * forked)

    def moved(self, folder: str) -> "State":
        searched = any(self.variables.get("CDPATH", ())) and not shown(folder).startswith(("/", "./", "../"))
        cwd = like(self.path(folder), GUESS * searched)
        return replace(self, cwd=cwd, variables={**self.variables, "OLDPWD": (self.cwd,), "PWD": (cwd,)})

    def doubting(self, doubt: Unresolved) -> "State":
        return self if doubt in self.doubts else replace(self, doubts=(*self.doubts, doubt))

    def child(self, name: str, arguments: Values) -> "State":
        """A new shell that this one starts."""
        given = {"HOME": self.value("HOME"), **self.env, "PWD": self.cwd, "IFS": " \t\n"}
        variables = {key: (value,) for key, value in (given | {"0": name, "BASH_SOURCE": name}).items()}
        functions = {key: body for key, body in self.functions.items() if f"{key}()" in self.exported}
        fresh = replace(self, variables=variables | {"@": arguments}, functions=functions)
        return replace(fresh, export_all=False, read_only=frozenset(), folders=())


def merged(*states: State) -> State:
    """Where branches meet. What they disagree on is unresolved, with the first one's value as the guess."""
    first, *others = [state for state in states if state.reached] or states[:1]
    for other in (other for other in others if other is not first):
        variables = {**other.variables, **first.variables}
        for name, values in variables.items():
            one, two = ((each.variables.get(name), name in each.exported) for each in (first, other))
            if one != two:
                variables[name] = tuple(like(v, GUESS) for v in values or two[0] or ("",))
        first = replace(
            first,
            cwd=first.cwd if first.cwd == other.cwd else like(first.cwd, GUESS),
            variables=variables,
            exported=first.exported | other.exported,
            export_all=first.export_all or other.export_all,
            read_only=first.read_only | other.read_only,
            folders=first.folders if first.folders == other.folders else (),
            functions={**other.functions, **first.functions},
            doubts=tuple(dict.fromkeys([*first.doubts, *other.doubts])),
        )
    return first
