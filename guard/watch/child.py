"""Run a command as if this process had become it, and still learn how it ended."""

import contextlib
import ctypes
import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from guard.harnesses.launcher import text_of

_STOPPING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_PASSED_ON = (*_STOPPING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Ending:
    code: int
    """The exit code, or minus the number of the signal that ended the command."""
    asked_to_stop: bool

    def __str__(self) -> str:
        return f"exit code {self.code}" if self.code >= 0 else f"signal {-self.code}"

    def repeat(self) -> NoReturn:
        """End this process in the same way."""
        if self.code < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with contextlib.suppress(OSError):  # SIGKILL takes no handler.
                signal.signal(-self.code, signal.SIG_DFL)
            signal.raise_signal(-self.code)
        os._exit(self.code if self.code >= 0 else 128 - self.code)


def run_child(command: list[str], env: dict[str, str]) -> Ending:
    """The command gets our streams and our signals. Raises OSError or ValueError if it cannot be executed."""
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
    try:
        started = _start(command, env)
        child, early = started, list(received)
        for number in early:
            child.send_signal(number)
        return Ending(child.wait(), any(number in _STOPPING for number in received))
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _start(command: list[str], env: dict[str, str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command, env=env, close_fds=False, preexec_fn=_die_with_parent())
    except OSError as error:
        if error.errno != errno.ENOEXEC or not text_of(script := shutil.which(command[0]) or ""):
            raise
        # As any shell does with a script that names no interpreter.
        return _start(["/bin/sh", script, *command[1:]], env)


def _die_with_parent() -> Callable[[], object] | None:
    """SIGKILL cannot be passed on. Linux can send it for us."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _in_foreground() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
