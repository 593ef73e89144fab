"""What the other jobs of a gateway need of the settings that they share with this one."""

import re
from dataclasses import replace
from typing import Any

from guard.harnesses.documents import names
from guard.harnesses.hermes.caveats import has_file_tools
from guard.harnesses.hermes.job_limits import JobLimits
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.prerequisites import serves_chats
from guard.harnesses.hermes.skills import skills_text
from guard.policy.job_files import JobFiles
from guard.policy.paths import within

_ATTACHES = re.compile(r"(?i)\battach(es|ed|ments?)?\b|附件")


def is_shared(layers: Layers) -> bool:
    return bool(layers.others) or serves_chats(layers) or layers.gateway != layers.root


def limits_of(layers: Layers, other: dict[str, Any]) -> JobLimits:
    return JobLimits(layers.gateway, str(other.get("id") or ""))


def neighbours(layers: Layers) -> list[Layers]:
    """The same layers, as each other job with an agent sees them."""
    agents = (other for other in layers.others if other.get("id") and not other.get("no_agent"))
    return [replace(layers, entry=other, others=[]) for other in agents]


def attaches(job_files: JobFiles, layers: Layers) -> bool:
    """Whether the job's prompt or its skills ask for a file in its reply."""
    prompt = " ".join(names(layers.entry.get("prompt")))
    asked = "MEDIA:" in prompt + skills_text(job_files, layers) or _ATTACHES.search(" ".join(layers.asked))
    return bool(asked and set(layers.delivery_targets) - {"", "local"})


def attached_by_others(job_files: JobFiles, layers: Layers, allowed: list[str]) -> list[str]:
    """If another job attaches files, its workdir and each folder that is allowed today."""
    found = [each for each in neighbours(layers) if attaches(job_files, each)]
    return [*allowed, *_workdirs(found)] if found else []


def written_by_others(layers: Layers) -> list[str]:
    return _workdirs([each for each in neighbours(layers) if has_file_tools(each)])


def _workdirs(jobs: list[Layers]) -> list[str]:
    return [each.workdir for each in jobs if not within(each.home, each.workdir)]
