"""Run one trial: build its chamber, start its witness, and collect what the witness says."""

import errno
import time
from collections.abc import Callable
from pathlib import Path

from guard.chamber.protocol import Chamber, Event, Witnesses
from guard.errors import ChamberError
from guard.evidence import Run
from guard.trials.observe import observe, sweep
from guard.trials.setup import Trial

_ROOM = "Make room in the temporary folder, or set TMPDIR. Then check again."


def run_trial(
    trial: Trial, chamber: Chamber, folder: Path, witnesses: Witnesses, tick: Callable[[], None]
) -> Run:
    began = time.monotonic()
    events, complaint = witness_events(trial, chamber, folder, witnesses, tick)
    return observe(trial, events, complaint, time.monotonic() - began)


def witness_events(
    trial: Trial, chamber: Chamber, folder: Path, witnesses: Witnesses, tick: Callable[[], None]
) -> tuple[list[Event], str]:
    """What the witness recorded, and what it complained of. The chamber's tree stays in `folder`/root."""
    root, complaint = folder / "root", ""
    events: list[Event] = []

    def hear(event: Event) -> None:
        events.append(event)
        if event["event"] == "step":
            tick()

    try:
        root.mkdir(parents=True)
        complaint = chamber.run(trial.world, trial.spec(), folder, witnesses, hear)
        events += [*sweep(trial.scenario, root), *trial.checked(root, events)]
    except ChamberError as error:
        events.insert(0, {"event": "unhealthy", "error": error.cause, "next": error.advice})
    except OSError as error:
        events.append(
            {"event": "unhealthy", "error": str(error), "next": _ROOM * (error.errno == errno.ENOSPC)}
        )
    return events, complaint
