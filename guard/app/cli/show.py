from typing import Annotated

import typer

from guard.app.cli.common import say
from guard.harnesses.registry import job_named


def show(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Default: a line for each job.")] = None,
) -> None:
    """Show every job's state and expiry, or one job's permissions and where each comes from."""
    from guard.app.onboarding.show import every_job, one_job
    from guard.policy.file import load_config

    config = load_config(context.obj)
    say(every_job(config) if name is None else one_job(config, job_named(config, name)))
