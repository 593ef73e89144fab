"""The pre-run script that gates a job of Hermes's own scheduler."""

import ast
import os
import re
import string
from pathlib import Path

from guard.errors import InputError
from guard.harnesses.documents import names
from guard.harnesses.hermes.layers import Layers
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand, within

_MARK = b'"""guard\'s gate, as the pre-run script'
_STARTS_PROGRAM = re.compile(rb"(subprocess\.\w+|os\.(system|popen|exec\w+)|Popen|check_output)\(")
_TEMPLATE = Path(__file__).with_name("prerun.py.in")


def gate_command(job_files: JobFiles, layers: Layers) -> list[str]:
    """How the job's gate calls the guard. Empty when its script is not a gate."""
    return names(_constant(job_files, layers, b"GATE"))


def chained_script(job_files: JobFiles, layers: Layers) -> str:
    """The script that the job's gate goes on to run. Empty when it has none, or no gate."""
    return str(_constant(job_files, layers, b"CHAINED") or "")


def is_gate(source: bytes) -> bool:
    try:
        return source.startswith(_MARK) and bool(ast.parse(source))
    except (SyntaxError, ValueError):
        return False


def starts_only_the_guard(source: bytes) -> bool:
    """Whether it is a gate in which no line was added that starts a program."""
    if not is_gate(source):
        return False
    given, printed = (
        {line.strip() for line in text.splitlines() if _STARTS_PROGRAM.search(line)}
        for text in (source, _TEMPLATE.read_bytes())
    )
    return given <= printed


def gate_script(job_files: JobFiles, layers: Layers, gate: list[str], environment: dict[str, str]) -> str:
    chained = chained_script(job_files, layers) if gate_command(job_files, layers) else own_script(layers)
    # Hermes would refuse such a script, and the gate must not run what Hermes would not.
    if chained and not (job_files.read(chained) and runs_from_scripts(chained, layers)):
        raise InputError(
            f"{chained}: the job's script is missing, empty or outside {layers.root}/scripts. "
            "Restore it, or take `script` out of the job."
        )
    values = {
        "gate": gate,
        "environment": environment,
        "configs": [f"{layers.root}/config.yaml", f"{layers.managed}/config.yaml"],
        "chained": chained,
        "job": layers.entry["id"],
    }
    template = string.Template(_TEMPLATE.read_text("utf-8"))
    return template.substitute({name: ascii(value) for name, value in values.items()})


def _constant(job_files: JobFiles, layers: Layers, name: bytes) -> object:
    source = (job_files.read(script) or b"") if (script := own_script(layers)) else b""
    line = re.search(rb"^%s = (.*)$" % name, source, re.MULTILINE)
    try:
        return ast.literal_eval(line[1].decode()) if line and source.startswith(_MARK) else None
    except (ValueError, SyntaxError):
        return None


def is_shell_script(path: str) -> bool:
    """Hermes goes by the ending of the name that a link leads to, and runs any other script with Python."""
    return os.path.realpath(path).lower().endswith((".sh", ".bash"))


def runs_from_scripts(path: str, layers: Layers) -> bool:
    """Hermes refuses a script that lies elsewhere, or that is a link to one."""
    return within(os.path.realpath(path), os.path.realpath(f"{layers.root}/scripts"))


def own_script(layers: Layers) -> str:
    script = layers.entry.get("script")
    return expand(script, layers.home, f"{layers.root}/scripts") if script and isinstance(script, str) else ""
