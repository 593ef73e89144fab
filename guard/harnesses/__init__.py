"""One folder for each harness, behind one protocol."""

import importlib

from guard.config.file import Job
from guard.harnesses.protocol import Harness


def harness_for(job: Job) -> Harness:
    folder = job.table.harness.replace("-", "_")
    harness: Harness = importlib.import_module(f"guard.harnesses.{folder}.adapter").Adapter(job)
    return harness
