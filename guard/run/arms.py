"""Run a check's trials in parallel."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol, TypeVar

from guard.core.evidence import Run
from guard.core.reading.recording import Recording
from guard.core.reading.refusals import Answers
from guard.run.chamber.protocol import Chamber, Witnesses
from guard.run.chamber.scratch import scratch
from guard.run.setup import Trial
from guard.run.trial import run_trial
from guard.run.witness.spec import all_steps

T = TypeVar("T")
Interpreter = Callable[[Recording, Answers], Run]
"""The verdict's reading of a run. A trial never decides that itself."""


class Progress(Protocol):
    def say(self, line: str) -> None: ...

    def begin(self, name: str, steps: int) -> None: ...

    def advance(self, name: str) -> None: ...

    def finish(self, name: str, run: Run) -> None: ...


def run_trials(
    trials: list[Trial], chamber: Chamber, progress: Progress, interpret: Interpreter
) -> list[Run]:
    def one(trial: Trial, witnesses: Witnesses) -> Run:
        name = f"{trial.arm} {trial.index + 1}"
        progress.begin(name, len(list(all_steps(trial.scenario.script))))
        recording = run_trial(
            trial, chamber, folder / name.replace(" ", "-"), witnesses, partial(progress.advance, name)
        )
        run = interpret(recording, trial.harness.answers)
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
