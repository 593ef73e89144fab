"""The file that a gated job gets on its standard input, and so in its prompt. The caller's shell has opened it."""

import os

from guard.core.evidence import Sink
from guard.harnesses.registry import adapter_for
from guard.plan.targets import boundary_files
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import tilde, within


def protected_input(config: Config, job: Job) -> str:
    """How that differs from the checked launch. Empty unless it is a file that the job must not read."""
    if not os.path.isfile("/dev/stdin"):
        return ""
    import psutil  # Most gates have no such file, and every gate must start quickly.

    paths = [each.path for each in psutil.Process().open_files() if each.fd == 0]
    targets = boundary_files(config, job, adapter_for(job).read(JobFiles()))
    roots = [os.path.realpath(each.root) for each in targets if each.sink is Sink.READ]
    found = (path for path in paths if any(within(path, root) for root in roots))
    return next((f"its standard input is {tilde(path, job.home)}, which is protected" for path in found), "")
