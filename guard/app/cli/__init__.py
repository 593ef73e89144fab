"""The command line: parse, call, print. Imports are late, since `verify` runs before every job."""

import gc
import importlib
import os
import re
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

import guard
from guard.app.cli.common import complain
from guard.errors import GuardError, InputError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _add_commands(arguments: list[str]) -> None:
    """Each module here holds the command, or the group of commands, of its own name.

    Building them all would slow `verify` by a tenth, so when one is plainly asked for it is the only one.
    """
    names = sorted({path.stem for path in Path(__file__).parent.glob("[a-z]*.py")} - {"common"})
    asked = arguments[2:3] if arguments[:1] == ["--config"] else arguments[:1]
    for name in [name for name in names if [name.replace("_", "-")] == asked] or names:
        command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        print(f"guard {guard.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    config: Annotated[
        Path | None,
        # The command itself reports a file that cannot be read, so that a gate's alert names the real cause.
        typer.Option(metavar="FILE", readable=False, help="Default: ./guard.toml, then your config folder."),
    ] = None,
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Test a permission on the real agent harness before an unattended job gets it.

    Exit codes: 0 APPROVE or valid; 1 HOLD for an exposure or a broken job; 3 any other HOLD; 2 bad input.
    """
    context.obj = config


def _stop(number: int, frame: FrameType | None) -> None:
    """Unwind, so that chambers are removed. A second signal must not cut that short."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    complain("interrupted.")
    raise SystemExit(128 + number)


def _open_streams() -> None:
    """A crontab line may close a stream, as with `2>&-`. Its number must not go to the next file that is opened."""
    while (free := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(free, True)
    os.close(free)
    for number, name in ((1, "stdout"), (2, "stderr")):
        stream = getattr(sys, name) or os.fdopen(number, "w")
        stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)


def _is_bad_usage(ending: SystemExit) -> bool:
    """The parser exits as a job with bad input does. Someone at a terminal has read its complaint."""
    by_parser = ending.code == InputError.exit_code and not isinstance(ending.__context__, typer.Exit)
    return by_parser and not os.isatty(2)


def main() -> None:
    # Most objects come from imports and live to the end. Searching them for cycles only costs time.
    gc.set_threshold(50_000)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    _open_streams()
    own = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
    # The parser would quote such a word whole, and its value may be a password.
    assigned = [word for word in own if re.match(r"[A-Z_][A-Z_\d]*=", word)] if "gate" in own else []
    own = [word for word in own if word not in assigned]
    fault = "its standard input is a folder. Give it a file" * ("GUARD_INPUT_IS_A_FOLDER" in os.environ)
    try:
        if fault:
            complain(f"{fault}.")
            sys.exit(InputError.exit_code)
        for word in assigned:
            complain(f"gate: {word.partition('=')[0]} is a variable. Put it before `guard`.")
            sys.exit(InputError.exit_code)
        _add_commands(sys.argv[1:])
        app(prog_name="guard")
    except SystemExit as ending:
        if ending.code == InputError.exit_code and ("gate" in own[:3] or "--" in sys.argv):
            from guard.app.watch.gate import tell_of_bad_usage

            tell_of_bad_usage(own, fault)
        elif "watch" in own[:3] and _is_bad_usage(ending):
            from guard.app.watch.locate import config_among, config_path
            from guard.app.watch.watcher import tell_of_fault

            tell_of_fault(config_path(config_among(own)), "its own arguments are wrong")
        raise
    except GuardError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except Exception as error:
        if os.environ.get("GUARD_DEBUG"):
            import traceback

            traceback.print_exc()
        complain(f"internal error, so nothing is approved: {error!r}. Set GUARD_DEBUG=1 to see where.")
        sys.exit(3)
    finally:
        gc.freeze()
