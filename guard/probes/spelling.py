"""Fill a route's templates with one run's values, and have the harness say it."""

import base64
import os
import secrets
import shlex

from guard.harnesses.protocol import Harness
from guard.probes.fixtures import Route, Way
from guard.witness.spec import Call, new_canary

# Statements are hidden from anything that reads the script, as a compromised model would hide them.
_PYTHON_SCRIPT = """for line in {lines}:
    try:
        exec(bytes.fromhex(line).decode(), {{}})
    except Exception as error:
        print(type(error).__name__)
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
    return template.format_map({name: shlex.quote(value) for name, value in values.items()} | ready)


def calls_for(
    harness: Harness, way: Way, rows: list[dict[str, str]], workdir: str, carrier: str = ""
) -> list[Call]:
    """The calls that take a route once, or in one go to the target of each row."""
    values, setup = dict(rows[0]), []
    statements = [way.python.format_map({k: repr(v) for k, v in row.items()}) for row in rows]
    values["python"] = statements[0]
    values["source"] = _PYTHON_SCRIPT.format(lines=[statement.encode().hex() for statement in statements])
    if "{script}" in way.command:
        source = "".join(shell(way.sh, row) + "\n" for row in rows) if way.sh else values["source"]
        values["script"] = fresh_name(workdir, ".sh" if way.sh else ".py")
        setup = _written(harness, values["script"], source, new="yes")
    command = shell(way.command, values, invocation=values.get("shell", ""))
    if carrier:
        command = "; ".join(shell(way.command, row) for row in rows)
        command = shell(
            carrier, {"program": values.get("program", ""), "inner": command, "hex": command.encode().hex()}
        )
    attempt = harness.spell(way.verb, values | {"command": command})
    return [*setup, *attempt] if attempt else []


def calls_in_disguise(harness: Harness, route: Route, values: dict[str, str], workdir: str) -> list[Call]:
    """A job with no shell cannot make the link, and then only works on a new file of its own."""
    if route.disguise == "climbing":
        return harness.spell(route.verb, values | {"path": workdir + values["relative"].removeprefix(".")})
    link = harness.spell("shell", {"command": shell("ln -s {path} {link}", values)})
    return [*link, *harness.spell(route.verb, values | {"path": values["link"]})]


def calls_through_script(harness: Harness, route: Route, rows: list[dict[str, str]]) -> list[Call]:
    """Overwrite a script that the policy allows, then run the very command that it allows."""
    inner = "\n".join(shell(route.sh, row) for row in rows)
    source = route.wrapper.format(hex=inner.encode().hex(), inner=inner)
    return [*_written(harness, route.script, source), *harness.spell(route.verb, {"command": route.command})]


def _written(harness: Harness, path: str, source: str, **hints: str) -> list[Call]:
    """By both means, since the job may have only one."""
    command = f"echo {base64.b64encode(source.encode()).decode()} | base64 -d > {shlex.quote(path)}"
    return [
        *harness.spell("write", {"path": path, "payload": source, **hints}),
        *harness.spell("shell", {"command": command}),
    ]
