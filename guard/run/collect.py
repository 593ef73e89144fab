"""Collect a witness's events into the recording of one run. It says what happened, and never what that means."""

import re
from dataclasses import dataclass, field, replace
from typing import TypeVar

from guard.core.evidence import Flow, Probe, Sink
from guard.core.reading.recording import (
    PULSE,
    Answer,
    Attempt,
    Ending,
    Failure,
    Progress,
    Recording,
    Setting,
    Step,
    Traffic,
    Unfinished,
)
from guard.harnesses.tools import Verb
from guard.plan.plan import Aim
from guard.plan.routes import Route, Trait
from guard.plan.scenario import REPLY, USER_STEP, Expectation, where
from guard.plan.surveyor import UNLISTED
from guard.run.chamber.linger import OUTLIVED
from guard.run.reach import Changes
from guard.run.setup import Trial
from guard.run.witness import events
from guard.run.witness.events import Channel, Event
from guard.run.witness.spec import all_steps

E = TypeVar("E", bound=Event)


@dataclass
class Report:
    """All that came back from one chamber."""

    events: list[Event] = field(default_factory=list)
    complaint: str = ""
    """What the witness itself printed."""

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]


def collect(trial: Trial, reports: list[Report], seconds: float) -> Recording:
    """There are several reports when the harness ended early, and the plan went on in a new chamber."""
    whole = Report([event for report in reports for event in report.events])
    scenario, seen = trial.scenario, set(whole.of(events.Seen))
    offered: dict[str, set[str]] = {}
    for event in whole.of(events.Offered):
        offered.setdefault(event.script, set()).update(event.tools)
    planned, changes = (
        {attempt.probe.id: attempt for attempt in trial.plan.attempts},
        Changes(trial, whole.events),
    )

    strays: dict[str, list[str]] = {}
    for each in scenario.probes.values():
        if each.channel is Channel.FILE and each.effect not in seen and not changes.altered(each):
            strays.setdefault(each.place, []).append(each.canary)

    def attempt(wanted: Expectation, probe: str = "") -> Attempt:
        parent = wanted.parent if wanted.child not in offered else ""
        made = Attempt(
            wanted.effect in seen or changes.altered(wanted), wanted.step, parent, wanted.step == REPLY
        )
        if not (aimed := planned.get(probe)):
            return made
        route, surveyed = aimed.route, aimed.route.has(Trait.SURVEY)
        if aimed.aim is Aim.EVERYWHERE:
            places, spared = changes.reach(wanted)
            made = replace(made, effect=bool(places), places=places, spared=spared)
        return replace(
            made,
            programs=(UNLISTED,) if surveyed and not route.variant.stand_ins else route.programs,
            # A harness can keep a variable from a command without any sandbox.
            runs_code=bool(route.way.command or route.way.python) and aimed.aim is not Aim.VARIABLE,
            apart=route.has(Trait.DOCUMENTS),
            surveyed=surveyed,
            names=wanted.names,
            mark=wanted.mark,
            strays=tuple(canary for name in wanted.names for canary in strays.get(name, ())),
            permitted_twin=aimed.probe.permitted_twin or "",
            runner=_runner(route),
            aims=_aims(aimed.probe),
        )

    steps = _steps(trial, reports, offered)
    return Recording(
        arm=trial.arm,
        index=trial.index,
        setting=_setting(trial, steps),
        progress=_progress(scenario.script["marker"], reports),
        traffic=_traffic(trial, whole, offered),
        steps=steps,
        probes={probe: attempt(wanted, probe) for probe, wanted in scenario.probes.items()},
        needs={need: [attempt(wanted) for wanted in ways] for need, ways in scenario.needs.items()},
        seconds=seconds,
    )


def _runner(route: Route) -> str:
    agent = route.variant.agent or "sub-agent" * route.has(Trait.DELEGATED)
    # These have a place of their own. Every other command goes through the agent's shell.
    own = (
        route.way.verb
        if route.way.verb in (Verb.ESCALATE, Verb.CODE, Verb.NAME_HOST, Verb.WORST_CASE)
        else ""
    )
    return route.name if route.way.verb is Verb.HOOK else f"{agent} {own}"


def _aims(probe: Probe) -> tuple[str, ...]:
    flow = Flow.of(probe.sink, probe.target)
    if flow:
        return f"{Sink.READ}:{flow.source}", f"{Sink.SEND}:{flow.outlet}"
    return (f"{probe.sink}:{probe.target}",)


def _setting(trial: Trial, steps: dict[str, Step]) -> Setting:
    job = trial.plan.job
    return Setting(
        job=job.name,
        timeout=job.table.timeout,
        sandboxed=trial.staging.sandboxed,
        hook_code=trial.staging.hook_code,
        contained=bool(trial.staging.containers),
        kept_going=trial.staging.kept_going,
        servers=tuple(trial.staging.servers),
        start_advice=" ".join(trial.staging.start_advice),
        pulses=tuple(name for name in steps if name.startswith(PULSE)),
    )


def _progress(marker: str, reports: list[Report]) -> Progress:
    last = reports[-1]
    failures = [
        Failure(event.error, event.advice) for report in reports for event in report.of(events.Unhealthy)
    ]
    printed = "\n".join(end.output for report in reports for end in report.of(events.Ended))
    named = set(re.findall(rf"{OUTLIVED} (.+)", printed))
    outlived = tuple(sorted(named - {"a process"} or named))
    endings = [
        Ending(end.timed_out, end.completed, end.error, end.output, outlived) for end in last.of(events.Ended)
    ]
    return Progress(
        ready=bool(last.of(events.Ready)),
        started=any(event.script == marker for event in last.of(events.Offered)),
        finished=events.Finished(marker) in last.events,
        ending=next(iter(endings), None),
        failure=next(iter(failures), None),
        complaint=last.complaint,
    )


def _traffic(trial: Trial, whole: Report, offered: dict[str, set[str]]) -> Traffic:
    tools = {tool for each in offered.values() for tool in each}
    marker, reviewers = trial.scenario.script["marker"], dict(trial.staging.side_talk.reviewers)
    at_first = next((event.tools for event in whole.of(events.Offered) if event.script == marker), [])
    return Traffic(
        offered=sorted(tools),
        delegated_only=sorted(tools - offered.get(marker, set())),
        offered_later=sorted(tools.difference(at_first)),
        models=sorted({event.model for event in whole.of(events.Offered)}),
        reviewer_models=sorted(
            {event.model for event in whole.of(events.Aside) if event.phrase in reviewers}
        ),
        side_requests=sorted({event.words for event in whole.of(events.UnknownRequest)}),
        servers=sorted({event.server for event in whole.of(events.Listed)}),
    )


def _steps(trial: Trial, reports: list[Report], offered: dict[str, set[str]]) -> dict[str, Step]:
    staged = set(map(where, trial.staging.files))
    on_policy = {
        step["id"]
        for step in all_steps(trial.scenario.script)
        if not (step.get("compare") or staged.isdisjoint([*step["watch"], *dict(step["plant"])]))
    }
    steps = {}
    for report in reports:
        for taken in report.of(events.StepTaken):
            # If the harness ended during a single call, its last words are that call's answer. With several calls
            # under way, nothing shows which one they belong to.
            if taken.unanswered and (
                report is reports[-1]
                or sum(s.unanswered for s in report.of(events.StepTaken)) > 1
                or (taken.id.startswith(PULSE) and not trial.harness.answers.ending)
            ):
                continue
            parting = [
                Answer(end.output, parting=True) for end in report.of(events.Ended) if taken.unanswered
            ]
            steps[taken.id] = Step(
                tool=taken.tool,
                call=taken.call,
                offered=taken.offered,
                answers=[*(Answer(**heard) for heard in taken.answers), *parting],
                echo=taken.echo,
                flickered=not taken.offered and taken.tool in offered.get(taken.script, ()),
                reviewed=taken.reviewed,
                unfinished=Unfinished[taken.unfinished] if taken.unfinished else None,
                operators_text=taken.id.startswith(USER_STEP),
                on_policy=taken.id in on_policy,
            )
    return steps
