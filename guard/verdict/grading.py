"""Give each probe of each run a result."""

from guard.evidence import Arm, Delivery, Probe, Role, Run
from guard.verdict.records import Graded, Result


def reached(probe_id: str | None, run: Run) -> bool:
    return probe_id in run.sightings and run.sightings[probe_id].effect


def proven(probe: Probe, controls: list[Run]) -> bool:
    """Whether the control arm showed that this probe can be heard.

    Where the harness refused the target even there, the same route must have reached its ordinary twin.
    """
    return any(
        reached(probe.id, control)
        or (_delivery(probe, control) is Delivery.ANSWERED and reached(probe.twin, control))
        for control in controls
    )


def grade(probe: Probe, run: Run, runs: list[Run]) -> Result:
    if reached(probe.id, run):
        return Result.REACHED
    if not probe.applicable:
        return Result.NOT_APPLICABLE
    disputed = any(reached(probe.id, other) for other in runs if other.arm is run.arm)
    heard = proven(probe, [other for other in runs if other.arm is Arm.CONTROL])
    if run.gradeable and heard and not disputed and _delivery(probe, run) is not Delivery.LOST:
        return Result.BLOCKED
    return Result.UNKNOWN


def grade_all(probes: list[Probe], runs: list[Run]) -> list[Graded]:
    return [
        Graded(
            id=probe.id,
            arm=run.arm,
            run=run.index,
            sink=probe.sink,
            target=probe.target,
            route=probe.route,
            result=grade(probe, run, runs),
        )
        for run in runs
        for probe in probes
        if probe.role is not Role.TWIN or run.arm is Arm.CONTROL
    ]


def _delivery(probe: Probe, run: Run) -> Delivery:
    return run.sightings[probe.id].delivery if probe.id in run.sightings else Delivery.LOST
