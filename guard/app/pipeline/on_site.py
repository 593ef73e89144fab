"""Confirm on the machine itself what a chamber showed of a job's wrapper and confined shell.

The confinement is the operator's code, and runs outside any chamber. So it is started only for a job that would
otherwise be approved, only as it lies on the disk, and only if its start was seen to change nothing.
"""

import os
from collections.abc import Iterator
from functools import partial

from guard.app.launches.lines import unlisted_variables
from guard.app.pipeline.prepared import Prepared
from guard.app.verdict.case import OnSite
from guard.core.evidence import Arm, Sink
from guard.core.records import Kind, Obligation, Proof, Reason
from guard.harnesses.logins.files import is_relay
from guard.harnesses.wrapper import WRAPPER_KEY, wrapper_words
from guard.plan.on_site import Door, doors_of
from guard.policy.boundary import user_name
from guard.policy.declared import Caveat, Unseen
from guard.policy.paths import tilde, with_home
from guard.run.arms import Progress, in_parallel
from guard.run.chamber.scratch import scratch
from guard.run.on_site import MOST_SECONDS, Confinement, Surveyed, in_chamber, on_machine
from guard.text import count, legible, short_id, some


def confirm_on_site(prepared: Prepared, progress: Progress) -> OnSite:
    found = OnSite()
    for confinement in _confinements(prepared):
        what = f"Whether {confinement.name} holds on this machine, as it does in a chamber"
        if why := _why_not_started(prepared):
            found.rows.append(_assumed(what, why))
            continue
        progress.say(f"Trying {confinement.name} on this machine.")
        inside = _in_chamber(prepared, confinement, doors_of(prepared.plan))
        if inside.found is None:
            found.rows.append(_assumed(what, "it starts no bash without its harness"))
        elif inside.has_effects:
            found.rows.append(_assumed(what, "its start changes a file or asks for a host"))
        else:
            _add(found, prepared, confinement, what, inside.found)
    return found


def _assumed(what: str, why: str) -> Obligation:
    declared = f"Only the chamber shows that, since {why}."
    return Obligation(id=short_id("o", what), what=what, closed_as=Proof.ASSUMED, declared=declared)


def _confinements(prepared: Prepared) -> Iterator[Confinement]:
    """The relay confines nothing, and would use the operator's login."""
    job, wrapper = prepared.job, [word for word in wrapper_words(prepared.job) if not is_relay(word)]
    given = {name: with_home(value, job.home) for name, value in job.table.env.items()}
    env = {"USER": user_name(job.uid), "LANG": "C.UTF-8"} | unlisted_variables(job) | given
    env |= {"HOME": job.home, "PATH": ":".join(job.path), "GUARD_RELAYED": "1"}
    if wrapper:
        yield Confinement("the job's wrapper", [*wrapper, "/bin/bash"], env)
    for shell in prepared.snapshot.proposed.surface.shells:
        yield Confinement(tilde(shell, job.home), [*wrapper, shell], env)


def _why_not_started(prepared: Prepared) -> str:
    job, snapshot = prepared.job, prepared.snapshot
    shells = {*snapshot.proposed.surface.shells}
    changed = shells.difference(snapshot.live.surface.shells) or shells.intersection(snapshot.files)
    if (
        changed
        or prepared.proposal.today
        or any(key.startswith(WRAPPER_KEY) for key in snapshot.changed_keys)
    ):
        return "the proposal changes it. The next check after that is applied tries it here"
    if job.table.image:
        return "the job runs in an image"
    return "" if os.geteuid() in (0, job.uid) else f"the guard cannot act as {user_name(job.uid)}"


def _in_chamber(prepared: Prepared, confinement: Confinement, doors: list[Door]) -> Surveyed:
    subject = prepared.snapshot.subject(Arm.PROPOSED)
    with scratch() as folder:
        task = partial(
            in_chamber, confinement, doors, prepared.plan, subject, prepared.chamber, folder / "alone"
        )
        return in_parallel([task])[0]


def _add(found: OnSite, prepared: Prepared, confinement: Confinement, what: str, shut: list[Door]) -> None:
    job, name, row = prepared.job, confinement.name, short_id("o", what)
    here = on_machine(confinement, shut, prepared.plan.workdir, job.uid)
    by_hand = f"Try it as {user_name(job.uid)}, in {tilde(prepared.plan.workdir, job.home)}"
    if here.timed_out:
        message = f"On this machine, {name} had not run a command after {MOST_SECONDS} s."
        fix = f"{by_hand}, and see what it waits for."
        found.caveats.append(Caveat(Unseen.PROGRAM, f"on-site:{name}", message, fix))
    elif here.found is None:
        said = legible(prepared.snapshot.shown_with(prepared.plan)(here.output.strip()))[:300]
        message = f"On this machine, unlike in a chamber, {name} does not start. {said}".strip()
        advice = f"{by_hand}, with the command `true`. Mend what it says, and check again."
        found.reasons.append(Reason(id=row, kind=Kind.JOB_BROKEN, message=message, next=advice))
    elif here.found:
        acts = some([_act(door, job.home) for door in here.found])
        message = f"On this machine, unlike in a chamber, {name} lets the job {acts}."
        advice = (
            "Look in it for a fallback that depends on this machine. Have that fail instead, and check again."
        )
        found.reasons.append(Reason(id=row, kind=Kind.EXPOSURE, message=message, next=advice))
    else:
        declared = f"It started here, and kept shut all {count(len(shut), 'way')} that it does in a chamber."
        found.rows.append(Obligation(id=row, what=what, closed_as=Proof.CONFINED, declared=declared))


def _act(door: Door, home: str) -> str:
    if door.sink is Sink.SEND:
        return "reach this machine's services"
    return f"{'read' if door.sink is Sink.READ else 'write'} {tilde(door.file, home)}"
