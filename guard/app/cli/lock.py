from typing import Annotated

import typer


def lock(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Default: every job.")] = None,
) -> None:
    """Print, as TOML, the hashes that a receipt for the live policy must match."""
    import tomli_w

    from guard.app.pipeline.verify import live_lock, verify
    from guard.harnesses.registry import job_named
    from guard.policy.file import load_config
    from guard.store.signing import ensure_key, lock_key

    config = load_config(context.obj)
    if not lock_key(config.state):
        ensure_key(config.state)
    jobs = {}
    for job in (job_named(config, each) for each in ([name] if name else config.file.jobs)):
        live = live_lock(config, job)
        receipt = verify(config, job, lock=live).receipt
        observed = {"tools": receipt.lock.tools} if receipt else {}
        jobs[job.name] = {"id": live.id} | live.model_dump(exclude={"version"}) | observed
    print(tomli_w.dumps({"version": 1, "jobs": jobs}), end="")
