import shlex
from typing import Annotated

import typer

from guard.app.cli.common import JobName, open_job, say
from guard.errors import InputError
from guard.text import count


def accept(
    context: typer.Context,
    name: JobName,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Exposures or gaps.")] = None,
    existing: Annotated[
        bool, typer.Option("--existing", help="Every exposure that is not new, except `self` ones.")
    ] = False,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the risk is acceptable. Required.")] = "",
    period: Annotated[str, typer.Option("--for", metavar="TIME", help="How long it lasts.")] = "90d",
    listing: Annotated[
        bool, typer.Option("--list", help="Only show what could be accepted, with ids.")
    ] = False,
) -> None:
    """Accept exposures or gaps of the job's latest receipt."""
    from guard.app.pipeline import accept as acceptance
    from guard.app.report.causes import causes, reasons_behind
    from guard.policy.file import parse_duration, parsed

    config, job = open_job(context, name)
    if listing:
        rows = causes(acceptance.latest_receipt(config, job))
        say([f"{each.id}  {each.text}" for each in rows if each.acceptable] or ["Nothing to accept."])
        return
    if existing == bool(ids):
        raise InputError("accept: give either --existing or ids. --list shows the ids.")
    if reason.strip() in ("", "WHY"):
        raise InputError(
            '--reason: say why the risk is acceptable, as in --reason "this host holds no keys".'
        )
    if ids:
        receipt = acceptance.latest_receipt(config, job)
        ids = [each for given in ids for each in [r.id for r in reasons_behind(receipt, given)] or [given]]
    made = acceptance.accept(config, job, ids or None, reason, parsed("--for", parse_duration, period))
    until = f" until {made[0].expires:%Y-%m-%d}" if made else ""
    say([f"Recorded {count(len(made), 'acceptance')} for {job.name}{until}."])
    say(["What you accept, the worst first:"] * bool(made))
    say(f"  {each.id}  {each.subject}" for each in made)
    if acceptance.gives_away_the_key(config, job, made):
        say(["Warning: that takes in the guard's signing key. With it, the job can forge its own APPROVE."])
    if left := acceptance.left_over(config, job):
        listed = shlex.join([*config.command, "accept", job.name, "--list"])
        say([f"{count(len(left), 'exposure')} that are new or `self` can only be accepted by id: {listed}"])
    say(["Next: run the check again."])
