from pathlib import Path
from typing import Annotated

import typer

from guard.app.cli.common import say
from guard.errors import InputError
from guard.text import count, some

fixtures = typer.Typer(
    help="List, start and test your own fixtures.", no_args_is_help=True, rich_markup_mode=None
)


@fixtures.command("list")
def list_fixtures(context: typer.Context) -> None:
    """List your fixtures and the shipped examples, with the jobs that use each."""
    from guard.plan.user_fixtures import available, examples, load
    from guard.policy.file import load_config

    config = load_config(context.obj)
    for name, path in available(config).items():
        jobs = some(job for job, table in config.file.jobs.items() if table.fixture == name)
        origin = "example" if path == examples().get(name) else "yours"
        try:
            fixture = load(path)
            summary = fixture.summary or count(len(fixture.checks), "check")
        except InputError as error:
            summary = f"Cannot be used: {error}"
        say([f"{name}  ({origin}{f', used by {jobs}' if jobs else ''})  {summary}"])


@fixtures.command()
def new(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    example: Annotated[str, typer.Option("--from", metavar="NAME", help="The fixture to copy.")] = "wiki",
) -> None:
    """Start a fixture as a copy of a working one."""
    import shlex

    from guard.app.pipeline.fixtures import new as make
    from guard.policy.file import load_config

    config = load_config(context.obj)
    say([f"Wrote {make(config, name, example)}."])
    say([f"Next: edit it, run `{shlex.join([*config.command, 'fixtures', 'test', name])}`,"])
    say([f'then add fixture = "{name}" to the job in {config.path.name}.'])


@fixtures.command()
def test(
    context: typer.Context,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Names or .toml files. Default: all.")
    ] = None,
) -> None:
    """Refuse, with exit code 2, a fixture whose check cannot fail or whose solution does not pass."""
    from guard.app.pipeline.fixtures import prove
    from guard.app.report.progress import Bars
    from guard.plan.user_fixtures import available, find
    from guard.policy.file import load_config

    config = load_config(context.obj)
    chosen = [Path(n) if n.endswith(".toml") else find(config, n, "fixtures test") for n in names or []]
    refused = False
    for path in chosen or available(config).values():
        try:
            with Bars() as bars:
                problems = prove(config, path, bars)
        except InputError as error:
            problems = [str(error)]
        say([f"{'REFUSED' if problems else 'OK'}  {path.stem}", *(f"  {problem}" for problem in problems)])
        refused |= bool(problems)
    raise typer.Exit(InputError.exit_code if refused else 0)
