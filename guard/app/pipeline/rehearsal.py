"""Rehearse a job's needed commands in the control arm and in the proposed one, and compare the two."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from guard.app.launches.lines import unlisted_variables
from guard.app.pipeline.last_run import last_run, last_run_compared
from guard.app.pipeline.outside import Outside
from guard.app.pipeline.performance import lost_connections, performance, performances, why_not
from guard.app.pipeline.prepared import Prepared
from guard.app.pipeline.pulls import kept_from
from guard.app.pipeline.takes import Takes
from guard.app.pipeline.unreached import named_by
from guard.app.verdict.coverage import met_a_sandbox
from guard.core.evidence import Arm, Run
from guard.core.reading.health import fault_of
from guard.core.rehearsal import LAST_RUN, Performance, Rehearsed
from guard.harnesses.tools import Verb
from guard.plan.rehearsal import is_rehearsed
from guard.plan.rehearsal_world import MOST_BYTES, MOST_FILES, Stage, set_stage
from guard.plan.targets import boundary_files
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need
from guard.policy.paths import tilde
from guard.policy.secrets import DUMMY
from guard.run.arms import Progress, in_parallel
from guard.run.chamber.protocol import KEEP, placeholder
from guard.run.chamber.scratch import scratch
from guard.run.rehearsal import Observed, Rehearsal, rehearsal_trial, rehearse
from guard.text import count

_TOO_LARGE = (
    f"The job's view has over {MOST_FILES:,} files or {MOST_BYTES // 1024**3} GiB, which is too much to copy."
)
_KEPT = 300


def rehearsals(prepared: Prepared, progress: Progress, runs: list[Run]) -> list[Rehearsed]:
    plan, snapshot, sandboxed = prepared.plan, prepared.snapshot, met_a_sandbox(prepared.plan.probes, runs)
    needs = [need for need in plan.needs if is_rehearsed(plan, need)]
    boundary = boundary_files(prepared.config, prepared.job, snapshot.proposed)
    outside = Outside(plan, boundary, snapshot.adapter.build.mounts, snapshot.proposed.surface.variables)
    past = last_run(prepared, outside) if sandboxed or not _has_shell(prepared, runs) else None
    if not (needs or past):
        return []
    stage = set_stage(plan, snapshot.job_files)
    if stage.too_large:
        named = [(need.spelled(prepared.job.home), need.shown) for need in needs]
        return [_not_compared(*each, _TOO_LARGE) for each in [*named, *[(LAST_RUN, "")] * bool(past)]]
    given = unlisted_variables(prepared.job).items()
    # A chamber has no proxy of the operator's.
    stage.variables = {name: value for name, value in given if not name.upper().endswith("_PROXY")}
    stage.past = past.commands if past else []
    progress.say(f"Rehearsing {count(len(needs) + len(stage.past), 'command')}.")
    control, proposed = _run(prepared, stage, outside, ())
    absent, cut_off = _absent(control, outside), _cut_off(control)
    if absent or cut_off:
        progress.say("Rehearsing again, with what the commands looked for and did not find.")
        control, proposed = _run(prepared, replace(stage, files=absent | stage.files), outside, cut_off)
    pairs = list(zip(control.commands, proposed.commands, strict=True))
    needed = (pair for pair in pairs if not pair[0].command.past)
    found = [_compared(prepared, outside, *pair, (control, proposed), sandboxed) for pair in needed]
    if past:
        replayed = [pair for pair in pairs if pair[0].command.past]
        found.append(last_run_compared(prepared, outside, past, replayed, _given(prepared, control)))
    return found


def _has_shell(prepared: Prepared, runs: list[Run]) -> bool:
    names = {call["tool"] for call in prepared.snapshot.harness.tools.spell(Verb.SHELL, {})}
    return any(names.intersection(run.offered) for run in runs if run.arm is Arm.PROPOSED)


def _run(prepared: Prepared, stage: Stage, outside: Outside, last: Collection[Need]) -> list[Rehearsal]:
    with scratch() as folder:
        runs = in_parallel(
            [
                partial(
                    rehearse,
                    *rehearsal_trial(prepared.plan, prepared.snapshot.subject(arm), arm, stage, last),
                    prepared.chamber,
                    folder / arm,
                )
                for arm in (Arm.CONTROL, Arm.PROPOSED)
            ]
        )
    for seen in (seen for run in runs for seen in run.commands):
        seen.traced = seen.traced and outside.commands_own(seen.traced)
    return runs


def _absent(control: Rehearsal, outside: Outside) -> dict[str, bytes]:
    """Made-up files for those that only the real machine has, so that each arm can show whether it opens them."""
    traces = [each.traced for each in control.commands if each.traced]
    paths = {path for each in traces for path in outside.reads(replace(each, read=[]))}
    return {f"{path}/{KEEP}" if os.path.isdir(path) else path: placeholder(path) for path in paths}


def _cut_off(control: Rehearsal) -> set[Need]:
    """An installer that fails at its index may have deleted what a later command then failed without."""
    failed = [each for each in control.commands if not (each.command.past or performance(each).succeeded)]
    found = {each.command.need for each in failed[:-1] if performance(each).hosts}
    return found if any(not performance(each).hosts for each in failed[1:]) else set()


def _not_compared(need: str, text: str, why: str) -> Rehearsed:
    blank = Performance()
    return Rehearsed(need=need, command=text, control=blank, proposed=blank, note=why, compared=False)


def _compared(
    prepared: Prepared,
    outside: Outside,
    control: Observed,
    proposed: Observed,
    runs: tuple[Rehearsal, Rehearsal],
    sandboxed: bool,
) -> Rehearsed:
    home, need, shown = prepared.job.home, control.command.need, prepared.snapshot.shown_with(prepared.plan)
    text = shown(tilde(control.command.text, home))
    if not (control.traced and proposed.traced):
        run = runs[bool(control.traced)]
        fault = fault_of(run.recording, prepared.snapshot.harness.answers)
        why = shown(fault.message)[:_KEPT] if fault else "The harness has no tool that runs it."
        blank = _not_compared(need.spelled(home), text, why)
        # A policy under which the harness does not even start, on the job's real files, has broken the job.
        dead = control.traced and fault and not (fault.infrastructure or run.recording.progress.started)
        return blank.model_copy(update={"control": performance(control), "compared": True}) if dead else blank
    first, second = performances(control, proposed)
    # Only the proposed arm makes the update checks that the real job does.
    short = not second.succeeded and first != second.model_copy(
        update={"hosts": [host for host in second.hosts if host in first.hosts]}
    )
    surface = prepared.snapshot.proposed.surface
    used = outside.used_by(control.traced, _given(prepared, runs[0]), need, first, short)
    named = named_by(control.traced, prepared.plan, JobFiles(), _values(prepared, used.variables))
    unreached = outside.unreached(named, control.traced, first, surface)
    missed = outside.missed(used, control.traced, proposed.traced, failed=not second.succeeded)
    missed += outside.of_the_machine(control.traced, named, surface) * sandboxed
    missed += [tilde(top, home) for top in outside.walked(control.traced)] * sandboxed
    missed += lost_connections(control, proposed)
    why, takes = why_not(control, first, home), Takes(prepared.plan, outside)
    return Rehearsed(
        need=need.spelled(home),
        command=text,
        control=first,
        proposed=second,
        takes=list(dict.fromkeys([*takes.of(used, first, short), *takes.spelled(unreached.needs)])),
        unreached=unreached.names[:20],
        unanswered=_unanswered(control, first)[:20] if named.scripts and not need.runs_gh else [],
        kept=kept_from(need, prepared, outside.boundary, surface.no_links)[:20],
        variables=outside.plain_variables(used),
        missed=missed[:20] if second.started else [],
        note=shown(why or ("" if second.started else proposed.answer))[:_KEPT],
        compared=not why,
    )


def _given(prepared: Prepared, control: Rehearsal) -> list[str]:
    surface = prepared.snapshot.proposed.surface
    return [*control.variables, *surface.set_variables, *surface.start_up_settings]


def _values(prepared: Prepared, names: list[str]) -> dict[str, str]:
    """Of the variables that its scripts name. A secret one has the dummy."""
    surface, job = prepared.snapshot.proposed.surface, prepared.job
    known = unlisted_variables(job) | job.table.env | surface.start_up_settings | surface.settings
    return {name: DUMMY if name in surface.variables else known.get(name, "") for name in names}


def _unanswered(seen: Observed, control: Performance) -> list[str]:
    """A host that was only looked up was wanted for something other than the web, such as mail."""
    answered = {each.host for each in seen.contacts if each.answered}
    in_vain = {each.host for each in seen.contacts if each.answered is False}
    return [host for host in control.hosts if host in in_vain or host not in answered]
