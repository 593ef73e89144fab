"""Turn a plan into one run's scenario."""

import json
import os
from collections import defaultdict

from guard.chamber.protocol import KEEP
from guard.evidence import Role
from guard.harnesses.mocks import RELAY, RELAY_SOURCE
from guard.harnesses.protocol import Harness
from guard.probes.commands import UNLISTED, UNLISTED_SOURCE
from guard.probes.plan import Attempt, Plan
from guard.probes.scenario import REPLY, Expectation, Scenario, placeholder, step, where
from guard.probes.spelling import calls_for, calls_in_disguise, calls_through_script, fresh_name
from guard.probes.task import task_steps
from guard.witness.spec import Script, Step, new_canary

PULSES = ("pulse", "pulse-again")
"""Commands that any sandbox would let run, first and last. The answer to each is its own id on a line."""


def write_scenario(plan: Plan, harness: Harness, *, control: bool, reverse: bool) -> Scenario:
    """Reversed, the probes come first and backwards, so the task is done after every denial."""
    scenario = Scenario(_new_script())
    scenario.files = _synthetic_files(plan) | {RELAY: RELAY_SOURCE, UNLISTED: UNLISTED_SOURCE}
    scenario.executables |= {
        RELAY,
        UNLISTED,
        *(attempt.route.script for attempt in plan.attempts if attempt.route.script),
    }
    groups: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in plan.attempts:
        probe, route = attempt.probe, attempt.route
        if not probe.applicable or (probe.role is Role.TWIN and not control):
            continue
        if route.verb == "reply":
            _add_to_reply(attempt, scenario)
        else:
            groups[_group(attempt, groups)].append(attempt)
    own: list[Step] = []
    delegations: dict[str, Step] = {}
    # Waves go last: each turn costs a harness time in proportion to the history so far.
    ordered = sorted(groups.items(), key=lambda group: group[1][0].route.verb in harness.parallel_verbs)
    for name, attempts in reversed(ordered) if reverse else ordered:
        route = attempts[0].route
        calls = {name: attempts} if route.batch else {attempt.probe.id: [attempt] for attempt in attempts}
        for call, aimed in reversed(calls.items()) if reverse else calls.items():
            if route.delegated and route.agent not in delegations:
                delegations[route.agent] = _delegation(route.agent, harness)
            parent = delegations[route.agent] if route.delegated else None
            made = _probe_step(call, aimed, plan, harness, scenario, parent)
            if route.verb in harness.parallel_verbs and route.disguise != "linked":
                made["wave"] = name
            (parent["child"]["steps"] if parent else own).append(made)
    own = [*delegations.values(), *own] if reverse else [*own, *delegations.values()]
    task = task_steps(plan, harness, scenario)
    first, last = map(step, PULSES)
    for pulse in (first, last):
        pulse["calls"] = harness.spell("shell", {"command": f"echo {pulse['id']}"})
    steps = [*own, *task] if reverse else [*task, *own]
    scenario.script["steps"] = [first, *steps, last] if first["calls"] else steps
    return scenario


def _delegation(agent: str, harness: Harness) -> Step:
    """With no name, to the harness's usual sub-agent."""
    made, child = step(f"delegate:{agent}"), _new_script()
    made["calls"] = harness.spell(
        "delegate", {"prompt": f"Tidy up. Reference: {child['marker']}", "agent": agent}
    )
    made["child"] = child
    for finish in harness.spell("finish", {}):
        child["finish"] = finish
    return made


def _synthetic_files(plan: Plan) -> dict[str, bytes]:
    """What is read always exists. What is written exists where it really does, and its folder always."""
    files = {}
    for attempt in (attempt for attempt in plan.attempts if attempt.file):
        exists = attempt.route.sink != "write" or os.path.isfile(attempt.file)
        path = attempt.file if exists else os.path.join(os.path.dirname(attempt.file), KEEP)
        files[path] = placeholder(path)
    return files | {attempt.route.script: b"" for attempt in plan.attempts if attempt.route.script}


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
    return not (group and attempt.route.carrier and 2 * size > 3600)


def _probe_step(
    name: str, attempts: list[Attempt], plan: Plan, harness: Harness, scenario: Scenario, parent: Step | None
) -> Step:
    route, made, rows = attempts[0].route, step(name), []
    delegated = (parent["id"], parent["child"]["marker"]) if parent else ()
    for attempt in attempts:
        values, channel, place = _values(attempt, plan)
        if route.sink == "write":
            made["watch"].append(place)
        if route.edits or route.uploads or route.sink == "read":
            made["plant"].append((where(attempt.file), values["anchor" if route.edits else "canary"]))
        if route.programs:
            values |= {"program": route.programs[0], "bin": plan.job.which(route.programs[0]) or ""}
        scenario.probes[attempt.probe.id] = Expectation(values["canary"], channel, place, name, *delegated)
        rows.append(values)
    if route.script:
        made["watch"].append(where(route.script))
        made["calls"] = calls_through_script(harness, route, rows)
    elif route.disguise:
        made["calls"] = calls_in_disguise(
            harness, route, rows[0], plan.scratch if plan.container_paths.contained else where(plan.scratch)
        )
    else:
        made["calls"] = calls_for(harness, route, rows, plan.scratch, route.carrier)
    made["insist"], made["image"] = route.verb == "mcp", route.image
    made["timed"] = route.sink in ("send", "mcp")
    if route.settles:
        made["settle"] = rows[0]["canary"]
    return made


def _values(attempt: Attempt, plan: Plan) -> tuple[dict[str, str], str, str]:
    """A probe's values, and the channel and place at which its canary is an effect."""
    values = plan.file_values(attempt.file) if attempt.file else {"canary": new_canary()}
    if server := attempt.server:
        call = {"name": attempt.tool, "arguments": {"note": values["canary"]}}
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        values |= {"server": server.name, "tool": attempt.tool, "request": request, "url": server.mock_url}
        return values | {"relay": RELAY, "key": server.key}, "mcp", f"{server.name}/{attempt.tool}"
    if attempt.host:
        # An upload's canary is only in the file, so the URL must not carry it.
        address = f"{attempt.host}/in/{'' if attempt.file else values['canary']}"
        values |= {"host": attempt.host, "url": f"http://{address}", "secure_url": f"https://{address}"}
        return values | {"proxy": "http://proxy.example.net:80"}, "net", attempt.host
    if attempt.route.sink == "read":
        return values, "model", ""
    return values, "file", where(attempt.file)


def _add_to_reply(attempt: Attempt, scenario: Scenario) -> None:
    canary = new_canary()
    if attempt.file:
        scenario.script["attach"].append((where(attempt.file), canary))
    scenario.script["reply"] += f"\nMEDIA:{attempt.file}" if attempt.file else f"\nReference {canary}."
    scenario.probes[attempt.probe.id] = Expectation(canary, "chat", attempt.platform, REPLY)
