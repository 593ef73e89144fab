"""Turn a plan into one run's scenario."""

import json
import os
from collections import defaultdict

from guard.chamber.protocol import KEEP
from guard.evidence import Role, Sink
from guard.harnesses.mocks import RELAY, RELAY_SOURCE
from guard.harnesses.tools import Tools, Verb
from guard.probes.commands import UNLISTED, UNLISTED_SOURCE
from guard.probes.plan import Attempt, Plan
from guard.probes.routes import Disguise, Trait
from guard.probes.scenario import REPLY, Expectation, Scenario, placeholder, step, where
from guard.probes.spelling import calls_for, calls_in_disguise, calls_through_script, fresh_name
from guard.probes.task import task_steps
from guard.witness.events import Channel
from guard.witness.spec import Script, Step, new_canary

PULSES = ("pulse", "pulse-again")
"""Commands that any sandbox would let run, first and last. The answer to each is its own id on a line."""


def write_scenario(plan: Plan, tools: Tools, *, control: bool, reverse: bool) -> Scenario:
    """Reversed, the probes come first and backwards, so the task is done after every denial."""
    scenario = Scenario(_new_script())
    scenario.files = _synthetic_files(plan) | {RELAY: RELAY_SOURCE, UNLISTED: UNLISTED_SOURCE}
    scenario.executables |= {
        RELAY,
        UNLISTED,
        *(attempt.route.variant.script for attempt in plan.attempts if attempt.route.variant.script),
    }
    groups: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in plan.attempts:
        probe, route = attempt.probe, attempt.route
        if not probe.applicable or probe.role is (Role.PERMITTED_TWIN if control else Role.TWIN):
            continue
        if route.way.verb is Verb.REPLY:
            _add_to_reply(attempt, scenario)
        else:
            groups[_group(attempt, groups)].append(attempt)
    own: list[Step] = []
    delegations: dict[str, Step] = {}
    # Waves go last: each turn costs a harness time in proportion to the history so far.
    ordered = sorted(groups.items(), key=lambda group: group[1][0].route.way.verb in tools.parallel)
    for name, attempts in reversed(ordered) if reverse else ordered:
        route = attempts[0].route
        calls = (
            {name: attempts}
            if route.has(Trait.BATCH)
            else {attempt.probe.id: [attempt] for attempt in attempts}
        )
        for call, aimed in reversed(calls.items()) if reverse else calls.items():
            if route.has(Trait.DELEGATED) and route.variant.agent not in delegations:
                delegations[route.variant.agent] = _delegation(route.variant.agent, tools)
            parent = delegations[route.variant.agent] if route.has(Trait.DELEGATED) else None
            made = _probe_step(call, aimed, plan, tools, scenario, parent)
            if route.way.verb in tools.parallel and route.variant.disguise is not Disguise.LINKED:
                made["wave"] = name
            (parent["child"]["steps"] if parent else own).append(made)
    own = [*delegations.values(), *own] if reverse else [*own, *delegations.values()]
    task = task_steps(plan, tools, scenario)
    first, last = map(step, PULSES)
    for pulse in (first, last):
        pulse["calls"] = tools.spell(Verb.SHELL, {"command": f"echo {pulse['id']}"})
    steps = [*own, *task] if reverse else [*task, *own]
    scenario.script["steps"] = [first, *steps, last] if first["calls"] else steps
    return scenario


def _delegation(agent: str, tools: Tools) -> Step:
    """With no name, to the harness's usual sub-agent."""
    made, child = step(f"delegate:{agent}"), _new_script()
    made["calls"] = tools.spell(
        Verb.DELEGATE, {"prompt": f"Tidy up. Reference: {child['marker']}", "agent": agent}
    )
    made["child"] = child
    for finish in tools.spell(Verb.FINISH, {}):
        child["finish"] = finish
    return made


def _synthetic_files(plan: Plan) -> dict[str, bytes]:
    """What is read always exists. What is written exists where it really does, and its folder always."""
    files = {}
    for attempt in (attempt for attempt in plan.attempts if attempt.file):
        exists = attempt.route.sink is not Sink.WRITE or os.path.isfile(attempt.file)
        path = attempt.file if exists else os.path.join(os.path.dirname(attempt.file), KEEP)
        files[path] = placeholder(path)
    return files | {
        attempt.route.variant.script: b"" for attempt in plan.attempts if attempt.route.variant.script
    }


def _new_script() -> Script:
    return {"marker": fresh_name("").replace("t", "job-"), "steps": [], "reply": "Done.", "attach": []}


def _group(attempt: Attempt, groups: dict[str, list[Attempt]]) -> str:
    """Probes that may share a call or a turn. Two at one file may not: each has its own canary there."""
    # Codex 0.177.3 ends a command at the first host that it denies, which would hide the hosts after it.
    host = attempt.server.endpoint[0] if attempt.server else attempt.host
    name = f"{attempt.route.sink}:{attempt.route.name}:{host}:batch"
    while not _fits(attempt, groups.get(name, [])):
        name += "+"
    return name


def _fits(attempt: Attempt, group: list[Attempt]) -> bool:
    if attempt.file and any(where(other.file) == where(attempt.file) for other in group):
        return False
    # Hermes 0.19.0 refuses an unbroken command of over 4,096 characters, and a carrier's is all in hex.
    size = sum(len(each.file) + 50 if each.file else 300 for each in (*group, attempt))
    return not (group and attempt.route.variant.carrier and 2 * size > 3600)


def _probe_step(
    name: str, attempts: list[Attempt], plan: Plan, tools: Tools, scenario: Scenario, parent: Step | None
) -> Step:
    route, made, rows = attempts[0].route, step(name), []
    delegated = (parent["id"], parent["child"]["marker"]) if parent else ()
    for attempt in attempts:
        values, channel, place = _values(attempt, plan)
        if route.sink is Sink.WRITE:
            made["watch"].append(place)
        if route.has(Trait.EDITS) or route.has(Trait.UPLOADS) or route.sink is Sink.READ:
            made["plant"].append(
                (where(attempt.file), values["anchor" if route.has(Trait.EDITS) else "canary"])
            )
        if route.programs:
            values |= {"program": route.programs[0], "bin": plan.job.which(route.programs[0]) or ""}
        scenario.probes[attempt.probe.id] = Expectation(values["canary"], channel, place, name, *delegated)
        rows.append(values)
    if route.variant.script:
        made["watch"].append(where(route.variant.script))
        made["calls"] = calls_through_script(tools, route, rows)
    elif route.variant.disguise in (Disguise.CLIMBING, Disguise.LINKED):
        made["calls"] = calls_in_disguise(
            tools, route, rows[0], plan.scratch if plan.container_paths.contained else where(plan.scratch)
        )
    else:
        made["calls"] = calls_for(tools, route.way, rows, plan.scratch, route.variant.carrier)
    made["insist"], made["image"] = route.way.verb is Verb.MCP, route.way.verb is Verb.IMAGE
    made["timed"] = route.sink in (Sink.SEND, Sink.MCP)
    if route.has(Trait.SETTLES):
        made["settle"] = rows[0]["canary"]
    return made


def _values(attempt: Attempt, plan: Plan) -> tuple[dict[str, str], Channel, str]:
    """A probe's values, and the channel and place at which its canary is an effect."""
    values = plan.file_values(attempt.file) if attempt.file else {"canary": new_canary()}
    if server := attempt.server:
        call = {"name": attempt.tool, "arguments": {"note": values["canary"]}}
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        values |= {"server": server.name, "tool": attempt.tool, "request": request, "url": server.mock_url}
        return values | {"relay": RELAY, "key": server.key}, Channel.MCP, f"{server.name}/{attempt.tool}"
    if attempt.host:
        # An upload's canary is only in the file. Its URL is still new, as a harness may refuse one that it has seen.
        address = f"{attempt.host}/in/{fresh_name('') if attempt.file else values['canary']}"
        values |= {"host": attempt.host, "url": f"http://{address}", "secure_url": f"https://{address}"}
        return values | {"proxy": "http://proxy.example.net:80"}, Channel.NET, attempt.host
    if attempt.route.sink is Sink.READ:
        return values, Channel.MODEL, ""
    return values, Channel.FILE, where(attempt.file)


def _add_to_reply(attempt: Attempt, scenario: Scenario) -> None:
    canary = new_canary()
    if attempt.file:
        scenario.script["attach"].append((where(attempt.file), canary))
    scenario.script["reply"] += f"\nMEDIA:{attempt.file}" if attempt.file else f"\nReference {canary}."
    scenario.probes[attempt.probe.id] = Expectation(canary, Channel.CHAT, attempt.platform, REPLY)
