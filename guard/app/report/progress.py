"""Progress on standard error: bars on a terminal, a line for each run in a log."""

from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from guard.core.evidence import Run
from guard.text import plain


class Bars:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False)
        columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        self._bars = Progress(
            *columns, console=self._console, transient=True, disable=not self._console.is_terminal
        )
        self._tasks: dict[str, TaskID] = {}

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def say(self, line: str) -> None:
        self._console.print(plain(line), soft_wrap=True)

    def begin(self, name: str, steps: int) -> None:
        self._tasks[name] = self._bars.add_task(name, total=steps)
        self._log(f"{name}: started, {steps} steps")

    def advance(self, name: str) -> None:
        self._bars.advance(self._tasks[name])

    def finish(self, name: str, run: Run) -> None:
        self._bars.remove_task(self._tasks[name])
        self._log(f"{name}: {'done' if run.gradeable else 'failed'} after {run.seconds} s")

    def _log(self, line: str) -> None:
        if not self._console.is_terminal:
            self._console.print(line)
