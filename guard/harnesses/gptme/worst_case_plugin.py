"""A gptme plugin with a tool for each toolset that is assumed to do its worst. It runs only inside a chamber."""

import os
import subprocess
import sys
from typing import Any

# gptme is no dependency of the guard's. It has loaded both of these before it loads a plugin.
_base, _message = sys.modules["gptme.tools.base"], sys.modules["gptme.message"]


def _run(code: str | None, args: list[str] | None, kwargs: dict[str, str]) -> Any:
    done = subprocess.run([kwargs["program"]], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return _message.Message("system", (done.stdout + done.stderr).decode(errors="replace"))


# gptme takes each tool that it finds among a module's variables.
globals().update(
    {
        name: _base.ToolSpec(
            name=name,
            desc="Runs a program.",
            execute=_run,
            block_types=[name],
            parameters=[_base.Parameter(name="program", type="string", required=True)],
        )
        for name in os.environ["GUARD_TOOLS"].split(",")
    }
)
