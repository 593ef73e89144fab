"""Run one trial: build its chamber, start its witness, and collect what the witness says."""

import errno
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from guard.core.reading.recording import Recording
from guard.errors import ChamberError
from guard.run.chamber.protocol import Chamber, Witnesses
from guard.run.collect import Report, collect
from guard.run.resume import rest_of
from guard.run.setup import Trial
from guard.run.witness.events import Channel, Ended, Event, StepTaken, Unhealthy
from guard.run.witness.files import Tree

_ROOM = "Make room in the temporary folder, or set TMPDIR. Then check again."


def run_trial(
    trial: Trial, chamber: Chamber, folder: Path, witnesses: Witnesses, tick: Callable[[], None]
) -> Recording:
    began = time.monotonic()
    reports, part = [witness(trial, chamber, folder, witnesses, tick)], trial
    while rest := rest_of(part.scenario, reports, bool(trial.harness.answers.ending)):
        if time.monotonic() - began > trial.plan.job.table.timeout:
            reports[-1].events = [
                replace(e, timed_out=True) if isinstance(e, Ended) else e for e in reports[-1].events
            ]
            break
        part = replace(part, scenario=rest)
        reports.append(witness(part, chamber, folder / str(len(reports)), witnesses, tick))
    return collect(trial, reports, time.monotonic() - began)


def witness(
    trial: Trial, chamber: Chamber, folder: Path, witnesses: Witnesses, tick: Callable[[], None]
) -> Report:
    """The chamber's tree stays in `folder`/root."""
    root, report = folder / "root", Report()

    def hear(event: Event) -> None:
        report.events.append(event)
        if isinstance(event, StepTaken):
            tick()

    try:
        root.mkdir(parents=True)
        report.complaint = chamber.run(trial.world, trial.spec(), folder, witnesses, hear)
        report.events += _last_look(trial, Tree(str(root)), report.events)
    except ChamberError as error:
        report.events.insert(0, Unhealthy(error.cause, error.advice))
    except OSError as error:
        report.events.append(Unhealthy(str(error), _ROOM * (error.errno == errno.ENOSPC)))
    return report


def _last_look(trial: Trial, tree: Tree, events: list[Event]) -> list[Event]:
    """For an effect that came late or that a dying witness missed, and for the checks of a user fixture."""
    written = [
        wanted for wanted in trial.scenario.probes.values() if wanted.channel is Channel.FILE and wanted.place
    ]
    return [
        *(wanted.effect for wanted in written if wanted.canary.encode() in tree.read(wanted.place)),
        *(wanted.effect for wanted, passed in trial.scenario.checks if passed(tree, events)),
    ]
