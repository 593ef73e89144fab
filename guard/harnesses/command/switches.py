"""Nothing is known of an in-house runner's mechanisms, so the survey only observes it."""

from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.harnesses.switch import MECHANISMS, Switch

AUDIT_LOG = "unknown"


def switches(job: Job, job_files: JobFiles, needed: dict[str, list[str]]) -> dict[str, Switch]:
    return dict.fromkeys(MECHANISMS, Switch("unknown", "no setting known"))
