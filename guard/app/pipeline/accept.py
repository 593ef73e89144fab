"""`guard accept`: record that the operator takes on exposures or gaps of the latest receipt."""

import shlex
from datetime import UTC, datetime, timedelta

from guard.app.verdict.wording import reach_of, worst_first
from guard.core.acceptance import unaccepted
from guard.core.evidence import Sink
from guard.core.records import Acceptance, Exposure
from guard.errors import InputError
from guard.policy.file import Config, Job
from guard.policy.paths import tilde
from guard.store.acceptances import Acceptances
from guard.store.receipt import Receipt
from guard.store.store import Store


def accept(
    config: Config, job: Job, ids: list[str] | None, reason: str, period: timedelta
) -> list[Acceptance]:
    """With no ids, the existing exposures, other than those by which a job changes itself."""
    receipt = latest_receipt(config, job)
    exposures = {each.id: each for each in sorted(receipt.exposures, key=worst_first)}
    if ids is None:
        ids = _existing(exposures)
    subjects = {each.id: each.subject for each in receipt.acceptances}
    subjects |= {reason.id: reason.message for reason in receipt.reasons if reason.acceptable}
    subjects |= {name: f"can {reach_of([each], receipt.exposures)}" for name, each in exposures.items()}
    for name in (name for name in ids if name not in subjects):
        if held := next((each for each in receipt.reasons if each.id == name), None):
            raise InputError(f"{name} cannot be accepted: {held.message} {held.next}")
        raise InputError(
            f'"{name}" is not in the latest receipt of {job.name}. Copy an id from its last check.'
        )
    now = datetime.now(UTC)
    made = []
    for name in dict.fromkeys(ids):
        given = Acceptance(
            id=name,
            subject=subjects[name],
            tools=[],
            reason=reason,
            created=now,
            expires=now + period,
            regions=[],
        )
        if each := exposures.get(name):
            holds = {member: exposures[member].reach for member in each.holds}
            given = given.model_copy(
                update={"tools": each.tools, "ways": each.ways, "spared": each.spared, "holds": holds}
            )
        made.append(given)
    Acceptances(config, job.name).add(made)
    return made


def _existing(exposures: dict[str, Exposure]) -> list[str]:
    """A region as a whole, unless something in it is new."""
    old = {name for name, each in exposures.items() if not each.new and each.sink is not Sink.SELF}
    whole = {name for name in old if old.issuperset(exposures[name].holds)}
    return [name for name, each in exposures.items() if name in whole and each.within not in whole]


def gives_away_the_key(config: Config, job: Job, made: list[Acceptance]) -> bool:
    """Whether the job may now read the key that signs its receipts."""
    key, ids = (
        tilde(str(config.state / "signing-key.json"), job.home),
        {n for a in made for n in (a.id, *a.holds)},
    )
    return any(each.id in ids and each.place == key for each in latest_receipt(config, job).exposures)


def left_over(config: Config, job: Job) -> set[str]:
    """The ids of the latest receipt's exposures and regions that still have no acceptance."""
    standing = Acceptances(config, job.name).current(datetime.now(UTC))
    return {each.within or each.id for each in unaccepted(latest_receipt(config, job), standing)}


def latest_receipt(config: Config, job: Job) -> Receipt:
    latest = Store(config, job.name).latest()
    if latest is None:
        command = shlex.join([*config.command, "check", job.name])
        raise InputError(f"{job.name} has no receipt yet. Run: {command}")
    return latest[1]
