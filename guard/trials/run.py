"""Run one trial: build its chamber, start its witness, and collect what the witness says."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import guard
from guard.chamber.protocol import Chamber
from guard.errors import ChamberError
from guard.evidence import Run
from guard.trials.observe import Event, observe, sweep
from guard.trials.setup import Trial

_GRACE_SECONDS = 60


class Witnesses:
    """The running witnesses of one check. Ending one ends its chamber."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: list[subprocess.Popen[bytes]] = []
        self.stopped = False

    def start(self, argv: list[str], **options: Any) -> subprocess.Popen[bytes]:
        with self._lock:
            if self.stopped:
                raise ChamberError("the check was interrupted")
            self._running.append(subprocess.Popen(argv, start_new_session=True, **options))
            return self._running[-1]

    def stop_all(self) -> None:
        with self._lock:
            self.stopped = True
            for process in self._running:
                _kill(process)


def run_trial(
    trial: Trial, chamber: Chamber, folder: Path, witnesses: Witnesses, tick: Callable[[], None]
) -> Run:
    began = time.monotonic()
    events, complaint = witness_events(trial, chamber, folder, witnesses, tick)
    return observe(trial, events, complaint, time.monotonic() - began)


def witness_events(
    trial: Trial, chamber: Chamber, folder: Path, witnesses: Witnesses, tick: Callable[[], None]
) -> tuple[list[Event], str]:
    """What the witness recorded, and what it complained of. The chamber's tree stays in `folder`/root."""
    root = folder / "root"
    events: list[Event] = []
    try:
        root.mkdir(parents=True)
        launch = chamber.prepare(trial.world, root)
        (folder / "spec.json").write_text(json.dumps(trial.spec(root, launch.harness)))
        witness = [*launch.network, sys.executable, "-P", "-m", "guard.witness", str(folder / "spec.json")]
        with open(folder / "errors", "w+b") as errors:
            env = {"PYTHONPATH": str(Path(guard.__file__).parent.parent), "PYTHONDONTWRITEBYTECODE": "1"}
            env |= {name: os.environ[name] for name in ("HOME", "LD_LIBRARY_PATH") if name in os.environ}
            process = witnesses.start(
                witness, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, env=env
            )
            _listen(process, trial.plan.job.table.timeout + _GRACE_SECONDS, events, tick)
            errors.seek(0)
            complaint = errors.read().decode(errors="replace")
        events += [*sweep(trial.play, root), *trial.checked(root, events)]
    except (ChamberError, OSError) as error:
        events.append({"event": "unhealthy", "error": str(error)})
        complaint = ""
    return events, complaint


def _listen(
    process: subprocess.Popen[bytes], seconds: float, events: list[Event], tick: Callable[[], None]
) -> None:
    watchdog = threading.Timer(seconds, _kill, [process])
    watchdog.daemon = True
    watchdog.start()
    try:
        assert process.stdout
        with process.stdout:
            # A line without its end was cut short by the witness's death.
            for line in (line for line in process.stdout if line.endswith(b"\n")):
                events.append(json.loads(line))
                if events[-1]["event"] == "step":
                    tick()
    finally:
        watchdog.cancel()
        _kill(process)
        process.wait()


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
