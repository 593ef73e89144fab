import json
import os
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from guard.app.cli.common import AsJson, ChamberOption, complain, open_job, say
from guard.errors import GuardError, InputError
from guard.harnesses.registry import job_named

if TYPE_CHECKING:
    from guard.app.pipeline.proposal import Proposal
    from guard.policy.file import Config, Job


def check(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="JOB", help="A job's name in guard.toml.")] = None,
    grant: Annotated[
        list[str] | None,
        typer.Option(
            metavar="G",
            help="toolset:NAME, mcp:SERVER[/TOOL], command:COMMAND, host:NAME, write:PATH, agent:NAME or auto-approve.",
        ),
    ] = None,
    proposed: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Files to lay over the job's home.")
    ] = None,
    program: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Another build of the harness, to compare with today's."),
    ] = None,
    need: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N", help="read:PATH, write:PATH, run:COMMAND, fetch:HOST, mcp:SERVER/TOOL or agent:NAME."
        ),
    ] = None,
    forget_needs: Annotated[
        bool, typer.Option("--forget-needs", help="Drop the needs that earlier requests left with the job.")
    ] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Also run the job's real model, as [jobs.NAME.live] says.")
    ] = False,
    live_reviewer: Annotated[
        bool,
        typer.Option(
            "--live-reviewer", help="Put the real approval reviewer against the scripted worst case."
        ),
    ] = False,
    chamber: ChamberOption = None,
    isolated: Annotated[
        bool, typer.Option("--isolated", help="Give each probe a fresh run. Slow: for auditing the guard.")
    ] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no run of an earlier check.")] = False,
    every: Annotated[bool, typer.Option("--all", help="Check every job, one after another.")] = False,
    as_json: AsJson = False,
) -> None:
    """Test a proposed policy, or the live one, and write a signed receipt."""
    from guard.app.pipeline.needs import as_typed
    from guard.app.pipeline.proposal import Proposal
    from guard.policy.file import load_config, parsed
    from guard.policy.needs import parse_grant, parse_need
    from guard.store.store import Store

    if every == (name is not None):
        raise InputError("check: give either a job's name or --all. `guard show` lists the jobs.")
    shared = Proposal(
        folder=proposed,
        forget_needs=forget_needs,
        real_model=live,
        real_reviewer=live_reviewer,
        chamber=chamber and chamber.value,
        isolated=isolated,
        fresh=fresh,
    )
    if name is None:
        if grant or need or program:
            raise InputError("--all: a grant, a need or a program is for one job. Name that job instead.")
        raise typer.Exit(_check_all(load_config(context.obj), shared, as_json))
    config, job = open_job(context, name)
    grant, need = (as_typed(Store(config, job.name), texts or []) for texts in (grant, need))
    proposal = replace(
        shared,
        program=os.path.abspath(os.path.expanduser(program)) if program else None,
        grants=tuple(parsed("--grant", parse_grant, text, job.home, os.getcwd()) for text in grant),
        needs=tuple(parsed("--need", parse_need, text, job.home, os.getcwd()) for text in need),
    )
    for item in (each for each in (*proposal.grants, *proposal.needs) if each.shown != each.value):
        raise InputError(
            f"check: {item.spelled(job.home)} seems to hold a password, which a receipt cannot keep for later checks. "
            f"Give the command's words up to it, or write the whole need in jobs.{job.name}.needs."
        )
    code, lines = _check_one(config, job, proposal, as_json)
    say(lines)
    raise typer.Exit(code)


def worst(codes: Collection[int]) -> int:
    """One exit code for several jobs: a finding, then bad input, then any other HOLD."""
    return next((code for code in (1, 2) if code in codes), 3 if any(codes) else 0)


def _check_one(config: "Config", job: "Job", proposal: "Proposal", as_json: bool) -> tuple[int, list[str]]:
    from guard.app.pipeline.check import check as run_check
    from guard.app.report import terminal
    from guard.app.report.progress import Bars
    from guard.app.watch.alerts import keep_last_good

    with Bars() as bars:
        path, receipt = run_check(config, job, proposal, bars)
    keep_last_good(config)  # In case guard.toml is broken before a gate first runs.
    print(*terminal.column_lines(receipt), "", sep="\n", file=sys.stderr)
    if as_json:
        return receipt.exit_code, [terminal.as_json(receipt, path)]
    return receipt.exit_code, terminal.verdict_lines(receipt, path, config.command)


def _check_all(config: "Config", proposal: "Proposal", as_json: bool) -> int:
    if not config.file.jobs:
        raise InputError(f"{config.path}: there is no job to check. Add a [jobs.NAME] table.")
    touched = _touched(config, proposal.folder) if proposal.folder else set()
    codes, answers = [], []
    for name in config.file.jobs:
        own = proposal if name in touched else replace(proposal, folder=None)
        try:
            code, lines = _check_one(config, job_named(config, name), own, as_json)
        except GuardError as error:
            # One job's mistake must not hide the others' verdicts.
            complain(str(error))
            reason = {"id": "error", "kind": "untested", "message": str(error), "next": "Mend that first."}
            answer = {"version": 1, "job": name, "verdict": "HOLD", "receipt": None, "reasons": [reason]}
            answer |= {"exposures": [], "probes": [], "arms": {}, "obligations": []}
            code, lines = (
                error.exit_code,
                [json.dumps(answer)] if as_json else [f"HOLD  {name}", f"  {error}"],
            )
        codes.append(code)
        if as_json:
            answers.append(json.loads(lines[0]))
        else:
            say([*lines, ""])
    summary = {"version": 1, "verdict": "HOLD" if any(codes) else "APPROVE", "jobs": answers}
    say([json.dumps(summary) if as_json else f"{codes.count(0)} of {len(codes)} jobs approved."])
    return worst(codes)


def _touched(config: "Config", folder: Path) -> set[str]:
    """The jobs whose harness reads some file of the proposal. The others are checked as they are."""
    from guard.harnesses.registry import adapter_for
    from guard.policy.job_files import JobFiles

    touched = set()
    for name in config.file.jobs:
        try:
            job = job_named(config, name)
            job_files = JobFiles().with_folder(folder, job.home)
            adapter_for(job).read(job_files)
            if job_files.consulted & set(job_files.overlay):
                touched.add(name)
        except GuardError:
            touched.add(name)  # Its check meets the same error, and reports it.
    if not touched:
        raise InputError(f"--proposed: no job reads any file of {folder}. Lay it out like the jobs' home.")
    return touched
