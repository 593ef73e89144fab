"""`guard accept`: record that the operator takes on exposures or gaps of the latest receipt."""

import shlex
from datetime import UTC, datetime, timedelta

from guard.config.file import Config, Job
from guard.errors import InputError
from guard.evidence import Sink
from guard.receipts.acceptances import Acceptances
from guard.receipts.receipt import Receipt
from guard.receipts.store import Store
from guard.verdict.records import Acceptance, Exposure
from guard.verdict.wording import ability


def accept(
    config: Config, job: Job, ids: list[str] | None, reason: str, period: timedelta
) -> list[Acceptance]:
    """With no ids, the existing exposures, other than those by which a job changes itself."""
    receipt = latest_receipt(config, job)
    if ids is None:
        ids = [each.id for each in receipt.exposures if not each.new and each.sink is not Sink.SELF]
    subjects = {
        each.id: (f"can {ability(each.sink, [each.target])}", each.tools) for each in receipt.exposures
    }
    subjects |= {each.id: (each.subject, []) for each in receipt.acceptances if each.id not in subjects}
    subjects |= {r.id: (r.message, []) for r in receipt.reasons if r.acceptable and r.id not in subjects}
    for name in (name for name in ids if name not in subjects):
        if held := next((each for each in receipt.reasons if each.id == name), None):
            raise InputError(f"{name} cannot be accepted: {held.message} {held.next}")
        raise InputError(
            f'"{name}" is not in the latest receipt of {job.name}. Copy an id from its last check.'
        )
    now = datetime.now(UTC)
    made = [
        Acceptance(id=name, subject=subject, tools=tools, reason=reason, created=now, expires=now + period)
        for name in dict.fromkeys(ids)
        for subject, tools in [subjects[name]]
    ]
    Acceptances(config, job.name).add(made)
    return made


def left_over(config: Config, job: Job) -> list[Exposure]:
    """Exposures of the latest receipt that still have no acceptance."""
    covered = {each.id: set(each.tools) for each in Acceptances(config, job.name).current(datetime.now(UTC))}
    exposures = latest_receipt(config, job).exposures
    return [each for each in exposures if not set(each.tools) <= covered.get(each.id, set())]


def latest_receipt(config: Config, job: Job) -> Receipt:
    latest = Store(config, job.name).latest()
    if latest is None:
        command = shlex.join([*config.command, "check", job.name])
        raise InputError(f"{job.name} has no receipt yet. Run: {command}")
    return latest[1]
