"""Sub-agents and skills that bring permissions of their own. One that no probe goes through is a gap."""

import re
from collections.abc import Container
from typing import Any

from guard.harnesses.coding.layers import Layers
from guard.harnesses.documents import digest
from guard.policy.declared import Caveat, Unseen
from guard.policy.paths import tilde

_HEADER = re.compile(r"\ufeff?\s*---(.*?)(?:^---|\Z)", re.DOTALL | re.MULTILINE)


def own_permissions(text: str, keys: str) -> list[str]:
    """The keys that match a pattern, in YAML or JSON. Not parsed: harnesses forgive what a parser would not."""
    return sorted(set(re.findall(rf"(?<![\w-])({keys})[\"']?\s*:", text)))


def header(data: bytes) -> str:
    found = _HEADER.match(data.decode(errors="replace"))
    return found[1] if found else ""


def add_with_permissions(layers: Layers, folder: str, keys: str) -> None:
    """Of a folder of skills or sub-agents, lock those that have such keys. The others are only text for the model."""
    layers.places.append(folder)
    for path in (path for path in layers.job_files.files(folder) if path.endswith(".md")):
        if own_permissions(header(layers.job_files.read(path) or b""), keys):
            layers.code.add_file(layers.job_files, path, layers.scrubber)


def unprobed(place: str, keys: list[str], contents: Any) -> list[Caveat]:
    gap = Caveat(
        # Named with its contents, so that accepting it does not cover the next edit too.
        Unseen.AGENT,
        subject=f"{place}:{digest(contents)}",
        fact=f"{place} gives a sub-agent or skill its own {', '.join(keys)}, and no probe goes through it.",
        fix="Take that out, or move it to the job's settings, where it is tested.",
    )
    return [gap] if keys else []


def unprobed_files(layers: Layers, keys: str, probed: Container[str] = ()) -> list[Caveat]:
    return [
        gap
        for path, data in layers.code.files.items()
        if path.endswith(".md") and path not in probed
        for gap in unprobed(tilde(path, layers.job.home), own_permissions(header(data), keys), header(data))
    ]
