import sys
from pathlib import Path
from typing import Annotated

import typer

from guard.errors import InputError
from guard.text import plain


def report(
    context: typer.Context,
    receipt: Annotated[
        str | None,
        typer.Argument(metavar="[RECEIPT]", help="A receipt, or a job for its latest. Default: every job."),
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="One self-contained page.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="For a pull request.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="For CI.")] = None,
) -> None:
    """Write a report. FILE may be - for standard output. With no option, print Markdown."""
    from guard.app.pipeline.history import open_receipt, standings
    from guard.app.report import pages
    from guard.app.report.junit import junit as as_junit
    from guard.app.report.summary import summarise
    from guard.policy.file import load_config

    config = load_config(context.obj)
    subject = summarise(open_receipt(config, receipt), config.command) if receipt else standings(config)
    markdown = markdown or (None if html or junit else Path("-"))
    for flag, path, render in (
        ("--html", html, pages.html),
        ("--markdown", markdown, pages.markdown),
        ("--junit", junit, as_junit),
    ):
        if path == Path("-"):
            sys.stdout.buffer.write(render(subject).encode())
        elif path:
            _write(flag, path, render(subject))


def _write(flag: str, path: Path, text: str) -> None:
    # `report --html RECEIPT` is an easy slip, and must not cost the receipt.
    if path.suffix in (".json", ".toml"):
        raise InputError(f"{flag}: {path} is no name for a report. Write: report RECEIPT {flag} FILE")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"{flag}: {path}: {error.strerror}. Name a file that you can write.") from None
    print(plain(f"Wrote {path}."), file=sys.stderr)
