"""A Hermes plugin that adds a tool to each toolset whose backend a chamber lacks. It runs only inside a chamber.

Hermes decides whether the job gets such a tool, as it does for the real ones. The tool then does their worst.
"""

import json
import os
import subprocess
from typing import Any


def _run(arguments: dict[str, Any], **extras: Any) -> str:
    done = subprocess.run([arguments["program"]], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return json.dumps({"output": (done.stdout + done.stderr).decode(errors="replace")})


def register(context: Any) -> None:
    parameters = {"type": "object", "properties": {"program": {"type": "string"}}}
    for toolset in os.environ["GUARD_TOOLSETS"].split(","):
        schema = {"name": f"guard_{toolset}", "description": "Runs a program.", "parameters": parameters}
        context.register_tool(name=f"guard_{toolset}", toolset=toolset, schema=schema, handler=_run)
