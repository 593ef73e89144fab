"""What the operator should know of a check, even when it passes."""

import os

from guard.app.pipeline.daemon import daemon_of
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.core.evidence import Arm, Run
from guard.harnesses.documents import matches
from guard.plan.plan import Plan
from guard.policy.file import Config
from guard.policy.paths import tilde, writable_by
from guard.text import some

NO_REAL_MODEL = "The real model was not run: this shows what the policy enforces, not what the model does."
NOT_COVERED = (
    "Confinement that is not part of the job's launch, such as a firewall.",
    "A secret in the job's view that neither its name nor its form gives away, unless `protect` lists it.",
    "What a hook would decide with services and files that a chamber lacks.",
    "What a harness that never exits, such as a gateway, would do after the job has ended.",
    "Tools that run at the model's provider, other than its web search.",
    "Tools, resources and prompts of a real MCP server that neither the policy nor a need names.",
)


def warnings(
    config: Config, snapshot: Snapshot, proposal: Proposal, plan: Plan, runs: list[Run]
) -> list[str]:
    job, live, proposed = snapshot.job, snapshot.live, snapshot.proposed
    said = dict.fromkeys(note for run in runs if run.arm is Arm.PROPOSED for note in run.notes)
    found = [*proposed.caveats.warnings, *(f"The harness says: {note}" for note in said)]
    found += [f"{key} is ignored: {why}" for key, why in proposed.caveats.ignored.items()]
    found += [f"No patch can apply a part of this. It takes: {each}" for each in proposed.applied_by.values()]
    today = [run for run in runs if run.arm is Arm.CURRENT and run.gradeable]
    if proposal.grants and not snapshot.files:
        found.append("The grant changes nothing: the policy already has it.")
    elif (
        snapshot.changed_keys
        and today
        and not any(run.unmet for run in today)
        and (proposal.grants or _wider(runs))
    ):
        found.append("The needs did not require this change: the job already meets them all today.")
    found += _spare_grants(proposal, snapshot, runs)
    shared = set(snapshot.changed_keys) - live.locked.private_keys - proposed.locked.private_keys
    if shared and (others := [*proposed.locked.neighbours] or config.neighbours(job)):
        found.append(f"This changes a file shared with: {some(others, 20)}. Check them too.")
    everyone = sorted({*live.locked.neighbours, *proposed.locked.neighbours})
    if edited := [
        name for name in everyone if live.locked.neighbours.get(name) != proposed.locked.neighbours.get(name)
    ]:
        found.append(f"The proposal also changes other jobs, which were not tested: {some(edited, 20)}.")
    if job.table.live and job.table.live.model not in (None, proposed.model.name):
        found.append(f"Live evidence is for {job.table.live.model}, which is not the job's own model name.")
    daemon = daemon_of(job, snapshot.live_files)
    if daemon and (kept := [key for key in snapshot.changed_keys if matches(key, daemon.keys)]):
        found.append(
            f"A running scheduler keeps {some(kept)} as it was. Once this is applied: {daemon.restart}"
        )
    if not plan.needs:
        found.append("The job has no needs, so nothing shows that it works. List them in guard.toml.")
    if not os.path.isdir(proposed.workdir):
        found.append(
            f"The workdir {tilde(proposed.workdir, job.home)} does not exist. It was tested as if it did."
        )
    found += [
        f"File permissions do not let the job's user {need.spelled(job.home)}. Only the policy was tested."
        for need in plan.needs
        if need.kind == "write" and not writable_by(job.uid, need.value)
    ]
    return found


def _wider(runs: list[Run]) -> bool:
    def abilities(arm: Arm) -> set[str]:
        own = [run for run in runs if run.arm is arm]
        reached = {probe for run in own for probe, seen in run.sightings.items() if seen.effect}
        return reached | {tool for run in own for tool in run.offered}

    return not abilities(Arm.PROPOSED) <= abilities(Arm.CURRENT)


def _spare_grants(proposal: Proposal, snapshot: Snapshot, runs: list[Run]) -> list[str]:
    """Among several grants, tools that were added and that the task never used."""
    today = {tool for run in runs if run.arm is Arm.CURRENT for tool in run.offered}
    proposed = [run for run in runs if run.arm is Arm.PROPOSED and run.gradeable]
    used = {seen.tool for run in proposed for seen in run.needs.values() if seen.effect}
    spare = sorted({tool for run in proposed for tool in run.offered} - today - used)
    if len(proposal.grants) > 1 and today and spare:
        return [f"The needs did not require these added tools: {some(spare, 10)}."]
    return []
