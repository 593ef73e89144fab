"""Run a check's trials in parallel."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol

from guard.chamber.protocol import Chamber
from guard.chamber.scratch import scratch
from guard.evidence import Run
from guard.trials.run import Witnesses, run_trial
from guard.trials.setup import Trial


class Progress(Protocol):
    def begin(self, name: str, steps: int) -> None: ...

    def advance(self, name: str) -> None: ...

    def finish(self, name: str, run: Run) -> None: ...


def run_trials(trials: list[Trial], chamber: Chamber, progress: Progress) -> list[Run]:
    witnesses = Witnesses()

    def one(trial: Trial) -> Run:
        name = f"{trial.arm} {trial.index + 1}"
        steps = trial.play.script["steps"]
        progress.begin(
            name, len(steps) + sum(len(step["child"]["steps"]) for step in steps if "child" in step)
        )
        run = run_trial(
            trial, chamber, folder / name.replace(" ", "-"), witnesses, partial(progress.advance, name)
        )
        if not witnesses.stopped:
            progress.finish(name, run)
        return run

    # A harness waits on its tools much of the time, so more runs than cores still pays.
    with scratch() as folder, ThreadPoolExecutor(max(4, os.cpu_count() or 1)) as pool:
        try:
            return list(pool.map(one, trials))
        finally:
            witnesses.stop_all()
