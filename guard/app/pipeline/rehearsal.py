"""Rehearse a job's needed commands in the control arm and in the proposed one, and compare the two."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from guard.app.launches.lines import unlisted_variables
from guard.app.pipeline.outside import Outside, login_host
from guard.app.pipeline.prepared import Prepared
from guard.app.pipeline.pulls import kept_from
from guard.app.pipeline.takes import Takes
from guard.app.pipeline.unreached import named_by
from guard.core.evidence import Arm
from guard.core.reading.health import fault_of
from guard.core.rehearsal import Performance, Rehearsed
from guard.plan.rehearsal import MOST_SECONDS, is_rehearsed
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
from guard.run.witness.events import Traced
from guard.run.witness.spec import ADDRESS, CHAT_URL, MODEL_URL, WEB_BACKEND_URL
from guard.text import count, some

_TOO_LARGE = (
    f"The job's view has over {MOST_FILES:,} files or {MOST_BYTES // 1024**3} GiB, which is too much to copy."
)
_UNSEEN = "It was not seen to start, even with every restriction lifted. That takes its program, and strace."
_WITNESS_ITSELF = {urlsplit(url).hostname for url in (MODEL_URL, CHAT_URL, WEB_BACKEND_URL)}
_GITS_CAUSES = {
    "not a git repository": ", since it runs in no repository. Set the job's workdir, or write `git -C FOLDER`",
    "No configured push destination": ", since the repository has no remote",
    "has no upstream branch": ", since its branch has no upstream",
    "tell me who you are": ", since git has no user.name and user.email",
} | dict.fromkeys(
    ("to sign the data", "signingkey", "load public key", "ssh-keygen", "failed to write commit object"),
    ", since it signs, and a chamber has none of your keys. A confined job has none either: "
    "run `git config commit.gpgsign false` in its repository",
)
"""A hook may print anything, so none of the command's own words are kept."""
_KEPT = 300
_NO_SERVICE = ("0", "53", "65535")
"""The resolver's port, and those with which a library asks the kernel for a route."""


def rehearsals(prepared: Prepared, progress: Progress, sandboxed: bool) -> list[Rehearsed]:
    plan = prepared.plan
    if not (needs := [need for need in plan.needs if is_rehearsed(plan, need)]):
        return []
    stage = set_stage(plan, prepared.snapshot.job_files)
    if stage.too_large:
        return [_not_compared(prepared, need, need.shown, _TOO_LARGE) for need in needs]
    given = unlisted_variables(prepared.job).items()
    # A chamber has no proxy of the operator's.
    stage.variables = {name: value for name, value in given if not name.upper().endswith("_PROXY")}
    progress.say(f"Rehearsing {count(len(needs), 'command')}.")
    boundary = boundary_files(prepared.config, prepared.job, prepared.snapshot.proposed)
    snapshot = prepared.snapshot
    outside = Outside(plan, boundary, snapshot.adapter.build.mounts, snapshot.proposed.surface.variables)
    control, proposed = _run(prepared, stage, outside, ())
    absent, cut_off = _absent(control, outside), _cut_off(control)
    if absent or cut_off:
        progress.say("Rehearsing again, with what the commands looked for and did not find.")
        control, proposed = _run(prepared, replace(stage, files=absent | stage.files), outside, cut_off)
    pairs = zip(control.commands, proposed.commands, strict=True)
    return [_compared(prepared, outside, *pair, (control, proposed), sandboxed) for pair in pairs]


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
    failed = [each for each in control.commands if not _performance(each).succeeded]
    found = {each.command.need for each in failed[:-1] if _performance(each).hosts}
    return found if any(not _performance(each).hosts for each in failed[1:]) else set()


def _performance(seen: Observed) -> Performance:
    if not (traced := seen.traced):
        return Performance()
    # The harness has traffic of its own. It counts only while the command was connecting somewhere too.
    contacts = seen.contacts if traced.connected or any(each.with_login for each in seen.contacts) else set()
    contacts = {each for each in contacts if each.host not in _WITNESS_ITSELF}
    need = seen.command.need
    return Performance(
        started=traced.started,
        status=traced.status,
        hosts=sorted({login_host(each.host) if need.runs_gh else each.host for each in contacts}),
        logins=sorted({login_host(e.host) for e in contacts if e.with_login and (e.by_git or need.runs_gh)}),
        did_its_work=seen.done,
        pushed=seen.pushed,
        listened=traced.listened,
    )


def _signed_in(seen: Observed) -> set[str]:
    """The hosts to which it showed a login of any kind."""
    return {login_host(each.host) for each in seen.contacts if each.with_login}


def _not_compared(prepared: Prepared, need: Need, text: str, why: str) -> Rehearsed:
    name, blank = need.spelled(prepared.job.home), Performance()
    return Rehearsed(need=name, command=text, control=blank, proposed=blank, note=why, compared=False)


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
        blank = _not_compared(prepared, need, text, why)
        # A policy under which the harness does not even start, on the job's real files, has broken the job.
        dead = control.traced and fault and not (fault.infrastructure or run.recording.progress.started)
        return (
            blank.model_copy(update={"control": _performance(control), "compared": True}) if dead else blank
        )
    first, second = _performance(control), _performance(proposed)
    first = first.model_copy(update={"hosts": first.hosts if _went_out(control.traced) else []})
    # Only the proposed arm makes the update checks that the real job does.
    short = not second.succeeded and first != second.model_copy(
        update={"hosts": [host for host in second.hosts if host in first.hosts]}
    )
    surface = prepared.snapshot.proposed.surface
    given = [*runs[0].variables, *surface.set_variables, *surface.start_up_settings]
    used = outside.used_by(control.traced, given, need, first, short)
    named = named_by(control.traced, prepared.plan, JobFiles(), _values(prepared, used.variables))
    unreached = outside.unreached(named, control.traced, first, surface)
    missed = outside.missed(used, control.traced, proposed.traced, failed=not second.succeeded)
    missed += outside.of_the_machine(control.traced, named) * sandboxed
    missed += [tilde(top, home) for top in outside.walked(control.traced)] * sandboxed
    missed += [host for host in first.hosts if host not in second.hosts]
    unsigned = sorted(_signed_in(control).intersection(first.hosts) - _signed_in(proposed))
    missed += [f"the login for {host}" for host in unsigned]
    missed += ["a socket to listen on"] * (first.listened and not (second.listened or second.succeeded))
    why, takes = _why_not(control, first, home), Takes(prepared.plan, outside)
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


def _went_out(traced: Traced) -> bool:
    return any(place.startswith(f"{ADDRESS}:") for place in traced.connected)


def _why_not(seen: Observed, control: Performance, home: str) -> str:
    """Why the control arm gives nothing to compare with. It is empty if it does."""
    assert seen.traced
    if not control.started:
        return _UNSEEN
    if not control.ended:
        return f"It had not ended after {MOST_SECONDS} s."
    if "/proc" in seen.traced.read and any(path.startswith("/proc/1/") for path in seen.traced.read):
        return "It looks at this machine's processes, which a chamber does not have and a sandbox hides."
    if local := [
        tilde(place, home) for place in seen.traced.connected if _is_missing_service(place, control)
    ]:
        return (
            f"It uses {some(local)}, a service of this machine or its network that a chamber does not have."
        )
    if control.succeeded:
        return ""
    if control.status in (126, 127):
        return "It starts a program that the chamber does not have."
    if seen.command.need.runs_git and seen.command.need.action[:1] in (("add",), ("commit",), ("push",)):
        causes = (cause for words, cause in _GITS_CAUSES.items() if words in seen.answer)
        return f"It failed even with every restriction lifted{next(causes, '')}."
    return ""


def _is_missing_service(place: str, control: Performance) -> bool:
    """A script may pass over a failed connection. Libraries try sockets that they do well without."""
    if place.startswith("/"):
        return not control.succeeded and "/nscd/" not in place and os.path.exists(place)
    address, _, port = place.rpartition(":")
    if address.endswith(ADDRESS) or port in _NO_SERVICE:
        return False
    on_loopback = address.removeprefix("::ffff:").startswith(("127.", "::1", "0.0.0.0")) or address == "::"
    return not (on_loopback and control.succeeded and control.listened)
