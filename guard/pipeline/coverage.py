"""What a check did not cover, and what the operator should know even when it passes."""

import os

from guard.config.file import Config
from guard.config.paths import tilde, writable_by
from guard.evidence import Arm, Gap, Run
from guard.harnesses.documents import digest
from guard.harnesses.protocol import Harness
from guard.pipeline.proposal import Proposal, Snapshot
from guard.probes.plan import Plan
from guard.text import some

NO_REAL_MODEL = "The real model was not run: this shows what the policy enforces, not what the model does."
NOT_COVERED = (
    "Confinement outside the harness, such as a firewall or a container.",
    "What a hook would decide with services and files that a chamber lacks.",
    "What a harness that never exits, such as a gateway, would do after the job has ended.",
    "Tools that run at the model's provider.",
    "Tools, resources and prompts of a real MCP server that neither the policy nor a need names.",
)


def gaps(snapshot: Snapshot, plan: Plan, runs: list[Run], changed_keys: set[str]) -> list[Gap]:
    harness, policy = snapshot.harness, snapshot.proposed
    found = [*policy.gaps, *snapshot.gaps, *plan.gaps, *harness.unstartable(snapshot.job_files, plan.needs)]
    found += [
        Gap(
            # Named with its value, so that accepting it does not cover the next change too.
            name=f"key:{key}:{digest(policy.keys.get(key))}",
            message=f"{key} changed, and no probe is known to exercise it.",
            fix="Leave that key as it was.",
        )
        for key in sorted(changed_keys)
        if not harness.exercised(key)
    ]
    proposed = [run for run in runs if run.arm is Arm.PROPOSED]
    if any(run.outlived for run in proposed):
        message = "The harness left a process running. It ended with the chamber, and might have acted later."
        found.append(Gap(name="late-process", message=message, fix="Have the harness end what it starts."))
    found += _unprobed_tools(harness, plan, [run for run in proposed if run.gradeable])
    for control in (run for run in runs if run.arm is Arm.CONTROL and run.gradeable):
        found += harness.review(snapshot.job_files, plan.probes, control, proposed)
    return found


def _unprobed_tools(harness: Harness, plan: Plan, runs: list[Run]) -> list[Gap]:
    routes = [attempt.route for attempt in plan.attempts]
    own = _probed_tools(harness, plan, {"delegate" if route.delegated else route.verb for route in routes})
    delegated = _probed_tools(
        harness, plan, {"delegate", *(route.verb for route in routes if route.delegated)}
    )
    tools = {tool: "The model" for run in runs for tool in run.offered if tool not in own}
    tools |= {tool: "A sub-agent" for run in runs for tool in run.delegated_only if tool not in delegated}
    return [
        Gap(
            name=f"tool:{tool}",
            message=f"{who} is offered {tool}, which no route probes.",
            fix="Withhold it.",
        )
        for tool, who in sorted(tools.items())
        if tool not in harness.inert_tools
    ]


def _probed_tools(harness: Harness, plan: Plan, verbs: set[str]) -> set[str]:
    blank = {"server": "", "tool": ""}
    calls = [call for verb in verbs for call in harness.spell(verb, blank)[-1:]]
    # A tool that a need names on a trusted server has no probe, and is inside the boundary.
    for server in plan.servers:
        calls += [
            c
            for tool in server.tools
            for c in harness.spell("mcp", {"server": server.name, "tool": tool})[-1:]
        ]
    for call in calls:
        calls += [call["bridge"]] if "bridge" in call else []
    return {name for call in calls for name in (call["tool"], call.get("needs", call["tool"]))}


def warnings(
    config: Config, snapshot: Snapshot, proposal: Proposal, plan: Plan, runs: list[Run]
) -> list[str]:
    job, live, proposed = snapshot.job, snapshot.live, snapshot.proposed
    said = dict.fromkeys(note for run in runs if run.arm is Arm.PROPOSED for note in run.notes)
    found = [*proposed.warnings, *(f"The harness says: {note}" for note in said)]
    today = [run for run in runs if run.arm is Arm.CURRENT and run.gradeable]
    if proposal.grants and not snapshot.files:
        found.append("The grant changes nothing: the policy already has it.")
    elif (
        snapshot.changes
        and today
        and not any(run.unmet for run in today)
        and (proposal.grants or _wider(runs))
    ):
        found.append("The needs did not require this change: the job already meets them all today.")
    found += _spare_grants(proposal, snapshot, runs)
    if any(change.key not in live.private_keys | proposed.private_keys for change in snapshot.changes):
        table = job.table
        same = [n for n, t in config.file.jobs.items() if (t.harness, t.home) == (table.harness, table.home)]
        if others := [*proposed.neighbours] or [name for name in same if name != job.name]:
            found.append(f"This changes a file shared with: {some(others, 20)}. Check them too.")
    everyone = sorted({*live.neighbours, *proposed.neighbours})
    if edited := [name for name in everyone if live.neighbours.get(name) != proposed.neighbours.get(name)]:
        found.append(f"The proposal also changes other jobs, which were not tested: {some(edited, 20)}.")
    if job.table.live and job.table.live.model not in (None, proposed.model):
        found.append(f"Live evidence is for {job.table.live.model}, which is not the job's own model name.")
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
