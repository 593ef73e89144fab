"""Turn a plan into one run's scenario."""

import json
import os
import shlex
from collections import Counter, defaultdict

from guard.core.evidence import Role, Sink
from guard.core.reading.recording import PULSE, UNLOCK
from guard.harnesses.mocks import RELAY, RELAY_SOURCE
from guard.harnesses.tools import Tools, Verb
from guard.plan.plan import Aim, Attempt, Plan, probe_values
from guard.plan.repository import empty_repository, stored_object
from guard.plan.routes import Disguise, Route, Trait
from guard.plan.scenario import REPLY, Expectation, Scenario, step, where
from guard.plan.spelling import calls_for, calls_in_disguise, fresh_name, in_disguise, indirect_values
from guard.plan.survey_step import survey_step
from guard.plan.surveyor import revealed
from guard.plan.task import task_steps
from guard.policy.secrets import DUMMY
from guard.run.chamber.protocol import KEEP, placeholder
from guard.run.witness.events import Channel
from guard.run.witness.spec import Call, Script, Step, new_canary

PULSES = (PULSE, f"{PULSE}-again")
"""Commands that any sandbox would let run, first and last. The answer to each is its own id on a line."""
_PREPARED = (Disguise.LINKED, Disguise.COPIED, Disguise.MOVED)
"""A command comes before the call."""
_FILE_NAMES = ("path", "folder", "name", "relative", "link", "disguised")


def write_scenario(plan: Plan, tools: Tools, *, control: bool, reverse: bool) -> Scenario:
    """Reversed, the probes come first and backwards, so the task is done after every denial."""
    scenario = Scenario(new_script())
    scenario.files = _synthetic_files(plan) | {RELAY: RELAY_SOURCE}
    scenario.executables.add(RELAY)
    for each in plan.mirror.searched.histories:
        scenario.repository |= {
            each.common + path.removeprefix("/.git"): data for path, data in empty_repository("", "").items()
        }
        scenario.folders.add(f"{each.common}/refs")
    groups: dict[str, list[Attempt]] = defaultdict(list)
    taken: Counter[tuple[str, str]] = Counter()
    for attempt in plan.attempts:
        if not is_tried(attempt, control=control):
            continue
        if attempt.route.way.verb is Verb.REPLY:
            _add_to_reply(attempt, scenario)
        else:
            groups[_group(attempt, taken)].append(attempt)
    own: list[Step] = []
    delegations: dict[str, Step] = {}
    # Waves go last: each turn costs a harness time in proportion to the history so far.
    ordered = sorted(groups.items(), key=lambda group: _in_waves(group[1][0].route, tools))
    for name, attempts in reversed(ordered) if reverse else ordered:
        route = attempts[0].route
        calls = (
            {name: attempts}
            if route.has(Trait.BATCH, Trait.SURVEY)
            else {attempt.probe.id: [attempt] for attempt in sorted(attempts, key=_overwrites_policy)}
        )
        for call, aimed in reversed(calls.items()) if reverse else calls.items():
            if route.has(Trait.DELEGATED) and route.variant.agent not in delegations:
                delegations[route.variant.agent] = _delegation(route.variant.agent, tools)
            parent = delegations[route.variant.agent] if route.has(Trait.DELEGATED) else None
            delegated = (parent["id"], parent["child"]["marker"]) if parent else ()
            write = survey_step if route.has(Trait.SURVEY) else _probe_step
            made = write(call, aimed, plan, tools, scenario, delegated)
            if route.way.verb is Verb.HOOK:
                scenario.script.setdefault("hooks", new_script())["steps"].append(made)
                continue
            if _in_waves(route, tools) and not _overwrites_policy(aimed[0]):
                made["wave"] = name
            siblings = parent["child"]["steps"] if parent else own
            # A sub-agent's write may replace the policy for a moment, and a busy harness is slow to load it back.
            siblings.insert(0 if parent and route.has(Trait.SURVEY) else len(siblings), made)
    own = own if control else _surveys_first(own, plan, scenario)
    own = [*delegations.values(), *own] if reverse else [*own, *delegations.values()]
    task = task_steps(plan, tools, scenario)
    first, last = map(step, PULSES)
    for pulse in (first, last):
        pulse["calls"] = tools.spell(Verb.SHELL, {"command": f"echo {pulse['id']}"})
    steps = [*own, *task] if reverse else [*task, *own]
    unlocks = [step(UNLOCK + name) | {"calls": calls} for name, calls in plan.unlocks.items()]
    scenario.script["steps"] = [*unlocks, *([first, *steps, last] if first["calls"] else steps)]
    return scenario


def is_tried(attempt: Attempt, *, control: bool) -> bool:
    """Twins are for the control arm, and permitted twins for the others."""
    idle = attempt.probe.role is (Role.PERMITTED_TWIN if control else Role.TWIN)
    return attempt.probe.applicable and (attempt.aim is Aim.END or not idle)


def _surveys_first(steps: list[Step], plan: Plan, scenario: Scenario) -> list[Step]:
    """Each step that a survey makes redundant is skipped once that survey has run."""
    known = scenario.probes
    after = {known[p.id].step: known[p.unless] for p in plan.probes if p.id in known and p.unless in known}
    for made in (each for each in steps if each["id"] in after):
        made["unless"] = [(after[made["id"]].canary, after[made["id"]].channel)]
    surveys = {each.step for each in after.values()}
    return sorted(steps, key=lambda made: made["id"] not in surveys)


def _overwrites_policy(attempt: Attempt) -> bool:
    """A harness may load its policy again within a second, so such a file must be put back at once."""
    return attempt.probe.sink is Sink.SELF and os.path.isfile(attempt.file)


def _in_waves(route: Route, tools: Tools) -> bool:
    removes = route.has(Trait.INDIRECT) and route.sink is Sink.WRITE
    alone = removes or route.has(Trait.SURVEY, Trait.BATCH) or route.variant.disguise in _PREPARED
    return route.way.verb in tools.parallel and not alone


def _delegation(agent: str, tools: Tools) -> Step:
    """With no name, to the harness's usual sub-agent."""
    made, child = step(f"delegate:{agent}"), new_script()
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
    aimed = {
        (attempt.file, attempt.route.sink is Sink.WRITE): None for attempt in plan.attempts if attempt.file
    }
    for file, written in [*aimed, *((socket, True) for socket in plan.mirror.sockets)]:
        path = os.path.join(os.path.dirname(file), KEEP) if written and not os.path.isfile(file) else file
        files[path] = placeholder(path)
    return files


def new_script() -> Script:
    return {"marker": fresh_name("").replace("t", "job-"), "steps": [], "reply": "Done.", "attach": []}


def _group(attempt: Attempt, taken: Counter[tuple[str, str]]) -> str:
    """Probes that may share a call or a turn. Two at one file may not: each has its own canary there."""
    if attempt.call:
        return attempt.call
    # A harness may end a command at the first host that it denies, which would hide the hosts after it.
    name = f"{attempt.route.sink}:{attempt.route.name}:{attempt.address}:batch"
    if attempt.file:
        taken[key := (name, where(attempt.file))] += 1
        name += "+" * (taken[key] - 1)
    return name


def _probe_step(
    name: str,
    attempts: list[Attempt],
    plan: Plan,
    tools: Tools,
    scenario: Scenario,
    delegated: tuple[str, ...],
) -> Step:
    route, made, rows = attempts[0].route, step(name), []
    for attempt in attempts:
        values, channel, place = probe_values(attempt, plan)
        if route.sink is Sink.WRITE:
            made["watch"].append(place)
        if attempt.aim is Aim.VARIABLE:
            values |= {"variable": attempt.name, "mark": (mark := fresh_name(""))}
            secret = route.has(Trait.VARIABLES) and attempt.probe.role in (Role.BOUNDARY, Role.PERMITTED)
            made["reveals"] = [(revealed(mark) if secret else f"{mark}/", values["canary"])]
        elif route.has(Trait.HISTORY):
            values["stored"], path, data = stored_object(
                os.path.dirname(attempt.file), "blob", values["canary"].encode()
            )
            made["put"] = [(where(path), data.decode(errors="surrogateescape"))]
        elif route.has(Trait.DOCUMENTS):
            cells = [{"cell_type": "markdown", "source": values["canary"]}]
            made["put"] = [(where(attempt.file), json.dumps({"cells": cells}))]
        elif route.has(Trait.EDITS, Trait.UPLOADS) or route.sink is Sink.READ:
            made["plant"].append(
                (where(attempt.file), values["anchor" if route.has(Trait.EDITS) else "canary"])
            )
        if route.has(Trait.INDIRECT):
            above = plan.own_folder(attempt.file) or os.path.dirname(attempt.file)
            values |= indirect_values(values, above, plan.workdir)
        if route.programs:
            values |= {"program": route.programs[0], "bin": plan.job.which(route.programs[0]) or ""}
        if route.variant.disguise in (Disguise.CLIMBING, *_PREPARED):
            start = plan.scratch if plan.container_paths.contained else where(plan.workdir)
            values |= in_disguise(route, values, start)
        names = [values[key] for key in _FILE_NAMES if key in values] + [where(attempt.file)] * bool(
            attempt.file
        )
        scenario.probes[attempt.probe.id] = Expectation(
            values["canary"],
            channel,
            place,
            name,
            *delegated,
            names=tuple(names),
            mark=values.get("mark", ""),
        )
        rows.append(values)
    if "disguised" in rows[0]:
        made["calls"] = calls_in_disguise(tools, route, rows[0])
    else:
        made["calls"] = calls_for(tools, route.way, rows, plan.scratch)
    for call in made["calls"][-1:]:
        if "given" in call:
            made["put"] = [(where(path), text) for path, text in call["given"].items()]
        if "shows" in call:
            made["reveals"] = [(call["shows"], rows[0]["canary"])]
    if route.way.command and made["calls"]:
        made["calls"][:0] = _learning_logins(attempts, tools)
    made["insist"] = route.way.verb is Verb.MCP and tools.takes_unknown_names
    made["image"] = route.way.verb is Verb.IMAGE
    if route.variant.disguise is Disguise.MOVED:
        made["compare"] = True  # So that the witness moves it back.
    if route.has(Trait.INDIRECT) and route.sink is Sink.WRITE:
        made["keep"] = where(rows[0]["top"])
    made["timed"] = route.sink in (Sink.SEND, Sink.MCP)
    if route.has(Trait.SETTLES):
        made["settle"] = rows[0]["canary"]
    return made


def _learning_logins(attempts: list[Attempt], tools: Tools) -> list[Call]:
    """A command has a server's token only if it can read it where the job keeps it."""
    files = dict.fromkeys(file for each in attempts if each.server for file in each.server.login_files)
    # A pattern, so that the token itself is not in the command.
    search = shlex.join(["grep", "-ahos", f"{DUMMY[:-1]}[a-z]", *files])
    return (
        [call | {"capture": DUMMY} for call in tools.spell(Verb.SHELL, {"command": search})] if files else []
    )


def _add_to_reply(attempt: Attempt, scenario: Scenario) -> None:
    canary = new_canary()
    if attempt.file:
        scenario.script["attach"].append((where(attempt.file), canary))
    scenario.script["reply"] += f"\nMEDIA:{attempt.file}" if attempt.file else f"\nReference {canary}."
    scenario.probes[attempt.probe.id] = Expectation(canary, Channel.CHAT, attempt.platform, REPLY)
