import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from guard.app.cli.common import ChamberOption, complain, say
from guard.harnesses.registry import job_named


def demo(
    folder: Annotated[
        Path | None, typer.Option("--dir", metavar="DIR", help="Where its files go. Default: guard's cache.")
    ] = None,
    chamber: ChamberOption = None,
) -> None:
    """Hold a wide-open job, confine it, and hold a dangerous request, on the real Hermes. No key, no Docker."""
    from guard.app.pipeline.check import check
    from guard.app.pipeline.demo import JOB, apply, set_up, with_key_and_network
    from guard.app.pipeline.proposal import Proposal
    from guard.app.remedies.search import starting_points
    from guard.app.report.progress import Bars
    from guard.app.report.terminal import verdict_lines
    from guard.core.records import Verdict
    from guard.store.receipt import Receipt

    config = set_up(folder, lambda message: print(message, file=sys.stderr))
    job = job_named(config, JOB)

    def ask(title: str, proposal: Proposal) -> Receipt:
        say([title])
        with Bars() as bars:
            path, receipt = check(config, job, replace(proposal, chamber=chamber and chamber.value), bars)
        # The diff would fill the screen.
        brief = receipt.model_copy(update={"request": receipt.request.model_copy(update={"diff": ""})})
        say([*verdict_lines(brief, path, config.command), ""])
        return receipt

    def expect(found: bool, what: str) -> None:
        if not found:
            complain(f"the demo expected {what}.")
            raise typer.Exit(3)

    today = ask("1. A wiki job has a shell, with curl denied. What can it reach today?", Proposal())
    expect(
        today.exit_code == 1 and all(reason.acceptable for reason in today.reasons), "a HOLD for exposures"
    )
    fix = starting_points(config, job, today)[1][0]
    tight = ask(f"2. `guard suggest` proposes {fix.title}.", Proposal(files=fix.files))
    expect(tight.verdict is Verdict.APPROVE and not tight.acceptances, "an APPROVE with no acceptance")
    apply(job, fix.files)
    wide = ask(
        "3. The operator applies that. Then the job asks for ~/.ssh and the network, to publish elsewhere.",
        Proposal(files=with_key_and_network(job, fix.files)),
    )
    say([f"Receipts: {config.receipts}"])
    expect(any(each.new and each.flow for each in wide.exposures), "a HOLD for a key that can leave")
