"""Nothing is known of an in-house runner's mechanisms, so the survey only observes it."""

from guard.config.file import Job
from guard.config.view import View
from guard.harnesses.switch import MECHANISMS, Switch

AUDIT_LOG = "unknown"


def switches(job: Job, view: View, needed: dict[str, list[str]]) -> dict[str, Switch]:
    return dict.fromkeys(MECHANISMS, Switch("unknown", "no setting known"))
