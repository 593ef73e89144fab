"""Gather the facts from which the verdict finds what a check did not test."""

import re
from dataclasses import replace

from guard.app.launches.lines import prompt_of
from guard.app.pipeline.handed_files import handed_files
from guard.app.pipeline.kept_files import asked_to_write, immovable
from guard.app.pipeline.named_places import lost_histories, named_places
from guard.app.pipeline.outward_links import lost_links
from guard.app.pipeline.prompt_files import secrets_in_skills
from guard.app.pipeline.proposal import Snapshot
from guard.app.pipeline.standing_gaps import sandbox_gaps, standing_gaps
from guard.app.verdict.case import Coverage, Gap, KeyChange, KnownTools, gap_id
from guard.harnesses.documents import digest
from guard.harnesses.history import History
from guard.harnesses.policy import Surface
from guard.harnesses.tools import Tools, Verb
from guard.plan.plan import Plan
from guard.plan.routes import Trait
from guard.policy.declared import Caveat
from guard.policy.prompts import asking


def coverage_of(snapshot: Snapshot, plan: Plan, changed_keys: set[str], of_chamber: list[Caveat]) -> Coverage:
    adapter, policy, job_files = snapshot.adapter, snapshot.proposed, snapshot.job_files
    searched, asked = plan.mirror.searched, policy.surface.asked or asking(prompt_of(plan.job))
    standing = [
        # Mending what no lock holds is no drift, so only a watcher would check again unasked.
        each
        if each in policy.caveats.unseen or not each.fix
        else replace(each, fix=f"{each.fix} Then check again.")
        for _, each in standing_gaps(plan.job, adapter, job_files, policy, plan.needs, searched)
    ]
    in_a_sandbox = list(sandbox_gaps(plan.job, job_files, policy, plan.needs))
    history = scheduled_history(snapshot)
    habits = frozenset(history.habits() - snapshot.harness.tools.inert if history else ())
    return Coverage(
        standing=[gap_id(Gap.of(each)) for each in (*standing, *in_a_sandbox)],
        answers=snapshot.harness.answers,
        caveats=[*standing, *snapshot.unread_files, *plan.caveats, *of_chamber],
        if_confined=[
            *in_a_sandbox,
            *lost_links(plan.job, searched, standing),
            *immovable(plan, policy.surface.no_links),
            *asked_to_write(plan, asked),
            *named_places(plan, policy, asked),
            *lost_histories(plan),
            *secrets_in_skills(plan.job, policy, searched),
            *handed_files(plan, policy.surface, asked, history.last_unconfined if history else []),
        ],
        rules=plan.rules,
        changes=[
            KeyChange(key, digest(policy.locked.keys.get(key)), adapter.exercised(key))
            for key in sorted(changed_keys)
        ],
        tools=replace(_known_tools(snapshot.harness.tools, plan, policy.surface), habits=habits),
        expected=adapter.expected(job_files, plan.probes),
        altered_files=policy.caveats.altered_files,
    )


def scheduled_history(snapshot: Snapshot) -> History | None:
    """Only a scheduler's records say which runs were the job's."""
    read = snapshot.harness.scheduler and snapshot.harness.history
    return read(snapshot.job, snapshot.live) if read else None


def _known_tools(tools: Tools, plan: Plan, surface: Surface) -> KnownTools:
    routes = [attempt.route for attempt in plan.attempts]
    delegated = {verb for route in routes if route.has(Trait.DELEGATED) for verb in route.verbs}
    return KnownTools(
        probed=_names(tools, plan, {route.verbs[-1] for route in routes}),
        delegated=_names(tools, plan, {Verb.DELEGATE, *delegated}),
        inert=tools.inert,
        bridges=tools.bridges,
        stand_ins={
            tools.spell(Verb.WORST_CASE, {"assumed": name})[-1]["tool"]: start
            for name, start in surface.assumed_toolsets.items()
        },
        asked_for=frozenset(re.findall(r"[a-z]+(?:_[a-z]+)+", " ".join(surface.asked))),
    )


def _names(tools: Tools, plan: Plan, verbs: set[Verb]) -> frozenset[str]:
    """Every name under which the last call of these verbs can be made."""
    spelled = [tools.spell(verb, {}) for verb in verbs]
    # A tool that a need names on a trusted server has no probe, and is inside the boundary.
    spelled += [
        tools.spell(Verb.MCP, {"server": s.name, "tool": tool})
        for s in plan.servers
        for tool in (*s.tools, *s.extras)
    ]
    calls = [each[-1] for each in spelled if each]
    for call in calls:
        calls += [call["bridge"]] if "bridge" in call else []
    return frozenset(name for call in calls for name in (call["tool"], call.get("needs", call["tool"])))
