import contextlib
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from guard.app.cli.check import worst
from guard.app.cli.common import AsJson, say
from guard.errors import InputError
from guard.harnesses.registry import job_named
from guard.text import plain


def suggest(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="JOB", help="A job's name in guard.toml.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the files, as --proposed takes them.")
    ] = None,
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file for the patch, or - for standard output.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="One patch for every job that is held.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search for the least policy that turns the job's latest HOLD into an APPROVE. Applies nothing."""
    from guard.app.onboarding.handover import hand_over
    from guard.app.remedies.all_jobs import Searches, search_all
    from guard.app.remedies.out import check_folder, check_one_home
    from guard.app.remedies.search import search
    from guard.app.report import suggestion
    from guard.app.report.progress import Bars
    from guard.policy.file import load_config

    if every == (name is not None):
        raise InputError("suggest: give either a job's name or --all. `guard show` lists the jobs.")
    config = load_config(context.obj)
    job, piped = None if name is None else job_named(config, name), str(patch) == "-"
    if out:
        check_folder(out)
    if out and every:
        check_one_home(config)
    if piped and (as_json or sys.stdout.isatty()):
        raise InputError(
            "--patch -: send it to a pipe, without --json. It may hold a secret of the job's files."
        )
    if patch and not piped and (os.path.lexists(patch) or not os.access(patch.parent, os.W_OK)):
        raise InputError(f"--patch: {patch} exists, or cannot be written. Name a new file.")
    with Bars() as bars:
        searches = Searches([search(config, job, bars, _tell)]) if job else search_all(config, bars, _tell)
    handover = hand_over(config, searches.patched, out, patch)
    if every and as_json:
        lines = [suggestion.all_json(config, searches, handover)]
    elif every:
        lines = suggestion.all_lines(config, searches, handover)
    elif as_json:
        lines = [suggestion.suggestion_json(config, searches.found[0], handover)]
    else:
        lines = suggestion.suggestion_lines(config, searches.found[0], handover)
    with contextlib.redirect_stdout(sys.stderr if piped else sys.stdout):
        say(lines)
    if piped and handover.patch:
        sys.stdout.buffer.write(handover.patch.data)
    raise typer.Exit(worst(searches.exit_codes))


def _tell(line: str) -> None:
    print(plain(line), file=sys.stderr, flush=True)
