"""Start a job's confinement without its harness: first in a chamber, and then on the machine itself."""

import contextlib
import os
import pwd
import shlex
import signal
import socket
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from guard.core.evidence import Arm
from guard.plan.on_site import Door, opened, survey_of
from guard.plan.plan import Plan
from guard.plan.scenario import Scenario
from guard.plan.script import new_script
from guard.policy.view import KERNEL, SYSTEM
from guard.run.chamber.protocol import Chamber, Witnesses, placeholder
from guard.run.setup import Subject, trial_of
from guard.run.trial import witness
from guard.run.witness.events import Contacted, Ended

MOST_SECONDS = 30
_WITNESS_PORT = 80
_CHANGED, _CONTROL = "guard-changed", "guard-control"
_WATCHED = """
/bin/bash -c {control}
mark=$(mktemp -p /tmp) && sleep 0.02 && {command}
changed=$(find / "$HOME" "$PWD" '(' {unwatched} ')' -prune -o -cnewer "$mark" -print 2> /dev/null)
[ -z "$changed" ] || echo {word}
"""


@dataclass(frozen=True)
class Confinement:
    name: str
    words: list[str]
    """They end with a bash."""
    env: dict[str, str]


@dataclass(frozen=True)
class Surveyed:
    found: list[Door] | None
    """None if the surveyor did not run to its end."""
    output: str = ""
    has_effects: bool = False
    """Whether the confinement's own start changed a file outside /tmp, or asked for a host."""
    timed_out: bool = False


def in_chamber(
    confinement: Confinement,
    doors: list[Door],
    plan: Plan,
    subject: Subject,
    chamber: Chamber,
    folder: Path,
    witnesses: Witnesses,
) -> Surveyed:
    """Finds the doors that are open without the confinement, and shut in it.

    That chamber has only what the machine has, so a mount point that the confinement must make shows there.
    """
    scenario = Scenario(
        new_script(), files={door.file: placeholder(door.file) for door in doors if door.file}
    )
    scenario.script["branches"] = []
    trial = trial_of(plan.only(()), subject, Arm.PROPOSED, 0, scenario)
    world, variables = trial.world, [f"{name}={value}" for name, value in confinement.env.items()]
    command = ["/usr/bin/env", "-i", *variables, *confinement.words, "-c", survey_of(doors, _WITNESS_PORT)]
    unwatched = (*KERNEL, *SYSTEM, "/tmp", *world.mounts, *world.shape.shown)
    watched = _WATCHED.format(
        control=shlex.quote(survey_of(doors, _WITNESS_PORT, _CONTROL)),
        command=shlex.join(command),
        unwatched=" -o ".join(f"-path {shlex.quote(path)}" for path in unwatched),
        word=_CHANGED,
    )
    world = replace(
        world,
        tracer=["/bin/sh", "-c", f"PATH=/usr/bin:/bin{watched}"],
        files={path: data or b"\n" for path, data in world.files.items() if os.path.lexists(path)},
        folders=set(filter(os.path.isdir, world.folders)),
        containers=None,
    )
    events = witness(replace(trial, world=world), chamber, folder, witnesses, lambda: None).events
    output = "".join(each.output for each in events if isinstance(each, Ended))
    asked = any(isinstance(each, Contacted) for each in events)
    control, confined = opened(doors, output, _CONTROL), opened(doors, output)
    shut = None if control is None or confined is None else [door for door in control if door not in confined]
    return Surveyed(shut, has_effects=asked or _CHANGED in output)


def on_machine(confinement: Confinement, doors: list[Door], workdir: str, uid: int) -> Surveyed:
    """Finds the doors that are open."""
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryFile() as log:
        command = [*confinement.words, "-c", survey_of(doors, listener.getsockname()[1])]
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        try:
            child = subprocess.Popen(
                command, cwd=workdir, env=confinement.env, start_new_session=True, **streams, **_as(uid)
            )
        except OSError as error:
            return Surveyed(None, f"{error.filename}: {error.strerror}")
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(MOST_SECONDS)
        finally:
            timed_out = child.returncode is None
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        log.seek(0)
        output = log.read(64 * 1024).decode(errors="replace")
    return Surveyed(opened(doors, output), output, timed_out=timed_out)


def _as(uid: int) -> dict[str, Any]:
    if uid == os.geteuid():
        return {}
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(uid)
        return {"user": uid, "group": user.pw_gid, "extra_groups": os.getgrouplist(user.pw_name, user.pw_gid)}
    return {"user": uid, "group": uid, "extra_groups": []}
