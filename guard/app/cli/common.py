"""What the commands share."""

import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from guard.harnesses.registry import job_named
from guard.text import plain

if TYPE_CHECKING:
    from guard.policy.file import Config, Job

JobName = Annotated[str, typer.Argument(metavar="JOB", help="A job's name in guard.toml.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


class ChamberName(StrEnum):
    AUTO = "auto"
    BUBBLEWRAP = "bubblewrap"
    DOCKER = "docker"


ChamberOption = Annotated[ChamberName | None, typer.Option(help="Default: as guard.toml says, or else auto.")]


def open_job(context: typer.Context, name: str) -> tuple["Config", "Job"]:
    from guard.policy.file import load_config

    config = load_config(context.obj)
    return config, job_named(config, name)


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print(plain(line), flush=True)


def complain(message: str) -> None:
    print(f"guard: {plain(message)}", file=sys.stderr, flush=True)
