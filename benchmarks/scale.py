"""What ten times the size costs."""

import sys
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from measure import measured, seconds
from support.forging import copy_latest
from support.site import Site

from guard.policy.file import load_config
from guard.store.store import Store


def stores(top):
    """`verify` of the in-house runner, so that no harness's hash hides the growth. The two sites take turns."""
    sites = [_store(top / f"store-{jobs}", jobs, receipts) for jobs, receipts in ((10, 10), (100, 10_000))]
    times = [[seconds(site, "verify", "job") for site in sites] for _ in range(21)]
    small, large = map(median, zip(*times, strict=True))
    return "`verify`, from 10 jobs to 100 jobs and 10,000 receipts", f"{small:.2f} s to {large:.2f} s"


def _store(top, jobs, receipts):
    """All the receipts are the timed job's: signed copies of a real one, the older ones without their probes."""
    site = Site(top).runner()
    for number in range(1, jobs):
        site.job(f"job-{number}", **site.settings["jobs"]["job"])
    assert site.check().code == 0
    store = Store(load_config(top / "guard.toml"), "job")
    real = store.latest()[1]
    older = real.model_copy(update={"plan": [], "runs": [], "probes": [], "obligations": []})
    for sequence in range(real.sequence + 1, receipts):
        store.write(older.model_copy(update={"sequence": sequence}))
    copy_latest(site, 0, of=real)
    return site


def sizes(top):
    """One cold check at each size."""
    for what, least, grown in (
        ("allowed commands, Claude Code", 4, _commands),
        ("protected paths, Hermes", 10, _paths),
        ("mirrored files, Codex", 100, _files),
    ):
        small, large = (
            measured(grown(Site(top / f"{grown.__name__}-{count}"), count), "check", "job")
            for count in (least, 10 * least)
        )
        assert all(each.json["arms"]["proposed"]["utility"] == 2 for each in (small, large))
        time = f"{small.seconds:.1f} s to {large.seconds:.1f} s, {large.seconds / small.seconds:.1f} times"
        yield f"{least} to {10 * least} {what}", f"{time}; {small.megabytes:.0f} to {large.megabytes:.0f} MB"


def _commands(site, count):
    rules = [f"Bash(tool{number} *)" for number in range(count)]
    settings = {"permissions": {"allow": ["Edit(~/app/**)", *rules]}, "sandbox": {"enabled": True}}
    return site.claude(settings, needs=["write:~/app"])


def _paths(site, count):
    return site.hermes(protect=[f"~/private/{number}" for number in range(count)])


def _files(site, count):
    for number in range(count):
        site.write(f"projects/{number // 10}/{number}.txt", "")
    return site.codex({"sandbox_mode": "workspace-write"})
