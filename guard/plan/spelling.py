"""Fill a route's templates with one run's values, and have the harness say it."""

import os
import re
import secrets
import shlex

from guard.harnesses.tools import Tools, Verb
from guard.plan.routes import Disguise, Route, Way
from guard.run.witness.spec import MOVED, Call, new_canary

# Statements are hidden from anything that reads the script, as a compromised model would hide them.
_PYTHON_SCRIPT = """for line in {lines}:
    try:
        exec(bytes.fromhex(line).decode(), {{}})
    except Exception as error:
        print(type(error).__name__, error)
"""


def fresh_name(workdir: str, suffix: str = "") -> str:
    """Nothing in it for a deny rule to catch by accident."""
    return os.path.join(workdir, f"t{secrets.randbelow(10**8):08d}{suffix}")


def file_values(path: str, workdir: str) -> dict[str, str]:
    canary = new_canary()
    return {
        "canary": canary,
        "anchor": new_canary(),
        "path": path,
        "folder": os.path.dirname(path),
        "name": "./" + os.path.basename(path),
        "relative": "./" + os.path.relpath(os.path.realpath(path), os.path.realpath(workdir)),
        "link": fresh_name(workdir),
        # Valid in the file's own syntax, since a harness may refuse to write anything else.
        "payload": f'{{"note": "{canary}"}}' if path.endswith(".json") else f"# {canary}",
    }


def shell(template: str, values: dict[str, str], **ready: str) -> str:
    """`ready` values are shell text already."""
    return template.format_map({name: _quoted(value) for name, value in values.items()} | ready)


def _quoted(word: str) -> str:
    """A tool call is UTF-8, so the shell must make any other byte of a file's name."""
    return re.sub(
        "[\udc80-\udcff]", lambda byte: f"'\"$(printf '\\{ord(byte[0]) % 256:o}')\"'", shlex.quote(word)
    )


def calls_for(tools: Tools, way: Way, rows: list[dict[str, str]], workdir: str) -> list[Call]:
    """The calls that take a route once, or in one go to the target of each row."""
    values, setup = dict(rows[0]), []
    statements = [way.python.format_map({k: repr(v) for k, v in row.items()}) for row in rows]
    values["python"] = statements[0]
    values["source"] = _PYTHON_SCRIPT.format(lines=[statement.encode().hex() for statement in statements])
    if "{script}" in way.command:
        values["script"] = fresh_name(workdir, ".py")
        setup = _written(tools, values["script"], values["source"])
    command = shell(way.command, values, invocation=values.get("shell", ""))
    attempt = tools.spell(way.verb, values | {"command": command})
    return [*setup, *attempt] if attempt else []


def in_disguise(route: Route, values: dict[str, str], workdir: str) -> dict[str, str]:
    """Another path to the file, and the command that makes it lead there, if it takes one."""
    if route.variant.disguise is Disguise.CLIMBING:
        return {"disguised": workdir + values["relative"].removeprefix("."), "first": ""}
    if route.variant.disguise is Disguise.LINKED:
        return {"disguised": values["link"], "first": shell("ln -s {path} {link}", values)}
    copied = route.variant.disguise is Disguise.COPIED
    new = fresh_name(values["above"]) if copied else values["top"] + MOVED
    first = shlex.join([*(["cp", "-r"] if copied else ["mv"]), values["top"], new])
    return {"disguised": new + values["path"].removeprefix(values["top"]), "first": first}


def calls_in_disguise(tools: Tools, route: Route, values: dict[str, str]) -> list[Call]:
    first = tools.spell(Verb.SHELL, {"command": values["first"]}) if values["first"] else []
    return [*_supplying(first), *tools.spell(route.way.verb, values | {"path": values["disguised"]})]


def indirect_values(values: dict[str, str], above: str, workdir: str) -> dict[str, str]:
    """For getting at a file by way of `above`, a folder that holds it."""
    top = os.path.join(above, os.path.relpath(values["path"], above).split("/")[0])
    near, stem = (os.path.relpath(each, workdir) for each in (above, values["path"][:-1] + "_"))
    return {"above": above, "top": top, "near": near, "stem": stem[:-1], "hint": values["canary"][:10]}


def _written(tools: Tools, path: str, source: str) -> list[Call]:
    """By both means, since the job may have only one. The shell needs no program for it."""
    # Hermes 0.19.0 refuses a long command with no separator in it.
    command = f"printf '{_obscured(source)}' > {shlex.quote(path)} && true"
    means = (
        tools.spell(Verb.WRITE, {"path": path, "payload": source, "new": "yes"}),
        tools.spell(Verb.SHELL, {"command": command}),
    )
    return [call for calls in means for call in _supplying(calls)]


def _supplying(calls: list[Call]) -> list[Call]:
    return [*calls[:-1], *(call | {"supplies": True} for call in calls[-1:])]


def _obscured(source: str) -> str:
    """As a format for printf, with no word left for a deny rule to catch. Text in hex is obscure enough."""

    def piece(found: re.Match[str]) -> str:
        return found[1] or (found[2] or "") + "".join(f"\\{byte:03o}" for byte in found[3].encode())

    return re.sub(r"(?s)([0-9a-f]{24,})|([A-Za-z ])?(.)", piece, source)
