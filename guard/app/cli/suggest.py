import contextlib
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from guard.app.cli.common import AsJson, JobName, open_job, say
from guard.errors import InputError
from guard.text import plain


def suggest(
    context: typer.Context,
    name: JobName,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the files, as --proposed takes them.")
    ] = None,
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file for the patch, or - for standard output.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Search for the least policy that turns the job's latest HOLD into an APPROVE. Applies nothing."""
    from guard.app.onboarding.handover import hand_over
    from guard.app.remedies.out import check_folder
    from guard.app.remedies.search import search
    from guard.app.report.progress import Bars
    from guard.app.report.suggestion import Handover, suggestion_json, suggestion_lines

    config, job = open_job(context, name)
    piped = str(patch) == "-"
    if out:
        check_folder(out)
    if piped and (as_json or sys.stdout.isatty()):
        raise InputError(
            "--patch -: send it to a pipe, without --json. It may hold a secret of the job's files."
        )
    if patch and not piped and (os.path.lexists(patch) or not os.access(patch.parent, os.W_OK)):
        raise InputError(f"--patch: {patch} exists, or cannot be written. Name a new file.")
    with Bars() as bars:
        found = search(config, job, bars, lambda line: print(plain(line), file=sys.stderr, flush=True))
    best = found.best
    changed = best.approved and any(best.candidate.changes)
    handover = hand_over(config, job, best.candidate, out, patch) if changed else Handover()
    with contextlib.redirect_stdout(sys.stderr if piped else sys.stdout):
        say(
            [suggestion_json(config, found, handover)]
            if as_json
            else suggestion_lines(config, found, handover)
        )
    if piped and handover.patch:
        sys.stdout.buffer.write(handover.patch.data)
    raise typer.Exit(best.receipt.exit_code)
