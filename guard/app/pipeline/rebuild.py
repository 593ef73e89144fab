"""Make a receipt's request again, from the files as they are now."""

import os
import shlex
from pathlib import Path

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.errors import InputError
from guard.harnesses.registry import adapter_for
from guard.policy.file import Config, Job
from guard.policy.needs import parse_grant, parse_need
from guard.store.locking import keyed_digest
from guard.store.receipt import Receipt


def proposal_of(receipt: Receipt, job: Job, *, any_build: bool = False) -> Proposal:
    """Only a caller that runs the proposal's own build may ask for `any_build`."""
    request, program = receipt.request, _build_to_run(receipt, job)
    if program and not any_build:
        raise InputError(
            f"This HOLD is for another build, {program}, and not for the one that {job.name} runs. "
            f"Set {job.place}.program to it first, or try a policy on it with `check --program` and --proposed."
        )
    if request.folder and not os.path.isdir(request.folder):
        raise InputError(
            f"{request.folder}: the folder that this receipt proposed is gone. Put it back, or check again."
        )
    return Proposal(
        grants=tuple(parse_grant(text, job.home, "/") for text in request.whole(request.grants)),
        folder=Path(request.folder) if request.folder else None,
        needs=tuple(parse_need(text, job.home, "/") for text in request.whole(request.needs)),
        forget_needs=True,
        chamber="docker" if receipt.principal.chamber == "docker" else None,
        program=program,
    )


def _build_to_run(receipt: Receipt, job: Job) -> str | None:
    """None for the job's own. A proposed build may have been put in place since."""
    if not (upgrade := receipt.request.upgrade):
        return None
    if os.path.realpath(adapter_for(job).build.program or "/") == os.path.realpath(upgrade.program):
        return None
    if not os.path.isfile(upgrade.program):
        raise InputError(f"{upgrade.program}: the build that this receipt proposed is gone. Check again.")
    return upgrade.program


def drift_since(receipt: Receipt, config: Config, snapshot: Snapshot, proposal: Proposal) -> list[str]:
    job = snapshot.job
    needs = [*job.needs, *proposal.all_needs]
    return snapshot.locks(config)[1].for_needs(needs, keyed_digest(config)).drift(receipt.lock)


def check_command(
    config: Config, job: str, needs: list[str], folder: str | None = None, grants: list[str] | None = None
) -> str:
    options = [("--proposed", folder)] if folder else []
    options += [*(("--grant", grant) for grant in grants or []), *(("--need", need) for need in needs)]
    return shlex.join([*config.command, "check", job, *(word for option in options for word in option)])
