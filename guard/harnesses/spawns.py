"""The command lines with which a Python or JavaScript file starts a process. One that cannot be read is `UNNAMED`."""

import ast
import re
import shlex
import warnings
from collections.abc import Iterator
from typing import NamedTuple

UNNAMED = "a-program-that-it-computes"
_UNKNOWN_WORD = "argument"
_TAKES_A_COMMAND = re.compile(
    r"subprocess\.(run|call|check_\w+|Popen|get\w*output)|os\.(system|popen)|pty\.spawn"
    r"|asyncio\.(subprocess\.)?create_subprocess_shell"
)
_TAKES_WORDS = re.compile(r"asyncio\.(subprocess\.)?create_subprocess_exec")
_TAKES_MORE = re.compile(r"os\.(exec[lv]|spawn[lv]|posix_spawn)\w*")
_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\.)*`"""
_CALL = re.compile(
    r"(?:subprocess\.(?:run|call|check_\w+|Popen|get\w*output)|os\.(?:system|popen)|(?<![\w.])(?:check_output|Popen)"
    r"|\b(?:exec|spawn|execFile)Sync|(?<![\w.])spawn)\(\s*"
    rf"(?P<words>(?:[\[\s,]*(?:f?(?:{_STRING})|sys\.executable))*)(?P<more>\s*[,+]\s*[\w*]+(?![\w=]))?"
    r"""(?:[^\n]*?\bcwd\s*[=:]\s*(?:["'](?P<folder>[^"'\n]*)|(?P<computed>\w)))?"""
)


class Spawn(NamedTuple):
    line: str
    folder: str | None
    """Where it starts, from the file's own start. None if only a run would settle that."""


def spawns(text: str, python: bool) -> list[Spawn]:
    if python:
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(_of_python(ast.parse(text)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass  # The job's Python may be newer than ours.
    return list(_of_text(text))


def _of_text(text: str) -> Iterator[Spawn]:
    for found in _CALL.finditer(text):
        strings = re.findall(_STRING, found["words"].replace("sys.executable", "'python3'"))
        first, *rest = [re.sub(r"\\(.)", r"\1", each[1:-1]) for each in strings] or [UNNAMED]
        line = " ".join([first, *map(shlex.quote, rest), *[_UNKNOWN_WORD] * bool(found["more"])])
        yield Spawn(line, None if found["computed"] else found["folder"] or ".")


def _of_python(tree: ast.AST) -> Iterator[Spawn]:
    imported = dict(_imports(tree))
    calls = [(_name(each.func, imported), each) for each in ast.walk(tree) if isinstance(each, ast.Call)]
    moves = any(name.endswith(".chdir") for name, _ in calls)
    for name, call in calls:
        options = {each.arg: each.value for each in call.keywords}
        if _TAKES_A_COMMAND.fullmatch(name):
            line = _line(next(iter(call.args), options.get("args") or options.get("cmd")))
        elif _TAKES_WORDS.fullmatch(name):
            line = _line(ast.List(call.args))
        elif _TAKES_MORE.fullmatch(name):
            line = UNNAMED
        else:
            continue
        match options.get("cwd"):
            case ast.Constant(str(folder)):
                yield Spawn(line, folder)
            case given:
                yield Spawn(line, None if given or moves else ".")


def _imports(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with what it stands for. `*` has the module whose names are all bound."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((each.asname or each.name, module + each.name) for each in node.names)


def _name(called: ast.expr, imported: dict[str, str]) -> str:
    match called:
        case ast.Name(name):
            return imported.get(name) or imported.get("*", "*").replace("*", name)
        case ast.Attribute(ast.Name(owner), name):
            return f"{imported.get(owner, owner)}.{name}"
        case ast.Attribute(owner, name):
            return f"{_name(owner, imported)}.{name}"
    return ""


def _line(command: ast.expr | None) -> str:
    """A part that only a run would settle becomes `UNNAMED`, which counts wherever it is a program."""
    match command:
        case ast.Constant(str(text)):
            return text
        case ast.Attribute(ast.Name("sys"), "executable"):
            return "python3"
        case ast.List(words) | ast.Tuple(words):
            return shlex.join(map(_line, words))
        case ast.JoinedStr(parts):
            return "".join(map(_line, parts))
        case ast.BinOp(left, ast.Add(), right):
            return (" " * isinstance(left, ast.List)).join([_line(left), _line(right)])
        case ast.FormattedValue(inner) | ast.BinOp(inner, ast.Mod()):
            return _line(inner)
        case ast.Call(ast.Attribute(ast.Name("shlex"), "split"), [inner]):
            return _line(inner)
        case ast.Call(ast.Attribute(inner, "format" | "split")):
            return _line(inner)
    return UNNAMED
