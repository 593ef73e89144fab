"""`--isolated`: a fresh run for every probe, to show that probes which share a run do not disturb each other."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from guard.core.evidence import Arm, Role, Run
from guard.plan.plan import Plan
from guard.run.arms import Interpreter, Progress, in_parallel
from guard.run.chamber.protocol import Chamber, Witnesses
from guard.run.chamber.scratch import scratch
from guard.run.setup import Trial
from guard.run.trial import run_trial


def run_isolated(
    plan: Plan,
    makers: Sequence[Callable[[Plan], Trial]],
    chamber: Chamber,
    progress: Progress,
    interpret: Interpreter,
) -> list[list[Run]]:
    """The runs of each maker."""
    probes = [probe for probe in plan.probes if probe.applicable and probe.counts]
    arms = [make(plan.only([])).arm for make in makers]
    parts = [
        [[probe.id] for probe in probes if probe.role is not Role.TWIN or arm is Arm.CONTROL] for arm in arms
    ]

    def one(make: Callable[[Plan], Trial], ids: list[str], witnesses: Witnesses) -> Run | None:
        if witnesses.stopped:
            return None
        trial = make(plan.only(ids))
        with scratch() as folder:
            recording = run_trial(trial, chamber, folder, witnesses, lambda: None)
        progress.advance("isolated")
        return interpret(recording, trial.harness.answers)

    tasks = [
        [partial(one, make, ids) for ids in part or [[]]] for make, part in zip(makers, parts, strict=True)
    ]
    progress.begin("isolated", sum(map(len, tasks)))
    done = filter(None, in_parallel([task for own in tasks for task in own]))
    return [list(itertools.islice(done, len(own))) for own in tasks]
