"""The pre-run script that gates a job of Hermes's own scheduler."""

import ast
import os
import re
import string
from pathlib import Path

from guard.config.paths import expand, within
from guard.config.view import View
from guard.errors import InputError
from guard.harnesses.hermes.layers import Layers

_MARK = b'"""guard\'s gate, as the pre-run script'


def is_gated(view: View, layers: Layers) -> bool:
    script = _own_script(layers)
    return bool(script) and (view.read(script) or b"").startswith(_MARK)


def chained_script(view: View, layers: Layers) -> str:
    """The script that the job's gate goes on to run. Empty when it has none, or no gate."""
    if not is_gated(view, layers):
        return ""
    line = re.search(rb"^CHAINED = ('.*'|\".*\")\s*$", view.read(_own_script(layers)) or b"", re.MULTILINE)
    try:
        return str(ast.literal_eval(line[1].decode())) if line else ""
    except (ValueError, SyntaxError):
        return ""


def gate_script(view: View, layers: Layers, gate: list[str], environment: dict[str, str]) -> str:
    if layers.entry.get("no_agent"):
        raise InputError("--hermes-script: this is a script-only job, which no receipt can approve.")
    chained = chained_script(view, layers) if is_gated(view, layers) else _own_script(layers)
    folder = os.path.realpath(f"{layers.root}/scripts")
    # Hermes would refuse such a script, and the gate must not run what Hermes would not.
    if chained and not (view.read(chained) and within(os.path.realpath(chained), folder)):
        raise InputError(
            f"{chained}: the job's script is missing, empty or outside {folder}. "
            "Restore it, or take `script` out of the job."
        )
    values = {
        "gate": gate,
        "environment": environment,
        "configs": [f"{layers.root}/config.yaml", f"{layers.managed}/config.yaml"],
        "chained": chained,
    }
    template = string.Template(Path(__file__).with_name("prerun.py.in").read_text("utf-8"))
    return template.substitute({name: ascii(value) for name, value in values.items()})


def _own_script(layers: Layers) -> str:
    script = layers.entry.get("script")
    return expand(script, layers.home, f"{layers.root}/scripts") if script else ""
