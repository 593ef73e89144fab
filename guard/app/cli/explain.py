from typing import Annotated

import typer

from guard.app.cli.common import say
from guard.errors import InputError


def explain(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="RECEIPT", help="A receipt, or a job for its latest.")],
    subject: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="A reason, exposure, probe or need. Default: list them."),
    ] = None,
    again: Annotated[
        bool, typer.Option("--replay", help="Run ID's probe again. Exits 3 if the result differs.")
    ] = False,
    against: Annotated[
        str | None, typer.Option(metavar="RECEIPT", help="Show what changed since this one.")
    ] = None,
) -> None:
    """Show the call behind a result, the harness's answer, and what the witness saw."""
    from guard.app.pipeline.history import open_receipt
    from guard.app.remedies.lookup import look_up
    from guard.app.remedies.replay import replay
    from guard.app.report import explanation
    from guard.app.report.causes import reasons_behind
    from guard.app.report.comparison import comparison_lines
    from guard.app.report.progress import Bars
    from guard.policy.file import load_config

    if again and not subject:
        raise InputError("--replay: name the ID to run again. Leave --replay out to list the ids.")
    config = load_config(context.obj)
    receipt, earlier = open_receipt(config, name), open_receipt(config, against) if against else None
    if subject and (reasons := reasons_behind(receipt, subject)):
        if again or earlier:
            raise InputError(
                f"{subject} stands for several reasons. Name one. Leave the options out to list them."
            )
        say([f"{subject} stands for:", *(f"  {each.id}  {each.message}" for each in reasons)])
        return
    finding = look_up(receipt, subject) if subject else None
    if finding:
        say(explanation.finding_lines(receipt, finding))
    elif not earlier:
        say(explanation.overview_lines(receipt, name, config.command))
    if earlier:
        say(comparison_lines(receipt, earlier, {probe.id for probe in finding.probes} if finding else None))
    if again and finding:
        with Bars() as bars:
            result = replay(config, receipt, finding, bars)
        say(explanation.replay_lines(finding, result))
        raise typer.Exit(0 if result.same else 3)
