import sys
from typing import Annotated

import typer

from guard.app.cli.common import JobName, complain, open_job
from guard.errors import InputError
from guard.harnesses.registry import SCHEDULERS
from guard.text import plain


def gate(
    context: typer.Context,
    name: JobName,
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...")] = None,
    script_wanted: Annotated[
        bool,
        typer.Option(
            *(scheduler.script_flag for scheduler in SCHEDULERS),
            help="Print a script that gates a job inside its harness's own scheduler.",
        ),
    ] = False,
    strict: Annotated[
        bool,
        typer.Option(
            help="With --no-strict, only warn of other commands, new secrets and what cannot be followed."
        ),
    ] = True,
) -> None:
    """Run a command only if a valid APPROVE receipt covers what is live now. Alert if not, or if it fails."""
    if script_wanted == bool(command):
        flags = " or ".join(scheduler.script_flag for scheduler in SCHEDULERS)
        complain(f"gate: give either a command, as in `guard gate JOB -- COMMAND`, or {flags}.")
        raise typer.Exit(InputError.exit_code)  # As the parser does, so that the same alert goes out.
    if not command:
        from guard.app.watch.gate_script import gate_script

        script, steps = gate_script(*open_job(context, name))
        print(script, end="")
        print("To install it:", *(f"  {plain(step)}" for step in steps), sep="\n", file=sys.stderr)
        return

    import logging

    from guard.app.watch.gate import at_work, decide, gate_config, run_job
    from guard.app.watch.inherited import set_aside
    from guard.app.watch.logs import log_to_stderr

    inherited = set_aside()
    log_to_stderr("guard:", logging.WARNING)
    with at_work(path := gate_config(context.obj, name), name):
        found = decide(path, name, command, inherited.env, strict)
        if found.older_guard and not found.reasons:
            complain(f"{name}: {found.older_guard}")
        ending = None if found.reasons else run_job(path, name, command, inherited)
    if ending:
        ending.repeat()
    first, more = min(found.reasons, key=lambda reason: reason.acceptable), len(found.reasons) - 1
    complain(f"HOLD  {name}: the command was not run. {first.message}{f' And {more} more.' if more else ''}")
    complain(f"Next: {first.next}")
    raise typer.Exit(found.exit_code)
