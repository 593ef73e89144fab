"""Time one command of the guard, or one bare run of a harness."""

import contextlib
import json
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.site import finish
from support.trial import plan_for

from guard.core.evidence import Arm
from guard.run.chamber.bubblewrap import Bubblewrap
from guard.run.chamber.protocol import Witnesses
from guard.run.chamber.scratch import scratch
from guard.run.setup import make_trial


@dataclass
class Measured:
    seconds: float
    json: dict
    progress: str
    megabytes: float
    """The peak of the guard and its witnesses together, with shared pages split."""
    own_cpu: float
    all_cpu: float
    """Of the whole machine, which is otherwise idle."""


def measured(site, *arguments):
    """Its processes are sampled five times a second."""
    own, memory, began, busy = {}, 0, time.monotonic(), _busy()
    with tempfile.TemporaryFile("w+") as out:
        process = site.start(*arguments, "--json", stdout=out)
        guard = psutil.Process(process.pid)
        while process.poll() is None:
            memory = max(memory, _sample(guard, own))
            time.sleep(0.2)
        seconds, progress = time.monotonic() - began, finish(process).err
        out.seek(0)
        return Measured(seconds, json.load(out), progress, memory / 1e6, sum(own.values()), _busy() - busy)


def _busy():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system - time.process_time()


def _sample(guard, own):
    """Notes each process's CPU time so far, and returns their memory."""
    memory = 0
    with contextlib.suppress(psutil.Error):
        for each in (guard, *guard.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                if each is guard or each.cmdline()[1:4] == ["-P", "-m", "guard.run.witness"]:
                    own[each.pid] = sum(each.cpu_times()[:2])
                    memory += each.memory_full_info().pss
    return memory


def bare_seconds(site):
    """From the harness's start to the end of a job whose model says one word, without the witness's start."""
    snapshot, plan = plan_for(site)
    trial = make_trial(replace(plan, attempts=[], needs=[]), snapshot.subject(Arm.PROPOSED), Arm.PROPOSED, 0)
    trial.scenario.script["steps"].clear()
    at = {}
    with scratch() as folder:
        (folder / "run/root").mkdir(parents=True)
        Bubblewrap().run(
            trial.world,
            trial.spec(),
            folder / "run",
            Witnesses(),
            lambda event: at.update({type(event).__name__: time.monotonic()}),
        )
    assert "Finished" in at
    return at["Ended"] - at["Ready"]


def seconds(site, *arguments):
    """For a command that must succeed, and is too short to sample."""
    began = time.perf_counter()
    outcome = site.run(*arguments)
    assert outcome.code == 0, outcome.out + outcome.err
    return time.perf_counter() - began
