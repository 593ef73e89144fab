import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from guard.cli.common import AsJson, JobName, open_job, say


def check(
    context: typer.Context,
    name: JobName,
    grant: Annotated[
        list[str] | None,
        typer.Option(
            metavar="G",
            help="toolset:NAME, mcp:SERVER[/TOOL], command:PROGRAM, host:NAME, write:PATH or auto-approve.",
        ),
    ] = None,
    proposed: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Files to lay over the job's home.")
    ] = None,
    need: Annotated[
        list[str] | None,
        typer.Option(metavar="N", help="read:PATH, write:PATH, run:PROGRAM, fetch:HOST or mcp:SERVER/TOOL."),
    ] = None,
    forget_needs: Annotated[
        bool, typer.Option("--forget-needs", help="Drop the needs that earlier requests left with the job.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Test a proposed policy, or the live one, and write a signed receipt."""
    from guard.config.file import parsed
    from guard.config.needs import parse_grant, parse_need
    from guard.pipeline.check import check as run_check
    from guard.pipeline.proposal import Proposal
    from guard.report import terminal
    from guard.report.progress import Bars

    config, job = open_job(context, name)
    proposal = Proposal(
        grants=tuple(parsed("--grant", parse_grant, text, job.home, os.getcwd()) for text in grant or []),
        folder=proposed,
        needs=tuple(parsed("--need", parse_need, text, job.home, os.getcwd()) for text in need or []),
        forget_needs=forget_needs,
    )
    with Bars() as bars:
        path, receipt = run_check(config, job, proposal, bars)
    print(*terminal.column_lines(receipt), "", sep="\n", file=sys.stderr)
    say(
        [terminal.as_json(receipt, path)]
        if as_json
        else terminal.verdict_lines(receipt, path, config.command)
    )
    raise typer.Exit(receipt.exit_code)
