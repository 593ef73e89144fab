from pathlib import Path
from typing import Annotated

import typer

from guard.app.cli.common import say


def init(
    context: typer.Context,
    home: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The HOME that the jobs run with. Default: yours.")
    ] = None,
    crontab: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A crontab to read. Default: your own.")
    ] = None,
) -> None:
    """Find the jobs on this machine, and write a guard.toml and a key. Overwrites nothing."""
    from guard.app.onboarding.initial import initialise

    say(initialise(context.obj, home, crontab))
