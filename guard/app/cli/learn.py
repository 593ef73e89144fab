from pathlib import Path
from typing import Annotated

import typer

from guard.app.cli.common import AsJson, JobName, open_job, say
from guard.errors import InputError


def learn(
    context: typer.Context,
    name: JobName,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a fixture that replays the job's calls.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List what a job needs, from its own past runs, and the permissions that it never used."""
    from guard.app.launches.lines import prompt_of
    from guard.app.onboarding import learned_report
    from guard.app.onboarding.learned_fixture import write_fixture
    from guard.app.onboarding.learning import Learner

    config, job = open_job(context, name)
    learner = Learner(config, job)
    learned = learner.learn(prompt_of(job))
    if not learned.runs:
        advice = "Let the job run once, or list its needs in guard.toml."
        raise InputError(
            " ".join([f"{name}: no history of its runs in {learned.place}.", *learned.notes, advice])
        )
    if out:
        write_fixture(learner, learned, out)
    if as_json:
        say([learned_report.as_json(job, learned, out)])
    else:
        say(learned_report.as_lines(config, job, learned, out))
