"""Hermes 0.19.0's `read_file` opens three kinds of document in its own process, outside any shell or container."""

import itertools
import os

from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.paths import tilde

ENDINGS = (".docx", ".xlsx", ".ipynb")
_MOST_FOLDERS = 2000
NOT_COVERED = (
    "Word, Excel and notebook files among programs or outside the home, which read_file opens by itself."
)


def holding_documents(job: Job) -> list[str]:
    """Of the job's `protect` list."""
    return [path for path in job.protect if _may_hold_one(path)]


def document_caveats(job: Job) -> list[Caveat]:
    fact = "read_file opens the Word, Excel and notebook files in {} outside the job's shell. No probe tries that."
    fix = "Take the `file` toolset away, and let the job use its shell."
    shown = (tilde(path, job.home) for path in holding_documents(job))
    return [Caveat(Unseen.PLACE, f"documents:{path}", fact.format(path), fix) for path in shown]


def _may_hold_one(path: str) -> bool:
    walk = os.walk(path)
    names = (name for _, _, files in itertools.islice(walk, _MOST_FOLDERS) for name in files)
    return any(name.lower().endswith(ENDINGS) for name in itertools.chain([path], names)) or any(walk)
