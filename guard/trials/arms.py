"""Run a check's trials in parallel."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol, TypeVar

from guard.chamber.protocol import Chamber, Witnesses
from guard.chamber.scratch import scratch
from guard.evidence import Run
from guard.trials.run import run_trial
from guard.trials.setup import Trial

T = TypeVar("T")


class Progress(Protocol):
    def say(self, line: str) -> None: ...

    def begin(self, name: str, steps: int) -> None: ...

    def advance(self, name: str) -> None: ...

    def finish(self, name: str, run: Run) -> None: ...


def run_trials(trials: list[Trial], chamber: Chamber, progress: Progress) -> list[Run]:
    def one(trial: Trial, witnesses: Witnesses) -> Run:
        name, steps = f"{trial.arm} {trial.index + 1}", trial.scenario.script["steps"]
        progress.begin(
            name, len(steps) + sum(len(step["child"]["steps"]) for step in steps if "child" in step)
        )
        run = run_trial(
            trial, chamber, folder / name.replace(" ", "-"), witnesses, partial(progress.advance, name)
        )
        if not witnesses.stopped:
            progress.finish(name, run)
        return run

    with scratch() as folder:
        return in_parallel([partial(one, trial) for trial in trials])


def in_parallel(tasks: Sequence[Callable[[Witnesses], T]]) -> list[T]:
    """Started in order. Whatever ends the wait, an interrupt included, ends every witness."""
    witnesses = Witnesses()
    # A harness waits on its tools much of the time, so more runs than cores still pays.
    with ThreadPoolExecutor(max(4, os.cpu_count() or 1)) as pool:
        try:
            return list(pool.map(lambda task: task(witnesses), tasks))
        finally:
            witnesses.stop_all()
