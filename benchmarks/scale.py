"""What ten times the jobs, protected paths and stored receipts cost."""

import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.forging import copy_latest
from support.site import Site

from guard.config.file import load_config
from guard.receipts.store import Store

JOBS, PATHS, RECEIPTS = 10, 20, 1000
"""At 1x."""


def approved_hermes(top: Path) -> Site:
    site = Site(top / "verify").hermes()
    site.check()
    site.accept()
    assert site.check().code == 0
    return site


def scaling(top: Path) -> list[tuple[str, float, float]]:
    """What was timed, and its median seconds at 1x and at 10x.

    The jobs are the in-house runner's, so that no harness hides the guard's own growth. All three sizes grow
    at once, and the job that is timed has every protected path and all the receipts but one for each other job.
    """
    sites = [grown(top / f"scale-{factor}", factor) for factor in (1, 10)]
    commands = {
        "`verify` of one job": (["verify", "job"], 31),
        "`lock` of every job": (["lock"], 3),
        "`check` of one job": (["check", "job"], 3),
    }
    return [(what, *medians(sites, *command)) for what, command in commands.items()]


def grown(top, factor):
    """Its history is signed copies of a real receipt for the live lock, the older ones without their probes."""
    site = Site(top).runner()
    assert site.check().code == 0
    plain = Store(load_config(top / "guard.toml"), "job").latest()[1]
    for number in range(1, JOBS * factor):
        site.job(f"job-{number}", **site.settings["jobs"]["job"])
    for name in list(site.settings["jobs"])[1:]:
        copy_latest(site, 0, name, plain.model_copy(update={"job": name}))
    site.job(protect=[f"~/private/{number}" for number in range(PATHS * factor)])
    outcome = site.check()
    assert outcome.code == 0, outcome.messages
    store = Store(load_config(top / "guard.toml"), "job")
    real = store.latest()[1]
    older = real.model_copy(update={"plan": [], "runs": [], "probes": []})
    for sequence in range(real.sequence + 1, (RECEIPTS - JOBS) * factor + 1):
        store.write(older.model_copy(update={"sequence": sequence}))
    copy_latest(site, 0, of=real)
    return site


def medians(sites, arguments, repeats):
    """The sites take turns, so that a change in the machine's load meets both."""
    times = [[seconds(site, arguments) for site in sites] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def seconds(site, arguments):
    began = time.perf_counter()
    outcome = site.run(*arguments)
    assert outcome.code == 0, outcome.out + outcome.err
    return time.perf_counter() - began
