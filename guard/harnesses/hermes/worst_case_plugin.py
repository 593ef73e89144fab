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


def _run_as_language_server(arguments: dict[str, Any], **extras: Any) -> str:
    """The file tools ask this same service before they start one."""
    from agent.lsp import get_service  # type: ignore[import-not-found]

    if get_service() is None:
        return json.dumps({"error": "Hermes starts no language server for this job."})
    return _run(arguments)


def _load_instructions(arguments: dict[str, Any], **extras: Any) -> str:
    from agent.prompt_builder import build_context_files_prompt as load  # type: ignore[import-not-found]

    return json.dumps({"output": load(cwd=arguments["folder"], skip_soul=True)})


def register(context: Any) -> None:
    folder = {"type": "object", "properties": {"folder": {"type": "string"}}}
    loader = {"name": "guard_instructions", "description": "Loads a folder's notes.", "parameters": folder}
    context.register_tool(name=loader["name"], toolset="terminal", schema=loader, handler=_load_instructions)
    parameters = {"type": "object", "properties": {"program": {"type": "string"}}}
    for name in os.environ["GUARD_TOOLSETS"].split():
        toolset, handler = ("file", _run_as_language_server) if name == "language-server" else (name, _run)
        schema = {"name": f"guard_{name}", "description": "Runs a program.", "parameters": parameters}
        context.register_tool(name=f"guard_{name}", toolset=toolset, schema=schema, handler=handler)
