import gc
import json

import typer

from guard.app.cli.common import AsJson, JobName, open_job, say
from guard.text import count


def verify(context: typer.Context, name: JobName, as_json: AsJson = False) -> None:
    """Say whether a valid APPROVE receipt covers what is live now."""
    gc.disable()  # It ends at once, and nearly all that it makes lives until then.
    from guard.app.pipeline.verify import verify as run_verify
    from guard.app.report.terminal import shown_path

    config, job = open_job(context, name)
    found = run_verify(config, job)
    path = shown_path(found.path) if found.path else None
    if as_json:
        answer = {
            "version": 1,
            "job": job.name,
            "verdict": "HOLD" if found.reasons else "APPROVE",
            "valid": not found.reasons,
            "receipt": path,
            "older_guard": bool(found.older_guard),
            "expires": found.receipt.expires.isoformat() if found.receipt else None,
            "reasons": [reason.model_dump(mode="json") for reason in found.reasons],
        }
        recorded = (
            found.receipt.model_dump(mode="json", include={"exposures", "probes", "arms", "obligations"})
            if found.receipt
            else {}
        )
        say([json.dumps(answer | {"exposures": [], "probes": [], "arms": {}, "obligations": []} | recorded)])
    elif found.reasons:
        say([f"HOLD  {job.name}", *(f"  {reason.message}" for reason in found.reasons[:5])])
        say([f"  And {len(found.reasons) - 5} more, listed by --json."] if len(found.reasons) > 5 else [])
        say([f"  Next: {found.reasons[0].next}"])
    elif found.receipt:
        leaning = count(len(found.receipt.acceptances), "acceptance")
        say([f"APPROVE  {job.name}  (leans on {leaning})", f"  Receipt: {path}"])
        say([f"  Valid until {found.receipt.expires:%Y-%m-%d %H:%M} UTC, or until the lock drifts."])
        say([f"  {found.older_guard}"] if found.older_guard else [])
    raise typer.Exit(found.exit_code)
