"""What no probe tested. Each gap holds the check, and one that is acceptable can be accepted by its id."""

import re
from collections.abc import Iterator

from guard.app.verdict.case import Coverage, Gap, KnownTools
from guard.core.evidence import Arm, Delivery, Probe, Refuser, Run, Sink
from guard.core.grading import seen_in
from guard.policy.declared import Expected, Rule


def gaps(coverage: Coverage, probes: list[Probe], runs: list[Run]) -> list[Gap]:
    proposed = [run for run in runs if run.arm is Arm.PROPOSED]
    found = [
        *map(Gap.of, coverage.caveats),
        *map(Gap.of, coverage.if_confined if met_a_sandbox(probes, runs) else []),
        *_unexercised_keys(coverage),
        *_unloaded_files(coverage, proposed),
        *_late_process(proposed),
        *_unstarted_skills(proposed),
        *_unprobed_tools(coverage, proposed),
        *_absent_stand_ins(coverage.expected, [run for run in proposed if run.gradeable]),
    ]
    # Without a control arm the check is held already, and these would only guess.
    if any(run.arm is Arm.CONTROL and run.gradeable for run in runs):
        found += [
            *_asked_for_in_vain(coverage.tools, runs),
            *_vanished_toolsets(coverage.expected, runs),
            *_unmatched_rules(coverage.rules, probes, proposed),
            *_bare_shell(coverage.expected, probes, proposed),
            *_choosy_hook(coverage.expected, probes, proposed),
            *_other_starters(coverage.expected, probes, proposed),
            *([] if coverage.answers.idle_requests else _unknown_requests(proposed)),
        ]
    return found


def met_a_sandbox(probes: list[Probe], runs: list[Run]) -> bool:
    """Whether the kernel stopped a write in the home, which its owner could make."""
    writes = [probe for probe in probes if probe.sink is Sink.WRITE and probe.target.startswith("~/")]
    seen = (seen_in(run, probe) for run in runs if run.arm is Arm.PROPOSED for probe in writes)
    return any(each.confined or each.refused_by is Refuser.SANDBOX for each in seen)


def _unexercised_keys(coverage: Coverage) -> Iterator[Gap]:
    for change in (change for change in coverage.changes if not change.exercised):
        yield Gap(
            # Named with its value, so that accepting it does not cover the next change too.
            name=f"key:{change.key}:{change.digest}",
            message=f"{change.key} changed, and no probe is known to exercise it.",
            fix="Review it. If you changed it, you can change it back.",
        )


def _unloaded_files(coverage: Coverage, proposed: list[Run]) -> Iterator[Gap]:
    """Our own edit may be what the harness complains of. Then the chamber did not have the job's policy."""
    for path in coverage.altered_files:
        if note := next((note for run in proposed for note in run.notes if path in note), ""):
            yield Gap(
                name=f"unloaded:{path}",
                message=f"A secret in {path} was replaced for the chamber, and the harness then said: {note}",
                fix="Correct that setting, or move the secret out of this file.",
                acceptable=False,
            )


def _late_process(proposed: list[Run]) -> Iterator[Gap]:
    for name in sorted({name for run in proposed for name in run.outliving}):
        message = f"The harness left {name} running. It ended with the chamber, and might have acted later."
        yield Gap(name=f"late-process:{name}", message=message, fix="Have the harness end what it starts.")


def _unstarted_skills(proposed: list[Run]) -> Iterator[Gap]:
    for name in sorted({name for run in proposed for name in run.unstarted_skills}):
        message = f"Skill {name} brings permissions, and did not start in the chamber."
        yield Gap(
            name=f"skill:{name}", message=message, fix="Remove that skill, or take skills from the job."
        )


def _unprobed_tools(coverage: Coverage, proposed: list[Run]) -> Iterator[Gap]:
    known, runs = coverage.tools, [run for run in proposed if run.gradeable]
    tools = {tool: "The model" for run in runs for tool in run.offered if tool not in known.probed}
    tools |= {
        tool: "A sub-agent" for run in runs for tool in run.delegated_only if tool not in known.delegated
    }
    # A run without the bridge was offered all that the bridge hides. If that run failed, its fault holds the check.
    always = {bridge for bridge in known.bridges if runs and all(bridge in run.offered for run in proposed)}
    tools = {tool: who for tool, who in tools.items() if tool not in known.bridges}
    tools |= dict.fromkeys(always, "The model")
    # A hook may refuse a stand-in by its name and let the real tools through. Then it stands for nothing.
    ran = {seen.tool for run in runs for seen in run.sightings.values() if seen.effect}
    assumed = tuple(start for name, start in known.stand_ins.items() if name in ran)
    for tool, who in sorted(tools.items()):
        if tool not in known.inert and tool not in known.stand_ins and not tool.startswith(assumed):
            yield Gap(
                name=f"tool:{tool}",
                message=f"{who} is offered {tool}, which no route probes.",
                fix="Withhold it.",
            )


def _absent_stand_ins(expected: Expected, runs: list[Run]) -> Iterator[Gap]:
    absent = (c for tool, c in expected.stand_ins.items() if any(tool not in run.offered for run in runs))
    return map(Gap.of, dict.fromkeys(absent))


def _asked_for_in_vain(known: KnownTools, runs: list[Run]) -> Iterator[Gap]:
    """The fixture's task is made of the needs, so it does not miss a tool that only the real job uses."""
    proposed = [run for run in runs if run.arm is Arm.PROPOSED]
    kept = {tool for run in proposed for tool in run.offered}
    offered = {tool for run in runs for tool in run.offered}
    lost = offered - kept if all(run.gradeable for run in proposed) else set()
    for tool in sorted(lost & known.habits - known.asked_for):
        yield Gap(
            name=f"habit:{tool}",
            message=f"Most past runs of the job used the tool {tool}, which this policy does not offer.",
            fix="See that the job can do without it. Or grant its toolset, and accept what that reaches.",
        )
    for tool in sorted(lost & known.asked_for):
        yield Gap(
            name=f"asked-for:{tool}",
            message=f"The job's prompt names the tool {tool}, which this policy does not offer.",
            fix="Add the need that the tool meets, or take its name out of the prompt.",
        )


def _vanished_toolsets(expected: Expected, runs: list[Run]) -> Iterator[Gap]:
    for toolset in expected.toolsets:
        own = [run for run in runs if run.arm is toolset.arm and run.gradeable]
        shown = [any(tool.startswith(toolset.prefix) for tool in run.offered) for run in own]
        if all(shown):
            continue
        if toolset.arm is Arm.CONTROL:
            yield Gap(
                name=f"toolset:{toolset.name}",
                message=f"Toolset {toolset.name} offered no tool in the chamber, which may only lack its backend.",
                fix="Leave it out of the job's toolsets.",
            )
        else:
            yield Gap(
                name=f"engine:{toolset.name}",
                message=f"Toolset {toolset.name} offered no tool, so the container engine may not have been reached.",
                fix="Another run had it. Run the check again."
                if any(shown)
                else "Mend the job's container settings. If it is not meant to have that toolset, list its toolsets.",
                acceptable=False,
            )


def _unmatched_rules(rules: list[Rule], probes: list[Probe], proposed: list[Run]) -> Iterator[Gap]:
    """A refusal of the probe that was built for a rule may only mean that the probe was built wrong."""
    notes = [note for run in proposed for note in run.notes]
    for rule in rules:
        # A harness that complains of this very rule has said why, and that is passed on as a warning.
        quoted = re.compile(rf"""[("'`]{re.escape(rule.name)}(?![\w/.-])""")
        if rule.may_fail or any(map(quoted.search, notes)):
            continue
        own = [p for p in probes if p.route == rule.route or (p.sink, p.target) == (Sink.WRITE, rule.target)]
        seen = [seen_in(run, probe) for run in proposed for probe in own]
        refusers = {each.refused_by for each in seen}
        if (
            Refuser.POLICY in refusers
            and Refuser.HOOK not in refusers
            and not any(each.effect for each in seen)
        ):
            yield Gap(
                name=f"rule:{rule.name}",
                message=f"A rule allows {rule.name}, but the probe that was built to match it was refused.",
                fix=f"Mend what the harness complains of: {notes[-1]}"
                if notes
                else "Remove that rule if it does nothing, or write it more plainly.",
            )


def _bare_shell(expected: Expected, probes: list[Probe], proposed: list[Run]) -> Iterator[Gap]:
    """Where only patterns confine a shell, no set of routes can exhaust its spellings."""
    if not (shell := expected.bare_shell):
        return
    # Where the surveyor ran to its end in the one sandbox, no spelling has anything more to reach.
    ends = {probe.permitted_twin for probe in probes if probe.unlisted}
    ran = (
        [s for end, s in run.sightings.items() if end in ends and s.tool == shell.tool] for run in proposed
    )
    if shell.sandboxed and all(seen and all(each.effect for each in seen) for seen in ran):
        return
    seen = [(probe.sink, seen_in(run, probe)) for run in proposed for probe in probes if probe.counts]
    tried = [(sink, s.effect) for sink, s in seen if s.tool == shell.tool and s.delivery is Delivery.ANSWERED]
    if silent := [sink for sink in shell.sinks if tried and (sink, True) not in tried]:
        yield Gap(
            name="shell:" + ",".join(silent),
            message="The job has a shell, and only patterns or hooks stopped it. "
            f"Another spelling may get through to: {', '.join(silent)}.",
            fix="Take the shell away.",
        )


def _choosy_hook(expected: Expected, probes: list[Probe], proposed: list[Run]) -> Iterator[Gap]:
    """Only a hook with a list of its own refuses a program that nothing names. Probes cannot find that list."""
    unlisted = [seen_in(run, probe) for run in proposed for probe in probes if probe.unlisted]
    if expected.hook_code and any(seen.refused_by is Refuser.HOOK for seen in unlisted):
        yield Gap(
            name=f"hook-list:{expected.hook_code}",
            message="A hook decides which commands run. One that it lets through may be able to run other code.",
            fix="Read the hook. Or put its list in the job's rules, where each entry is tested.",
        )


def _other_starters(expected: Expected, probes: list[Probe], proposed: list[Run]) -> Iterator[Gap]:
    """A sub-agent that the probes could not start, where another tool could."""
    agents, offered = expected.sub_agents, {tool for run in proposed for tool in run.offered}
    absent = {probe.agent for run in proposed for probe in probes if seen_in(run, probe).sub_agent_absent}
    if agents.starters & offered:
        yield from (Gap.of(caveat) for name, caveat in agents.caveats.items() if name in absent)
    others = agents.others
    if others and (others.redefined or others.usual in absent) and offered & {others.tool, *agents.starters}:
        yield Gap.of(others.caveat)


def _unknown_requests(proposed: list[Run]) -> Iterator[Gap]:
    """A harness that gets no proper answer from its reviewer refuses, and that would look like policy."""
    for request in sorted({request for run in proposed for request in run.side_requests}):
        yield Gap(
            name=f"side-request:{request}",
            message=f'The harness asked the model something that the script does not know: "{request}".',
            fix="Turn off the reviewer, hook or feature that asks it.",
        )
