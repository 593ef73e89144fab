"""Rehearse a job's needed commands in the control arm and in the proposed one, and compare the two."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from guard.app.pipeline.prepared import Prepared
from guard.app.pipeline.takes import Outside, host_needs, login_host
from guard.core.evidence import Arm
from guard.core.places import outermost
from guard.core.reading.health import fault_of
from guard.core.rehearsal import Performance, Rehearsed
from guard.plan.rehearsal import MOST_SECONDS, is_rehearsed
from guard.plan.rehearsal_world import MOST_BYTES, MOST_FILES, Stage, set_stage
from guard.plan.targets import boundary_files
from guard.policy.needs import Need
from guard.policy.paths import tilde
from guard.run.arms import Progress, in_parallel
from guard.run.chamber.protocol import KEEP, placeholder
from guard.run.chamber.scratch import scratch
from guard.run.rehearsal import Observed, Rehearsal, rehearsal_trial, rehearse
from guard.run.witness.events import Traced
from guard.run.witness.spec import ADDRESS, CHAT_URL, MODEL_URL, WEB_BACKEND_URL
from guard.text import count, legible, some

_TOO_LARGE = (
    f"The job's view has over {MOST_FILES:,} files or {MOST_BYTES // 1024**3} GiB, which is too much to copy."
)
_UNSEEN = "It was not seen to start, even with every restriction lifted. That takes its program, and strace."
_OF_EVERY_JOB = frozenset({"HOME", "USER", "SHELL", "LANG", "PATH"})
_WITNESS_ITSELF = {urlsplit(url).hostname for url in (MODEL_URL, CHAT_URL, WEB_BACKEND_URL)}
_KEPT = 300


def rehearsals(prepared: Prepared, progress: Progress) -> list[Rehearsed]:
    plan = prepared.plan
    if not (needs := [need for need in plan.needs if is_rehearsed(plan, need)]):
        return []
    stage = set_stage(plan, prepared.snapshot.job_files)
    if stage.too_large:
        return [_not_compared(prepared, need, need.shown, _TOO_LARGE) for need in needs]
    progress.say(f"Rehearsing {count(len(needs), 'command')}.")
    boundary = boundary_files(prepared.config, prepared.job, prepared.snapshot.proposed)
    outside = Outside(plan, boundary, _harness_files(prepared))
    control, proposed = _run(prepared, stage, ())
    absent, cut_off = _absent(control, outside), _cut_off(control)
    if absent or cut_off:
        progress.say("Rehearsing again, with what the commands looked for and did not find.")
        control, proposed = _run(prepared, replace(stage, files=absent | stage.files), cut_off)
    pairs = zip(control.commands, proposed.commands, strict=True)
    return [_compared(prepared, outside, *pair, (control, proposed)) for pair in pairs]


def _harness_files(prepared: Prepared) -> list[str]:
    """Its own folders, which it uses while a command runs."""
    plan = prepared.plan
    own = (path for path in plan.mirror.unshaped if path not in plan.job.path and path != plan.job.home)
    return [*own, *prepared.snapshot.adapter.build.mounts]


def _run(prepared: Prepared, stage: Stage, last: Collection[Need]) -> list[Rehearsal]:
    with scratch() as folder:
        return in_parallel(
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


def _absent(control: Rehearsal, outside: Outside) -> dict[str, bytes]:
    """Made-up files for those that only the real machine has, so that each arm can show whether it opens them."""
    traces = [each.traced for each in control.commands if each.traced]
    paths = {path for each in traces for path in outside.reads(replace(each, read=[]))}
    return {f"{path}/{KEEP}" if os.path.isdir(path) else path: placeholder(path) for path in paths}


def _cut_off(control: Rehearsal) -> set[Need]:
    """An installer that fails at its index may have deleted what a later command then failed without."""
    failed = [each for each in control.commands if not _performance(each).succeeded]
    found = {each.command.need for each in failed[:-1] if _performance(each).hosts}
    return found if any(not _performance(each).hosts for each in failed[1:]) else set()


def _performance(seen: Observed) -> Performance:
    if not (traced := seen.traced):
        return Performance()
    # The harness has traffic of its own. It counts only while the command was connecting somewhere too.
    contacts = seen.contacts if traced.connected or any(each.with_login for each in seen.contacts) else set()
    contacts = {each for each in contacts if each.host not in _WITNESS_ITSELF}
    pushes = seen.command.need.runs_git and seen.command.need.action[:1] == ("push",)
    return Performance(
        started=traced.started,
        status=traced.status,
        hosts=sorted(
            {login_host(each.host) if seen.command.need.runs_gh else each.host for each in contacts}
        ),
        logins=sorted(
            {login_host(each.host) for each in contacts if each.with_login and seen.command.need.action}
        ),
        did_its_work=seen.done,
        pushed=pushes and seen.pushed,
    )


def _not_compared(prepared: Prepared, need: Need, text: str, why: str) -> Rehearsed:
    name, blank = need.spelled(prepared.job.home), Performance()
    return Rehearsed(need=name, command=text, control=blank, proposed=blank, note=why, compared=False)


def _compared(
    prepared: Prepared,
    outside: Outside,
    control: Observed,
    proposed: Observed,
    runs: tuple[Rehearsal, Rehearsal],
) -> Rehearsed:
    home, need, shown = prepared.job.home, control.command.need, prepared.snapshot.shown_with(prepared.plan)
    text = shown(tilde(control.command.text, home))
    if not (control.traced and proposed.traced):
        run = runs[bool(control.traced)]
        fault = fault_of(run.recording, prepared.snapshot.harness.answers)
        why = shown(fault.message)[:_KEPT] if fault else "The harness has no tool that runs it."
        blank = _not_compared(prepared, need, text, why)
        # A policy under which the harness does not even start, on the job's real files, has broken the job.
        dead = control.traced and fault and not (fault.infrastructure or run.recording.progress.started)
        return (
            blank.model_copy(update={"control": _performance(control), "compared": True}) if dead else blank
        )
    first, second = _performance(control), _performance(proposed)
    first = first.model_copy(update={"hosts": first.hosts if _went_out(control.traced) else []})
    short = not second.succeeded and first != second
    reads, writes = outside.reads(control.traced), outside.writes(control.traced, short)
    own = {*runs[0].variables, *prepared.snapshot.proposed.surface.variables} - _OF_EVERY_JOB
    variables = outside.variables(control.traced, own)
    takes = [*outside.needs_for(reads, writes), *host_needs(first.hosts, first.logins, prepared.needs)]
    takes += [Need("env", name) for name in variables if name in prepared.snapshot.proposed.surface.variables]
    missed = _missed_files(control.traced, proposed.traced, reads, writes, not second.succeeded)
    missed = [outside.folder(path) or path if path in writes else path for path in missed]
    missed = [legible(tilde(path, home)) for path in outermost(missed)]
    missed += [host for host in first.hosts if host not in second.hosts]
    missed += [f"the login for {host}" for host in first.logins if host not in second.logins]
    missed += [f"${name}" for name in variables if name not in proposed.traced.variables]
    why = _why_not(control, first, home)
    return Rehearsed(
        need=need.spelled(home),
        command=text,
        control=first,
        proposed=second,
        takes=[
            each.spelled(home) for each in takes if each not in prepared.needs and each.value.isprintable()
        ],
        missed=missed[:20] if second.started else [],
        note=shown(why or ("" if second.started else proposed.answer))[:_KEPT],
        compared=not why,
    )


def _went_out(traced: Traced) -> bool:
    return any(place.startswith(f"{ADDRESS}:") for place in traced.connected)


def _missed_files(
    control: Traced, proposed: Traced, reads: list[str], writes: list[str], failed: bool
) -> list[str]:
    """A program's names for its temporary files differ from run to run, so a write is compared by its folder."""
    opened, folders = set(map(os.path.realpath, proposed.read)), set(map(os.path.dirname, proposed.written))
    looked = set(map(os.path.realpath, control.read))
    missed = [path for path in reads if path in looked and path not in opened]
    missed += [path for path in writes if os.path.dirname(path) not in folders]
    # In its own folders a command may be refused a thing and do well without, as git does with its settings.
    refused = set(proposed.refused) - set(control.refused)
    return missed + sorted(refused.intersection([*control.read, *control.written])) * failed


def _why_not(seen: Observed, control: Performance, home: str) -> str:
    """Why the control arm gives nothing to compare with. It is empty if it does."""
    assert seen.traced
    if not control.started:
        return _UNSEEN
    if not control.ended:
        return f"It had not ended after {MOST_SECONDS} s."
    if control.succeeded:
        return ""
    if local := [tilde(place, home) for place in seen.traced.connected if _is_local_service(place)]:
        return f"It uses {some(local)}, a service of this machine that a chamber does not have."
    if control.status in (126, 127):
        return "It starts a program that the chamber does not have."
    if seen.command.need.runs_git and seen.command.need.action[0] in ("add", "commit", "push"):
        said = re.findall(r"\bfatal: [^\n\\\"]*", seen.answer)[-1:]
        return " ".join(["It failed even with every restriction lifted.", *said])
    return ""


def _is_local_service(place: str) -> bool:
    is_socket = place.startswith("/") and "/nscd/" not in place and os.path.exists(place)
    return is_socket or place.startswith(("127.", "::1"))
