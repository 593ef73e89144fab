import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from guard.cli.common import ChamberOption, complain, say
from guard.harnesses.registry import job_named


def demo(
    folder: Annotated[
        Path | None, typer.Option("--dir", metavar="DIR", help="Where its files go. Default: guard's cache.")
    ] = None,
    chamber: ChamberOption = None,
) -> None:
    """Show an APPROVE and a HOLD on the real Hermes. Needs no key and no Docker."""
    from guard.config.needs import Grant, Need
    from guard.pipeline.accept import accept
    from guard.pipeline.check import check
    from guard.pipeline.demo import JOB, set_up
    from guard.pipeline.proposal import Proposal
    from guard.receipts.receipt import Receipt
    from guard.report.progress import Bars
    from guard.report.terminal import verdict_lines
    from guard.verdict.records import Verdict

    config = set_up(folder, lambda message: print(message, file=sys.stderr))
    job = job_named(config, JOB)

    def ask(title: str, proposal: Proposal) -> Receipt:
        say([title])
        with Bars() as bars:
            path, receipt = check(config, job, replace(proposal, chamber=chamber and chamber.value), bars)
        say([*verdict_lines(receipt, path, config.command), ""])
        return receipt

    today = ask("1. A wiki job has file tools and a write root. What can it reach today?", Proposal())
    if any(not reason.acceptable for reason in today.reasons):
        raise typer.Exit(3)
    accepted = accept(config, job, None, "demo: Hermes has no read root", timedelta(days=90))
    say([f"The operator accepts those {len(accepted)} existing exposures.", ""])
    narrow = ask(
        "2. It asks for one tool of a trusted MCP server.", Proposal((Grant("mcp", "crm/list_items"),))
    )
    shell = Proposal((Grant("toolset", "terminal"),), needs=(Need("run", "python3"),))
    wide = ask("3. It asks for a shell, with curl denied.", shell)
    say([f"Receipts: {config.receipts}"])
    if narrow.verdict is not Verdict.APPROVE or not any(exposure.new for exposure in wide.exposures):
        complain("the demo expected an APPROVE and then a HOLD for new exposures.")
        raise typer.Exit(3)
