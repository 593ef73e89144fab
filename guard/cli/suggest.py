import sys
from pathlib import Path
from typing import Annotated

import typer

from guard.cli.common import AsJson, JobName, open_job, say
from guard.text import plain


def suggest(
    context: typer.Context,
    name: JobName,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the files, as --proposed takes them.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Search for the smallest change that turns the job's latest HOLD into an APPROVE. Applies nothing."""
    from guard.remedies.out import check_folder, write_folder
    from guard.remedies.search import search
    from guard.report.progress import Bars
    from guard.report.suggestion import suggestion_json, suggestion_lines

    config, job = open_job(context, name)
    if out:
        check_folder(out)
    with Bars() as bars:
        found = search(config, job, bars, lambda line: print(plain(line), file=sys.stderr, flush=True))
    best = found.best
    written = out if best.approved and best.candidate.files else None
    if written:
        write_folder(written, job.home, best.candidate.files)
    say([suggestion_json(config, found, written)] if as_json else suggestion_lines(config, found, written))
    raise typer.Exit(best.receipt.exit_code)
