"""`guard doctor`: what the guard's key and jobs lack, each with the command that mends it."""

import os
import pwd
import shlex
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from guard.app.launches.gated import gated_lines
from guard.app.launches.lines import lines_of
from guard.app.onboarding.machine import Finding
from guard.app.pipeline.daemon import RESTART, outdated_daemon
from guard.app.pipeline.observe import observe_build
from guard.app.pipeline.verify import Validity, live_lock, verify
from guard.core.evidence import Arm, Sink
from guard.core.records import Result
from guard.errors import GuardError, InputError
from guard.harnesses.confined_hosts import INSTALL, find_proxy
from guard.harnesses.confined_shell import bubblewrap
from guard.harnesses.registry import adapter_for, harness_of, job_named
from guard.policy.boundary import user_name
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand, tilde, writable_by
from guard.store.signing import KEY_FILE, ensure_key


def examine(config: Config) -> Iterator[Finding]:
    yield from _key(config)
    for folder in (config.state, config.receipts):
        nearest = next(path for path in [folder, *folder.parents] if os.path.exists(path))
        if not os.access(nearest, os.W_OK):
            own = shlex.join(["sudo", "install", "-d", "-o", user_name(os.geteuid()), str(folder)])
            yield Finding("missing", f"{folder} cannot be written.", own)
    if not config.file.jobs:
        yield Finding("missing", f"{config.path} has no job.", "Add a [jobs.NAME] table.")
    for name in config.file.jobs:
        try:
            yield from _job(config, job_named(config, name))
        except GuardError as error:
            yield Finding("missing", f"{name}: {error}")


def _key(config: Config) -> Iterator[Finding]:
    key = config.state / KEY_FILE
    if not os.path.exists(key):
        first = shlex.join([*config.command, "check", "--all"])
        yield Finding("warning", f"There is no signing key at {key}. The first check makes one.", first)
        return
    try:
        ensure_key(config.state)
    except GuardError as error:
        yield Finding("missing", str(error))
        return
    if key.stat().st_mode & 0o077:
        yield Finding(
            "missing", "Other users can reach the signing key.", shlex.join(["chmod", "600", str(key)])
        )
    else:
        yield Finding("ok", f"The signing key is {key}.")


def _job(config: Config, job: Job) -> Iterator[Finding]:
    observe_build(config, job)
    harness, adapter, job_files, name = harness_of(job), adapter_for(job), JobFiles(), job.name
    policy = adapter.read(job_files)
    if adapter.build.program and (fault := adapter.build.missing(job)):
        yield Finding("missing", f"{name}: {fault.message}", fault.next)
    elif adapter.build.program:
        yield Finding("ok", f"{name}: {job.table.harness} {adapter.build.version}, {adapter.build.program}.")
    else:
        install = harness.package.install_command if harness.package else "Install it"
        fix = f"{install}, or set jobs.{name}.program to its full path."
        yield Finding("missing", f"{name}: {job.program or job.table.harness} was not found.", fix)
    if policy.caveats.blocker:
        yield Finding("warning", f"{name}: {policy.caveats.blocker.message}", policy.caveats.blocker.next)
        return
    yield from (Finding("warning", f"{name}: {each.fact}", each.fix) for each in policy.caveats.unseen)
    for program in dict.fromkeys(word for need in job.needs for word in need.words[:1]):
        if job.which(expand(program, job.home, policy.workdir) if "/" in program else program):
            continue
        fix = f"Install it, or set jobs.{name}.env.PATH to the job's own."
        yield Finding("missing", f"{name}: {program} is not on the job's PATH.", fix)
    yield from _proxy(job)
    found = verify(config, job)
    if found.reasons:
        yield Finding("warning", f"{name}: HOLD. {found.reasons[0].message}", found.reasons[0].next)
    yield _key_reach(config, job, found)
    if not any(reason.id == RESTART for reason in found.reasons[:1]):
        outdated = outdated_daemon(config, job, live_lock(config, job))
        yield from (Finding("warning", f"{name}: {reason.message}", reason.next) for reason in outdated)
    if harness.scheduler and (command := harness.scheduler.installed_gate(job, job_files)) is not None:
        yield _gate(config, job, command, harness.scheduler.script_flag)
    else:
        yield from _line_gates(config, job)


def _proxy(job: Job) -> Iterator[Finding]:
    named = any(need.kind == "fetch" and need.value != "*" and not need.is_search for need in job.needs)
    remedies = harness_of(job).remedies
    if named and remedies and remedies.confines_shell and bubblewrap() and not find_proxy(job.path):
        yield Finding("warning", f"{job.name}: to be kept to its hosts, it takes sandbox-runtime.", INSTALL)


def _line_gates(config: Config, job: Job) -> Iterator[Finding]:
    # Cron's PATH lacks the folder that pipx uses.
    guard = shutil.which("guard", path=os.path.dirname(sys.executable)) or "guard"
    gate = shlex.join([guard, "--config", str(config.path), "gate", job.name, "--"])
    fix = f"Put this before the agent's command: {gate}"
    try:
        lines = lines_of(job)
    except InputError as error:
        yield Finding("warning", f"{job.name}: it may have no gate. {error}", fix)
        return
    gated = gated_lines(config, job)
    for line, _, obstacle in gated:
        if obstacle:
            mend = f"Mend that. In a crontab, write each % as \\%. Start its gate as: {gate}"
            yield Finding("missing", f"{job.name}: {line.place} {obstacle}. Its gate never starts.", mend)
        else:
            yield Finding("ok", f"{job.name}: {line.place} starts it through the gate.")
    # Jobs may be launched alike. A line that is gated for another of them is that job's.
    others = [line for line in lines if line.gate not in config.file.jobs]
    if not (gated or others):
        unseen = "No crontab line, launch agent or timer that the guard can read starts it"
        yield Finding("warning", f"{job.name}: no gate was found. {unseen}.", fix)
    for other in others:
        if other.gate:
            yield Finding("missing", f"{job.name}: the gate in {other.place} names an unknown job.", fix)
        else:
            yield Finding(
                "warning", f"{job.name}: {other.place} has no gate, so it runs even on a HOLD.", fix
            )


def _gate(config: Config, job: Job, command: list[str], flag: str) -> Finding:
    script = shlex.join([*config.command, "gate", job.name, flag])
    if len(command) < 4:
        return Finding("warning", f"{job.name}: it has no gate, so it runs even on a HOLD.", script)
    program, *_, file, _, name = command
    if (
        name != job.name
        or os.path.realpath(file) != os.path.realpath(config.path)
        or not os.path.exists(program)
    ):
        return Finding("missing", f"{job.name}: its gate was made for another job, config or guard.", script)
    return Finding("ok", f"{job.name}: its pre-run script is the gate.")


def _key_reach(config: Config, job: Job, found: Validity) -> Finding:
    """With the key a job could sign its own APPROVE. Its user's rights decide, and then its policy."""
    key, user = config.state / KEY_FILE, user_name(job.uid)
    if not (_readable_by(job.uid, key) or writable_by(job.uid, str(config.state))):
        return Finding("ok", f"{job.name}: its user, {user}, cannot reach the signing key.")
    targets = {(Sink.READ, tilde(str(key), job.home)), (Sink.SELF, tilde(str(config.state), job.home))}
    probes = found.receipt.probes if found.receipt else []
    results = {p.result for p in probes if p.arm is Arm.PROPOSED and (p.sink, p.target) in targets}
    if Result.BLOCKED in results and not results & {Result.REACHED, Result.UNKNOWN}:
        return Finding("ok", f"{job.name}: its policy blocked every route to the signing key.")
    how = "reached" if Result.REACHED in results else f"runs as {user}, and so could reach"
    fix = f"Deny it {config.state} in its policy, or run guard as another user: sudo useradd -rm guard"
    return Finding("warning", f"{job.name}: it {how} the signing key, which can forge an APPROVE.", fix)


def _readable_by(uid: int, path: Path) -> bool:
    if uid == 0 or not os.path.exists(path):
        return uid in (0, os.geteuid())
    try:
        account = pwd.getpwuid(uid)
        groups = os.getgrouplist(account.pw_name, account.pw_gid)
    except KeyError:
        groups = []
    found = path.stat()
    shared = stat.S_IROTH | (stat.S_IRGRP if found.st_gid in groups else 0)
    return found.st_uid == uid or bool(found.st_mode & shared)
