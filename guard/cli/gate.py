import sys
from typing import Annotated

import typer

from guard.cli.common import JobName, complain, open_job
from guard.errors import InputError
from guard.text import plain


def gate(
    context: typer.Context,
    name: JobName,
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...")] = None,
    hermes_script: Annotated[
        bool, typer.Option("--hermes-script", help="Print a pre-run script that gates a job inside Hermes.")
    ] = False,
) -> None:
    """Run a command only if a valid APPROVE receipt covers what is live now. Otherwise alert."""
    if hermes_script == bool(command):
        raise InputError(
            "gate: give either a command, as in `guard gate JOB -- COMMAND`, or --hermes-script."
        )
    if not command:
        from guard.watch.hermes_gate import hermes_gate

        script, steps = hermes_gate(*open_job(context, name))
        print(script, end="")
        print("To install it:", *(f"  {plain(step)}" for step in steps), sep="\n", file=sys.stderr)
        return

    import logging

    from guard.watch.gate import become, decide
    from guard.watch.locate import config_path
    from guard.watch.logs import log_to_stderr

    log_to_stderr("guard:", logging.WARNING)
    found = decide(config_path(context.obj), name, command)
    if not found.reasons:
        if found.older_guard:
            complain(f"{name}: {found.older_guard}")
        become(command)
    first, more = min(found.reasons, key=lambda reason: reason.acceptable), len(found.reasons) - 1
    complain(f"HOLD  {name}: the command was not run. {first.message}{f' And {more} more.' if more else ''}")
    complain(f"Next: {first.next}")
    raise typer.Exit(found.exit_code)
