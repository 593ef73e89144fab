import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from guard.app.cli.common import say
from guard.errors import GuardError, InputError
from guard.harnesses.registry import job_named
from guard.text import count

if TYPE_CHECKING:
    from guard.app.onboarding.machine import Finding
    from guard.policy.file import Config


def doctor(context: typer.Context) -> None:
    """Say what is missing here, and the command that fixes it. Exits 3 if anything is."""
    levels = []
    for finding in _findings(context.obj):
        say(
            [
                f"{finding.level:<8} {finding.message}",
                *([f"{'':<8} Fix: {finding.fix}"] if finding.fix else []),
            ]
        )
        levels.append(finding.level)
    say([f"{levels.count('missing')} missing, {count(levels.count('warning'), 'warning')}."])
    raise typer.Exit(3 if "missing" in levels else 0)


def _findings(given: Path | None) -> Iterator["Finding"]:
    from guard.app.onboarding.doctor import examine
    from guard.app.onboarding.machine import Finding, chambers
    from guard.app.watch.locate import config_path
    from guard.policy.file import load_config

    config = None
    with contextlib.suppress(InputError):
        config = load_config(given)
    yield from chambers(config)
    if not os.path.lexists(path := config_path(given)):
        first = shlex.join(["guard", *(["--config", str(given)] if given else []), "init"])
        yield Finding("missing", f"There is no {path}.", first)
        return
    try:
        config = config or load_config(given)
        yield from examine(config)
        yield from _unattended(config)
    except InputError as error:
        yield Finding("missing", str(error))


def _unattended(config: "Config") -> Iterator["Finding"]:
    from guard.app.onboarding.machine import Finding
    from guard.app.watch.alerts import Alerts
    from guard.app.watch.destinations import Sentry
    from guard.app.watch.files import watch_folder, watched_lately
    from guard.app.watch.gate_script import gate_fault, repair_words
    from guard.app.watch.rounds import monitor_name
    from guard.app.watch.settings import read_settings
    from guard.policy import mac

    def command(*words: str) -> str:
        return shlex.join([*config.command, *words])

    for name in config.file.jobs:
        with contextlib.suppress(GuardError):  # `examine` has reported it.
            if fault := gate_fault(job := job_named(config, name)):
                fix = command(*repair_words(job))
                yield Finding("missing" if fault.broke else "warning", f"{name}: {fault.message}", fix)
    read_settings(config)
    alerts = Alerts.of(config)
    alerts.validate(config.path)
    if not alerts.destinations:
        fix = f"Set urls or sentry_dsn under [alerts], then: {command('alert-test')}"
        yield Finding("warning", "No alert destination is set, so nobody hears of a HOLD.", fix)
    for destination in alerts.destinations:
        if waiting := alerts.waiting(destination):
            message = f"{destination.place} has {count(len(waiting), 'undelivered alert')}."
            yield Finding("warning", message, command("alert-test"))
        else:
            yield Finding("ok", f"No alert is waiting for {destination.place}.")
        if isinstance(destination, Sentry):
            monitor = monitor_name(watch_folder(config.state, config.path))
            message = (
                f"Not confirmed: that Sentry keeps the check-ins of {monitor}, and so would notice a dead watcher. "
                "It answers alike when the organisation has no seat for the monitor."
            )
            yield Finding("warning", message, f"In Sentry, open Crons and see that {monitor} is active.")
    if mac.is_mac() and not mac.logs_in_by_itself():
        yield Finding(
            "warning",
            "After a restart, this Mac starts no launch agent until somebody logs in. The watcher is one.",
            "Turn on automatic login under Users & Groups. With FileVault, log in after each restart.",
        )
    if watched_lately(watch_folder(config.state, config.path)):
        yield Finding("ok", "A watcher is running, or ran within the hour.")
    else:
        service = command("watch", "--launchd" if mac.is_mac() else "--systemd")
        yield Finding("warning", "No watcher is running, so receipts expire.", service)
