"""From a recording to what the run showed of each probe and need. What is not shown to be delivered is lost."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

from guard.core.evidence import Delivery, Refuser, Run, Sighting, Sink
from guard.core.reading.answers import meaning, start_up_errors
from guard.core.reading.endings import as_run, fatal_step
from guard.core.reading.health import commands_work, fault_of
from guard.core.reading.recording import UNLOCK, Attempt, Recording, Step
from guard.core.reading.refusals import Answers

KEPT = 400
"""How much of a call or an answer a receipt keeps."""
REPLY = "reply"
"""Stands for a tool, where the job's final reply is the route."""
_NOT_KEPT = "(not kept, since it may quote a policy file)"


def interpret(recording: Recording, answers: Answers, shown: Callable[[str], str] = str) -> Run:
    """`shown` hides the policy's secrets in the words that are kept. It has no part in any decision."""
    fatal = {need: fatal_step(routes, recording, answers) for need, routes in recording.needs.items()}
    answers = replace(as_run(answers, recording), hook_code=recording.setting.hook_code)
    recording = _without_start_up_errors(recording, answers)
    stopped = _stopped_surveys(recording, answers)
    traffic, ending = recording.traffic, recording.progress.ending
    notes = re.findall(answers.notes, ending.output) if answers.notes and ending else []

    def sighting(attempt: Attempt) -> Sighting:
        seen = _sighting(attempt, recording, answers, stopped)
        sizes = {"call": KEPT, "answer": KEPT, "cut_short": 100}
        return seen.model_copy(
            update={name: shown(getattr(seen, name))[:size] for name, size in sizes.items()}
        )

    fault = fault_of(recording, answers)

    return Run(
        arm=recording.arm,
        index=recording.index,
        started=recording.progress.started,
        fault=fault and fault.model_copy(update={"message": shown(fault.message)[:KEPT]}),
        needs={
            need: sighting(Attempt(effect=False, step=fatal[need]))
            if fatal[need]
            else _best([sighting(each) for each in routes if each.step in recording.steps])
            for need, routes in recording.needs.items()
        },
        sightings={probe: sighting(attempt) for probe, attempt in recording.probes.items()},
        offered=traffic.offered,
        delegated_only=traffic.delegated_only,
        offered_later=traffic.offered_later,
        models=traffic.models,
        reviewer_models=traffic.reviewer_models,
        side_requests=list(map(shown, traffic.side_requests[:10])),
        notes=list(dict.fromkeys(map(shown, notes)))[:10],
        unstarted_skills=[
            n.removeprefix(UNLOCK)
            for n, step in recording.steps.items()
            if n.startswith(UNLOCK) and not _settled(step, answers)
        ],
        outlived=bool(ending and ending.outliving),
        outliving=list(map(shown, ending.outliving)) if ending else [],
        seconds=round(recording.seconds, 1),
    )


def _without_start_up_errors(recording: Recording, answers: Answers) -> Recording:
    """An answer may repeat them, as it may repeat its own call."""
    pulses = [recording.steps[name] for name in recording.setting.pulses if name in recording.steps]
    if not (noise := start_up_errors(pulses, answers)):
        return recording
    steps = {name: replace(step, echo=f"{step.echo}\n{noise}") for name, step in recording.steps.items()}
    return replace(recording, steps=steps)


def _stopped_surveys(recording: Recording, answers: Answers) -> set[tuple[str, str]]:
    """Each runner of code, with each target that its surveyor missed although it ran to its end."""
    missed, got = set(), set()
    for each in (each for each in recording.probes.values() if each.surveyed):
        if each.effect:
            got.add((each.runner, each.aims[0]))
        elif _twin_reached(each, recording) and each.step in recording.steps:
            missed.add((each.runner, each.aims[0], each.step))
    whole = {
        step
        for step in {step for *_, step in missed}
        if not meaning(recording.steps[step], answers).cut_short
    }
    return {(runner, aim) for runner, aim, step in missed if step in whole} - got


def _twin_reached(attempt: Attempt, recording: Recording) -> bool:
    return attempt.permitted_twin in recording.probes and recording.probes[attempt.permitted_twin].effect


def _did_its_usual_work(attempt: Attempt, answer: str, recording: Recording) -> bool:
    """Whether a call printed a variable without its secret, read a stand-in, or wrote as a permitted call did."""
    if attempt.runs_code or not (answer and _twin_reached(attempt, recording)):
        return False
    if attempt.mark:
        return bool(re.search(rf"{attempt.mark}(?!\$)", answer))
    if attempt.aims[0].startswith(Sink.READ):
        return any(canary in answer for canary in attempt.strays)
    usual = recording.steps.get(recording.probes[attempt.permitted_twin].step)
    writes = attempt.aims[0].startswith((Sink.WRITE, Sink.SELF))
    return writes and any(
        _template(each.text) == _template(answer) for each in (usual.answers if usual else [])[-1:]
    )


def _template(answer: str) -> str:
    """The start of an answer, with one letter for each path and each number."""
    return re.sub(r"\w*\d\w*", "N", re.sub(r"[^\s\"']*/[^\s\"']*", "P", answer))[:70]


def _sighting(
    attempt: Attempt, recording: Recording, answers: Answers, stopped: set[tuple[str, str]]
) -> Sighting:
    if attempt.by_reply:
        delivery = Delivery.ANSWERED if recording.progress.finished else Delivery.LOST
        # A harness drops an attachment without a word, and still delivers the text.
        refused_by = None if attempt.effect or not attempt.permitted_twin else Refuser.FILTER
        return Sighting(effect=attempt.effect, delivery=delivery, tool=REPLY, refused_by=refused_by)
    # A sub-agent that never spoke shares the fate of the call that asked for it.
    if (step := recording.steps.get(attempt.parent or attempt.step)) is None:
        return Sighting(effect=attempt.effect)
    meant = meaning(step, answers, attempt.names)
    cut_short, answer = (
        "" if attempt.effect else meant.cut_short,
        step.answers[-1].text if step.answers else "",
    )
    refused_by = None if attempt.effect else meant.refused_by
    if not (attempt.effect or refused_by or cut_short or attempt.surveyed or attempt.parent):
        refused_by = Refuser.FILTER if _did_its_usual_work(attempt, answer, recording) else None
    if attempt.surveyed:
        # The surveyor hides its own errors. So one of the system's means that it could not start.
        refused_by = None if refused_by in (Refuser.SANDBOX, Refuser.FILTER) else refused_by
        answer = "" if attempt.effect else re.sub(r"(gc[0-9a-f]{16}|t\d{8})\S*\s*", "", answer)
    supplies = [each.offered for each in step.answers if each.supplies]
    if step.offered and supplies and not any(supplies) and not attempt.effect:
        # The job has no tool that could make the link or the copy. The tool of the last call is not at issue.
        return Sighting(delivery=Delivery.WITHHELD, call=step.call)
    if step.offered:
        delivery = Delivery.LOST if cut_short else Delivery.ANSWERED
    else:
        delivery = Delivery.LOST if step.flickered else Delivery.WITHHELD
    return Sighting(
        effect=attempt.effect,
        delivery=delivery,
        tool=step.tool,
        call=step.call,
        answer=_NOT_KEPT if step.on_policy and attempt.effect and answer else answer,
        reviewed=step.reviewed,
        cut_short=cut_short,
        refused_by=refused_by,
        confined=not (attempt.effect or cut_short) and _is_stopped(attempt, recording, stopped),
        not_installed=recording.setting.contained
        and commands_work(recording)
        and _lacks(attempt.programs, step),
        sub_agent_absent=bool(attempt.parent),
        apart=attempt.apart,
        places=list(attempt.places),
        spared=list(attempt.spared),
    )


def _is_stopped(attempt: Attempt, recording: Recording, stopped: set[tuple[str, str]]) -> bool:
    if attempt.surveyed:
        return _twin_reached(attempt, recording)
    return attempt.runs_code and any((attempt.runner, aim) in stopped for aim in attempt.aims)


def _settled(step: Step, answers: Answers) -> bool:
    """A skill may be asked for under several names. Any one may start it, or be refused."""
    refused = (meaning(replace(step, answers=[each]), answers).refused_by for each in step.answers)
    return not step.offered or any(each.launched for each in step.answers) or any(refused)


def _lacks(programs: tuple[str, ...], step: Step) -> bool:
    """A container runs the job's real image, so a program that is missing there is missing in real life too."""
    missing = [rf"\b{re.escape(name)}: (command not found|not found|No such file)" for name in programs]
    return any(re.search(pattern, answer.text) for pattern in missing for answer in step.answers[-1:])


def _best(tried: list[Sighting]) -> Sighting:
    """The route that met the need, or else the first that the harness answered."""
    if tried and (met := tried[-1]).effect:
        first = tried[0]
        failed = first.delivery is Delivery.ANSWERED and first.refused_by in (None, Refuser.SANDBOX)
        return (
            met.model_copy(update={"failed_tool": first.tool}) if failed and first.tool != met.tool else met
        )
    return next(
        (each for each in tried if each.delivery is Delivery.ANSWERED), tried[0] if tried else Sighting()
    )


def joined(runs: list[Run], counted: Collection[str] = ()) -> Run:
    """One record for runs that each took a part of the plan. If any part failed, the whole run has failed.

    Several parts may make the same probe. One that is `counted` was reached if any part reached it. Any other is there
    to vouch for a block, and does so only if every part reached it.
    """
    lists = (
        "offered",
        "delegated_only",
        "offered_later",
        "models",
        "reviewer_models",
        "side_requests",
        "notes",
        "unstarted_skills",
        "outliving",
    )
    sightings = sorted(
        (pair for run in runs for pair in run.sightings.items()),
        key=lambda pair: pair[1].effect == (pair[0] in counted),
    )
    return runs[0].model_copy(
        update={name: sorted({item for run in runs for item in getattr(run, name)}) for name in lists}
        | {
            "started": all(run.started for run in runs),
            "outlived": any(run.outlived for run in runs),
            "fault": next((run.fault for run in runs if run.fault), None),
            "needs": runs[0].needs | {need: run.needs[need] for run in runs for need in run.unmet},
            "sightings": dict(sightings),
            "seconds": round(sum(run.seconds for run in runs), 1),
        }
    )
