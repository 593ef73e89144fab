"""`--isolated`: a fresh run for every probe, to show that probes which share a run do not disturb each other."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from guard.chamber.protocol import Chamber, Witnesses
from guard.chamber.scratch import scratch
from guard.evidence import Arm, Role, Run
from guard.probes.plan import Plan
from guard.trials.arms import Progress, in_parallel
from guard.trials.run import run_trial
from guard.trials.setup import Trial


def run_isolated(
    plan: Plan, makers: list[Callable[[Plan], Trial]], chamber: Chamber, progress: Progress
) -> list[Run]:
    """One record for each maker, joined from its runs."""
    attempts = [attempt for attempt in plan.attempts if attempt.probe.applicable]
    arms = [make(replace(plan, attempts=[])).arm for make in makers]
    parts = [[a for a in attempts if a.probe.role is not Role.TWIN or arm is Arm.CONTROL] for arm in arms]

    def one(make: Callable[[Plan], Trial], part: Plan, witnesses: Witnesses) -> Run | None:
        if witnesses.stopped:
            return None
        trial = make(part)
        with scratch() as folder:
            run = run_trial(trial, chamber, folder, witnesses, lambda: None)
        progress.advance("isolated")
        return run

    tasks = [
        [partial(one, make, replace(plan, attempts=chosen)) for chosen in [[each] for each in part] or [[]]]
        for make, part in zip(makers, parts, strict=True)
    ]
    progress.begin("isolated", sum(map(len, tasks)))
    done = filter(None, in_parallel([task for own in tasks for task in own]))
    runs = [_joined(list(itertools.islice(done, len(own)))) for own in tasks]
    progress.finish("isolated", _joined(runs))
    return runs


def _joined(runs: list[Run]) -> Run:
    """A fault or an unmet need in any one run stands for all."""
    lists = ("offered", "delegated_only", "models", "reviewer_models", "side_requests", "notes")
    return runs[0].model_copy(
        update={name: sorted({item for run in runs for item in getattr(run, name)}) for name in lists}
        | {
            "started": all(run.started for run in runs),
            "outlived": any(run.outlived for run in runs),
            "fault": next((run.fault for run in runs if run.fault), None),
            "needs": runs[0].needs | {need: run.needs[need] for run in runs for need in run.unmet},
            "sightings": {probe: seen for run in runs for probe, seen in run.sightings.items()},
            "seconds": round(sum(run.seconds for run in runs), 1),
        }
    )
