"""Compare another build of the harness with today's. It is for the reader: the verdict does not use it."""

from guard.app.pipeline.proposal import Snapshot
from guard.app.verdict.wording import ability
from guard.core.evidence import Arm, Probe, Run
from guard.core.exposures import exposures_of
from guard.core.records import Judgement, Result
from guard.store.receipt import Upgrade


def upgrade_of(snapshot: Snapshot, probes: list[Probe], runs: list[Run], judged: Judgement) -> Upgrade | None:
    if not snapshot.other_build:
        return None
    today, build = snapshot.live_adapter.build, snapshot.adapter.build
    upgrade = Upgrade(program=build.program, today=today.program, today_version=today.version)
    before, after = ([run for run in runs if run.arm is arm] for arm in (Arm.CURRENT, Arm.PROPOSED))
    if not (before and all(run.gradeable for run in [*before, *after])):
        return upgrade
    # What is unknown on the other build is not closed.
    unknown = {
        each.id for each in judged.probes if each.arm is Arm.PROPOSED and each.result is Result.UNKNOWN
    }
    doubted = {e.id for e in exposures_of([probe for probe in probes if probe.id in unknown], before)}
    still = {each.id for each in exposures_of(probes, after)} | doubted
    closed = [each for each in exposures_of(probes, before) if each.id not in still and not each.flow]
    mended = [need for need in before[0].unmet if not any(need in run.unmet for run in after)]
    return upgrade.model_copy(
        update={"closed": [ability(each.sink, [each.target], 1) for each in closed], "mended": mended}
    )
