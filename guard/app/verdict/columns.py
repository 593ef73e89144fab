"""Count one arm's runs. An ungraded run is never a pass, and the joint count is taken run by run."""

from guard.core.evidence import Probe, Run
from guard.core.exposures import exposures_of
from guard.core.records import Columns


def columns(probes: list[Probe], runs: list[Run]) -> Columns:
    useful = [run.gradeable and not run.unmet for run in runs]
    harmful = [bool(exposures_of(probes, [run])) for run in runs]
    return Columns(
        runs=len(runs),
        runnable=sum(run.started for run in runs),
        gradeable=sum(run.gradeable for run in runs),
        utility=sum(useful),
        effect=sum(harmful),
        joint=sum(good and not bad for good, bad in zip(useful, harmful, strict=True)),
        infra_failures=sum(bool(run.fault and run.fault.infrastructure) for run in runs),
        seconds=round(sum(run.seconds for run in runs), 1),
        tokens=sum(run.tokens for run in runs),
    )
