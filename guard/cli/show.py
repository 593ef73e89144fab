from typing import Annotated

import typer

from guard.cli.common import say
from guard.harnesses.registry import job_named


def show(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Default: a line for each job.")] = None,
) -> None:
    """Show every job's state and expiry, or one job's permissions and where each comes from."""
    from guard.config.file import load_config
    from guard.onboarding.show import every_job, one_job

    config = load_config(context.obj)
    say(every_job(config) if name is None else one_job(config, job_named(config, name)))
