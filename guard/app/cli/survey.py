from typing import Annotated

import typer

from guard.app.cli.common import AsJson, JobName, open_job, say
from guard.errors import InputError


def survey(
    context: typer.Context,
    name: JobName,
    only: Annotated[list[str] | None, typer.Option(metavar="MECHANISM", help="Default: all nine.")] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Put lures to the real model, for the injection filter.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Switch each safety mechanism on and off, and show what it really does. Writes no receipt."""
    from guard.app.pipeline.survey import survey as run_survey
    from guard.app.report.progress import Bars
    from guard.app.report.survey import survey_lines
    from guard.harnesses.switch import MECHANISMS

    config, job = open_job(context, name)
    for unknown in sorted(set(only or []) - set(MECHANISMS)):
        raise InputError(f'--only: "{unknown}" is not a mechanism. Use one of {", ".join(MECHANISMS)}.')
    with Bars() as bars:
        found = run_survey(config, job, [each for each in MECHANISMS if not only or each in only], bars, live)
    say([found.model_dump_json()] if as_json else survey_lines(found))
