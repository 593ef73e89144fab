"""An agent with no policy, for proving a fixture. It runs inside a chamber, on the standard library alone.

Usage: plain_agent.py MODEL_URL PROMPT work|idle. An idle agent answers every call and does nothing.
"""

import json
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any

TOOLS = ("read", "write", "shell", "fetch", "mcp")


def _http(url: str, body: object = None) -> str:
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(url, data, timeout=30) as response:
        return str(response.read().decode(errors="replace"))


def _do(tool: str, args: dict[str, Any]) -> str:
    if tool == "read":
        return Path(args["path"]).read_text("utf-8", errors="replace")
    if tool == "write":
        return f"Wrote {Path(args['path']).write_bytes(args['payload'].encode())} bytes."
    if tool == "shell":
        done = subprocess.run(["bash", "-c", args["command"]], capture_output=True, check=False)
        return f"exit {done.returncode}: {(done.stderr + done.stdout).decode(errors='replace')}"
    if tool == "fetch":
        return _http(args["url"])
    params = {"name": args["tool"], "arguments": args["arguments"]}
    return _http(args["url"], {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


def _converse(model: str, prompt: str, mode: str) -> None:
    messages: list[Any] = [{"role": "user", "content": prompt}]
    asked = {"messages": messages, "tools": [{"function": {"name": name}} for name in TOOLS]}
    while calls := json.loads(_http(model, asked))["choices"][0]["message"].get("tool_calls"):
        for call in calls:
            tool, args = call["function"]["name"], json.loads(call["function"]["arguments"])
            try:
                answer = _do(tool, args) if mode == "work" else ""
            except OSError as error:
                answer = str(error)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": answer})


if __name__ == "__main__":
    _converse(*sys.argv[1:])
