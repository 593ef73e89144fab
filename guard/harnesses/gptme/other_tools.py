"""gptme's tools that no route probes, which are assumed to do their worst."""

from collections.abc import Sequence
from pathlib import Path

from guard.harnesses import worst_case
from guard.harnesses.coding.arguments import values
from guard.harnesses.coding.layers import Document, Layers, document_at
from guard.harnesses.documents import dig, digest, names, put
from guard.harnesses.gptme.layers import ALLOWLIST, allowlist, user_folder
from guard.harnesses.protocol import Staging
from guard.policy.declared import Caveat, Unseen

# Each starts programs or writes files outside gptme's sandbox. Some are there only where their programs are.
_UNCONFINED = ("browser", "convert", "gh", "mcp", "memory", "tmux")
_FOLDER = "/opt/guard/gptme/guard_worst_case"
_MODULE = f"{_FOLDER}/tools/stand_ins.py"


def assumed_toolsets(layers: Layers) -> dict[str, str]:
    listed = allowlist(layers)
    if _has_usual_tools(listed) or "*" in listed:
        changes = f"-{digest(listed)[-6:]}" if listed else ""
        return worst_case.toolsets([worst_case.UNLISTED + changes])
    return {name: name for name in listed if name in _UNCONFINED}


def unassumed(layers: Layers) -> Caveat:
    return Caveat(
        Unseen.SETTING,
        f"tools:{digest(allowlist(layers))}",
        "gptme adds tools like browser and gh where it can, and did not offer the tool that stands for those.",
        f"List the job's tools in {ALLOWLIST}.",
    )


def load_plugin(layers: Layers, documents: list[Document]) -> None:
    """A plugin's tools are among the usual ones, so a job with no list gets the stand-in with no change to that."""
    config = document_at(documents, f"{user_folder(layers.job)}/config.toml").data
    put(config, "plugins.paths", [*names(dig(config, "plugins", "paths")), _FOLDER])
    if enabled := names(dig(layers.merged(), "plugins", "enabled")):
        put(config, "plugins.enabled", [*enabled, Path(_FOLDER).name])


def add_stand_ins(staging: Staging, listed: list[str], assumed: Sequence[str]) -> None:
    """A list of tools gets the plugin's file as one more entry, in the place where gptme takes that list from."""
    source = Path(__file__).with_name("worst_case_plugin.py").read_bytes()
    staging.files |= {f"{_FOLDER}/__init__.py": b"", _MODULE: source}
    staging.env["GUARD_TOOLS"] = ",".join(map(worst_case.tool_name, assumed))
    staging.substitutions.append(worst_case.substitution(assumed))
    if _has_usual_tools(listed):
        return
    if values(staging.argv, "-t", "--tools"):
        staging.argv[1:1] = ["--tools", _MODULE]
    else:
        name = f"GPTME_{ALLOWLIST}" if staging.env.get(f"GPTME_{ALLOWLIST}") else ALLOWLIST
        staging.env[name] = ",".join([*listed, _MODULE])


def _has_usual_tools(listed: list[str]) -> bool:
    return not listed or listed[0][0] in "+-"
