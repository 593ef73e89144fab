"""Run a command as if this process had become it, and still learn how it ended."""

import contextlib
import ctypes
import errno
import os
import resource
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NoReturn

from guard.app.watch.inherited import Inherited
from guard.harnesses.launcher import text_of

_STOPPING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
OVERDUE_HOURS: float = 6
"""A harness may wait for its provider for ever."""
_PASSED_ON = (*_STOPPING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


@dataclass(frozen=True)
class Ending:
    code: int
    """The exit code, or minus the number of the signal that ended the command."""
    stopped_by: signal.Signals | None = None
    """A signal to stop that was passed on to it."""

    @property
    def by_keyboard(self) -> bool:
        return self.stopped_by in _FROM_KEYBOARD and _in_foreground()

    @property
    def failure(self) -> str:
        """Empty when the command ran to a good end."""
        if self.stopped_by:
            return f"was stopped by {self.stopped_by.name}"
        return (
            f"ended with {'exit code' if self.code > 0 else 'signal'} {abs(self.code)}" if self.code else ""
        )

    def repeat(self) -> NoReturn:
        """End this process in the same way."""
        if self.code < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with contextlib.suppress(OSError):  # SIGKILL takes no handler.
                signal.signal(-self.code, signal.SIG_DFL)
            signal.raise_signal(-self.code)
        os._exit(self.code if self.code >= 0 else 128 - self.code)


def run_child(
    command: list[str], inherited: Inherited, if_killed: list[str], if_overdue: Callable[[], None]
) -> Ending:
    """The command gets our streams and our signals. Raises OSError or ValueError if it cannot be executed.

    SIGKILL cannot be passed on. If it ends this process, a sentinel kills the command and runs `if_killed`.
    """
    received: list[int] = []
    child: subprocess.Popen[bytes] | None = None

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        # A terminal sends its keys to the command too, and a harness takes a second Ctrl-C for "quit at once".
        if child and not (number in _FROM_KEYBOARD and _in_foreground()):
            child.send_signal(number)

    # A signal that is ignored, as under nohup, stays so for the command.
    handled = [number for number in _PASSED_ON if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in handled}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # While it is ignored, no child can be waited for.
    try:
        with _sentinel(if_killed) as line:
            started = _start(command, inherited)
            os.write(line, b"%d " % started.pid)
            child, early = started, list(received)
            for number in early:
                child.send_signal(number)
            try:
                child.wait(OVERDUE_HOURS * 3600)
            except subprocess.TimeoutExpired:
                if_overdue()
            return Ending(child.wait(), next((each for each in _STOPPING if each in received), None))
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _start(command: list[str], inherited: Inherited) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command, env=inherited.env, umask=inherited.umask, close_fds=False)
    except OSError as error:
        if error.errno != errno.ENOEXEC or not text_of(script := shutil.which(command[0]) or ""):
            raise
        # As any shell does with a script that names no interpreter.
        return _start(["/bin/sh", script, *command[1:]], inherited)


@contextlib.contextmanager
def _sentinel(last_resort: list[str]) -> Iterator[int]:
    """Yields a pipe for the command's process id. If the pipe closes with nothing after that, we were killed."""
    reading, writing = os.pipe()
    if not (sentinel := os.fork()):
        try:
            os.setsid()  # So that it outlives a kill of our process group.
            os.close(writing)
            with open(reading, "rb") as pipe:
                said = pipe.read().split()
            if b"ended" not in said:
                with contextlib.suppress(OSError, IndexError):
                    os.kill(int(said[0]), signal.SIGKILL)
                os.execve(last_resort[0], last_resort, os.environ)
        finally:
            os._exit(0)
    try:
        yield writing
    finally:
        os.write(writing, b"ended")
        os.close(writing)
        os.close(reading)
        os.waitpid(sentinel, 0)


def blank_variables(*names: str) -> None:
    """Other processes can read the variables that this one started with. `os.environ` keeps its own copies."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    for name in (name for name in names if name in os.environ):
        ctypes.memset(getenv(name.encode()), ord("x"), len(os.fsencode(os.environ[name])))


def _in_foreground() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
