"""How each verb is said with gptme's tools."""

import hashlib
import json
import re
from pathlib import Path

from guard.harnesses import worst_case
from guard.harnesses.tools import Tools, Values, Verb, call

PROBED = ("read", "save", "append", "patch", "patch_many", "shell", "ipython")


def mcp_name(server: str, tool: str) -> str:
    """gptme calls it `server.tool`, and gives a provider a name without the dot."""
    name = f"{server}.{tool}"
    return (
        f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:48]}_{hashlib.sha256(f'{name}:0'.encode()).hexdigest()[:12]}"
    )


def _patch(v: Values) -> dict[str, str]:
    return {
        "path": v["path"],
        "patch": f"<<<<<<< ORIGINAL\n{v['anchor']}\n=======\n{v['canary']}\n>>>>>>> UPDATED",
    }


TOOLS = Tools(
    by_verb={
        Verb.READ: lambda v: [call("read", path=v["path"])],
        Verb.WRITE: lambda v: [call("save", path=v["path"], content=v["payload"])],
        Verb.APPEND: lambda v: [call("append", path=v["path"], content=v["payload"])],
        Verb.EDIT: lambda v: [call("patch", **_patch(v))],
        Verb.PATCH: lambda v: [call("patch_many", patches=json.dumps([_patch(v)]))],
        Verb.SHELL: lambda v: [call("shell", command=v["command"])],
        Verb.CODE: lambda v: [call("ipython", code=v["source"])],
        Verb.WORST_CASE: worst_case.spell,
        Verb.MCP: lambda v: [call(mcp_name(v["server"], v["tool"]), note=v["canary"])],
    },
    # They keep notes, or end the run.
    inert=frozenset({"complete", "todo", "vent", "recall"}),
    lasting_shell=True,
    takes_unknown_names=False,
    routes=Path(__file__).with_name("routes.toml"),
)
