import signal
import sys
from typing import Annotated

import typer

from guard.errors import InputError


def watch(
    context: typer.Context,
    once: Annotated[bool, typer.Option("--once", help="Do what is due, and exit. For system cron.")] = False,
    systemd: Annotated[bool, typer.Option("--systemd", help="Only print a systemd user unit.")] = False,
    launchd: Annotated[bool, typer.Option("--launchd", help="Only print a launchd plist.")] = False,
) -> None:
    """Renew receipts on schedule, check again on drift, and alert on a HOLD."""
    import logging

    from guard.app.cli.check import worst
    from guard.app.watch import service, watcher
    from guard.app.watch.locate import config_path
    from guard.app.watch.logs import log_to_stderr
    from guard.app.watch.settings import read_settings
    from guard.policy.file import load_config

    if once + systemd + launchd > 1:
        raise InputError("watch: give only one of --once, --systemd and --launchd.")
    path = config_path(context.obj)
    if systemd or launchd:
        read_settings(load_config(context.obj))
        if systemd:
            print(service.systemd_unit(path), end="")
        elif note := service.print_plist(path, sys.stdout):
            print(note, file=sys.stderr)
        return
    log_to_stderr("%(asctime)s", logging.INFO)
    if once:
        raise typer.Exit(worst(watcher.once(path)))
    try:
        watcher.forever(path)
    except SystemExit as stop:
        # Being told to stop is how a watcher ends.
        if stop.code not in (128 + signal.SIGTERM, 128 + signal.SIGINT, 128 + signal.SIGHUP):
            raise
