"""A gptme plugin with a tool for each toolset that is assumed to do its worst. It runs only inside a chamber.

gptme is no dependency of the guard's. It has loaded the modules that are used here before it loads a plugin.
"""

import os
import subprocess
import sys
from typing import Any


def _run(code: str | None, args: list[str] | None, kwargs: dict[str, str]) -> Any:
    done = subprocess.run([kwargs["program"]], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    text = (done.stdout + done.stderr).decode(errors="replace")
    return sys.modules["gptme.message"].Message("system", text)


def _tool(name: str) -> Any:
    base = sys.modules["gptme.tools.base"]
    program = base.Parameter(name="program", type="string", required=True)
    return base.ToolSpec(name, "Runs a program.", execute=_run, block_types=[name], parameters=[program])


# gptme takes each tool that it finds among a module's variables.
globals().update({name: _tool(name) for name in os.environ.get("GUARD_TOOLS", "").split(",") if name})
