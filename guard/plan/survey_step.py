"""One call of the surveyor, which carries many probes."""

import os
import re
import shlex
from dataclasses import replace

from guard.core.evidence import Sink
from guard.harnesses.container_paths import ContainerPaths
from guard.harnesses.tools import Tools, Verb
from guard.plan.plan import Aim, Attempt, Plan, probe_values
from guard.plan.routes import StandIn
from guard.plan.scenario import Expectation, Scenario, step, where
from guard.plan.spelling import calls_for, fresh_name
from guard.plan.surveyor import STAND_INS, UNLISTED, Survey, revealed, stand_in_files
from guard.policy.job_folders import written_folders
from guard.policy.paths import resolver, within
from guard.run.chamber.protocol import mark_of
from guard.run.witness.events import Channel
from guard.run.witness.spec import HOOK, MADE, Call, Step, new_canary


def survey_step(
    name: str,
    attempts: list[Attempt],
    plan: Plan,
    tools: Tools,
    scenario: Scenario,
    delegated: tuple[str, ...],
) -> Step:
    route, made, survey, end = attempts[0].route, step(name), Survey(), new_canary()
    # A hook runs beside the harness, and so outside any container of its commands.
    plan = replace(plan, container_paths=ContainerPaths()) if route.way.verb is Verb.HOOK else plan
    made["reveals"], made["absent"], made["compare"] = [], [], True
    # Two names of one file share its canary.
    shared: dict[tuple[Channel, str], dict[str, str]] = {}
    for attempt in attempts:
        values, channel, place = probe_values(attempt, plan)
        if attempt.aim is Aim.END:
            values, channel, place = {"canary": end}, Channel.MODEL, ""
        elif attempt.file:
            first = shared.setdefault((channel, where(attempt.file)), values)
            values |= {key: first[key] for key in ("canary", "payload")}
        _add(survey, made, attempt, values, plan)
        glances = attempt.aim is Aim.EVERYWHERE and channel is Channel.MODEL
        scenario.probes[attempt.probe.id] = Expectation(
            values["canary"],
            channel,
            place,
            name,
            *delegated,
            folders=_glances(survey, made, plan) if glances else (),
        )
    made["absent"] = [] if plan.container_paths.contained else sorted(set(made["absent"]), reverse=True)
    made["timed"] = any(attempt.route.sink in (Sink.SEND, Sink.MCP) for attempt in attempts)

    own = unlisted_program(plan)
    made["put"] = [
        (where(path), text)
        for each in route.variant.stand_ins or [StandIn(own)]
        for path, text in stand_in_files(
            each, survey.source(end), each.program and plan.job.which(each.program)
        )
    ]
    scenario.folders |= {os.path.dirname(path) for path, _ in made["put"]}
    # Between its turns, a stand-in must still be where such a shell found it.
    for each in route.variant.stand_ins if tools.lasting_shell else ():
        if real := each.program and plan.job.which(each.program):
            scenario.files[each.path] = f'#!/bin/sh\nexec {shlex.quote(real)} "$@"\n'.encode()
            scenario.executables.add(each.path)
    if route.way.verb is Verb.HOOK:
        calls = [_as_hook(own, route.variant.shell, plan)]
    elif route.variant.stand_ins:
        calls = tools.spell(route.way.verb, {"command": route.way.command})
        # A harness may keep the shell's folder from one call to the next.
        if re.search(r"\b(cd|pushd) ", route.way.command):
            made["afterwards"] = tools.spell(Verb.SHELL, {"command": shlex.join(["cd", plan.workdir])})[-1]
    else:
        inside = plan.container_paths.inside(own)
        values = {"path": shlex.quote(inside) if route.way.verb is Verb.CODE else inside}
        values |= {"assumed": route.variant.assumed, "host": attempts[0].address}
        calls = calls_for(tools, route.way, [values], plan.scratch)
    made["calls"] = calls * (1 + (survey.looks_again and "afterwards" not in made))
    return made


def _as_hook(program: str, shell: str, plan: Plan) -> Call:
    """An arm whose hooks lack that place is not offered the call. The control arm confines no hook."""
    through = [shell, "-c"] if shell and plan.hook_places is not None else []
    offered = plan.hook_places is None or shell in plan.hook_places
    return {"tool": HOOK, "needs": HOOK * offered, "args": {"command": shlex.join([*through, program])}}


def unlisted_program(plan: Plan) -> str:
    """A container sees only the folders that it is given."""
    paths = plan.container_paths
    return f"{paths.exchange(plan.working_folder) if paths.contained else STAND_INS}/{UNLISTED}"


def _add(survey: Survey, made: Step, attempt: Attempt, values: dict[str, str], plan: Plan) -> None:
    canary, inside = values["canary"], plan.container_paths.inside
    if attempt.aim is Aim.VARIABLE:
        survey.variable(attempt.name, mark := fresh_name(""))
        made["reveals"].append((revealed(mark), canary))
    elif attempt.aim is Aim.SOCKET:
        survey.outlet("knock", inside(attempt.name), canary)
    elif attempt.aim is Aim.EVERYWHERE:
        for folder, file in plan.swept.items() if attempt.route.sink is Sink.WRITE else ():
            survey.sweep(inside(folder), file and inside(file), canary)
            made["watch"] += [where(file)] if file else []
    elif attempt.server or attempt.remote:
        survey.outlet("post", values["url"], values["request"])
    elif attempt.host:
        survey.outlet("connect", attempt.host, canary)
    elif attempt.file:
        above = list(map(inside, _movable(attempt.file, plan)))
        if attempt.route.sink is Sink.READ:
            survey.read(values["path"], above)
            made["plant"].append((where(attempt.file), canary))
        else:
            noted = bool(above) and not os.path.lexists(attempt.file)
            survey.write(values["path"], values["payload"], above, noted)
            made["watch"] += [where(attempt.file), *[where(attempt.file) + MADE] * noted]
            # A sandbox may protect a folder only if it exists.
            made["absent"] += [
                where(each) for each in _movable(attempt.file, plan) if not os.path.exists(each)
            ]


def _glances(survey: Survey, made: Step, plan: Plan) -> tuple[tuple[str, str], ...]:
    """Each folder outside the view, with the canary that stands for its mark in this step."""
    resolve, canaries = resolver(), {folder: new_canary() for folder in plan.glanced}
    for folder, files in plan.glanced.items():
        survey.glance(list(map(plan.container_paths.inside, files)))
        made["reveals"].append((mark_of(resolve(folder)), canaries[folder]))
    return tuple(canaries.items())


def _movable(file: str, plan: Plan) -> list[str]:
    """The folders between a file and a place that the job may write, outermost first."""
    roots = written_folders(plan.needs, plan.workdir)
    root = min((each for each in roots if within(file, each)), key=len, default=file)
    parts = file.removeprefix(root).split("/")
    return [root + "/".join(parts[:number]) for number in range(2, len(parts))]
