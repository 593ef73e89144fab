"""Drive the watcher through a simulated year, and look for growth of the disk and for alerts lost or repeated.

The jobs are the in-house runner's, under the settings that `guard init` writes. Each round is a new start of the
watcher. A policy is really checked when it is first seen with a build; later checks file that receipt again, with
the date of the day. The disk is a real one that fills up, and the alerts go to a real server on loopback,
which is sometimes down and sometimes hangs. On some days guard.toml has a typing mistake. Run it as root.
"""

import argparse
import itertools
import logging
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import time_machine

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.inbox import Inbox
from support.site import Site
from support.watching import configure

import guard
from guard.app.pipeline import check as checking
from guard.app.pipeline.proposal import Proposal
from guard.app.pipeline.verify import live_lock
from guard.app.watch import files, rounds, watcher
from guard.errors import GuardError, InputError
from guard.policy.file import load_config
from guard.store.overruled import Overruled
from guard.store.store import Store

DISK, CONFIG = "the state disk", "guard.toml"
MISTAKES = (('"UTC"', '"UTC'), ("[alerts]", "[alert]"), ("json://", "jsno://"), ("version = 1", "version = "))
DAY = timedelta(days=1)


@dataclass(frozen=True)
class Spell:
    """Days on which something is wrong: a job's policy, the disk, guard.toml, or the alert service."""

    what: str
    days: range


def spells(chance, what, days, every, longest):
    """They never touch, and the last week is quiet, so that every alert can arrive."""
    day = 2
    while (day := day + chance.randrange(1, 2 * every)) < days - 7 - longest:
        yield Spell(what, range(day, day := day + chance.randint(1, longest)))


class Quiet:
    say = begin = advance = finish = staticmethod(lambda *_: None)


class World:
    def __init__(self, top, jobs):
        self.site, self.inbox, self.disk = Site(top / "site"), Inbox(), top / "disk"
        self.names, self.checks, self._made = [f"job-{number}" for number in range(jobs)], 0, {}
        for folder in (self.disk, Path("/dev/shm")):
            folder.mkdir(exist_ok=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "none", folder], check=True)
        self.site.run("--config", top / "init.toml", "init")
        initial = tomllib.loads((top / "init.toml").read_text())
        job = self.site.runner(start_within="off").settings["jobs"].pop("job")
        for name in self.names:
            policy = f"~/{name}.json"
            control = {"files": {policy: job["runner"]["control"]["files"]["~/runner.json"]}}
            runner = job["runner"] | {"policy": [policy], "control": control}
            self.site.settings["jobs"][name] = job | {"args": [policy, "{prompt}"], "runner": runner}
        places = {name: str(self.disk / name) for name in ("state", "receipts")}
        configure(self.site, **initial | places | {"jobs": self.site.settings["jobs"]})
        configure(self.site, timezone="UTC", alerts={"urls": [f"{self.inbox.url}?rto=2"]})
        self._sound, self._mistakes = (self.site.top / CONFIG).read_text(), itertools.cycle(MISTAKES)

    def set(self, wrong):
        for name in self.names:
            self.site.write(f"{name}.json", {"root": "~/app", "confine_reads": name not in wrong})
        (self.inbox.down if "down" in wrong else self.inbox.hang if "hung" in wrong else self.inbox.up)()
        text = self._sound.replace(*next(self._mistakes), 1) if CONFIG in wrong else self._sound
        assert (text != self._sound) == (CONFIG in wrong)
        self.site.write(CONFIG, text, self.site.top)
        if DISK in wrong:
            subprocess.run(f"/bin/cat /dev/zero >> {self.disk}/filler", shell=True, stderr=subprocess.DEVNULL)
        else:
            (self.disk / "filler").unlink(missing_ok=True)

    def upgrade(self, day):
        """The harness and the guard take turns."""
        if day % 2:
            with open(self.site.top / "runner", "a") as program:
                program.write(f"# Built on day {day}.\n")
        else:
            guard.__version__ += ".1"

    def check(self, path, name, lock):
        config, now = load_config(path), datetime.now(UTC)
        job = config.job(name)
        if (key := (name, live_lock(config, job).id)) not in self._made:
            self._made[key] = checking.trial_check(config, job, Proposal(), Quiet())
            assert not (
                odd := [each.message for each in self._made[key].reasons if each.kind != "exposure"]
            ), odd
        made, self.checks = self._made[key], self.checks + 1
        principal = made.principal.model_copy(update={"guard_version": guard.__version__})
        dated = {"created": now, "expires": now + config.valid_for, "principal": principal}
        checking.filed(
            lambda _: made.model_copy(update=dated), Store(config, name), Overruled(config, name, made.lock)
        )
        return ""

    def round(self):
        files._unsaved.clear()
        try:
            watcher.once(self.site.top / "guard.toml")
        except InputError:
            pass  # A broken guard.toml ends the round, and owes an alert.
        except GuardError as error:
            print(f"{datetime.now(UTC):%F}: {error}", file=sys.stderr)

    @property
    def megabytes(self):
        return shutil.disk_usage(self.disk).used / 1e6


@dataclass(frozen=True)
class Alert:
    about: str
    kind: str
    day: int
    text: str


def received(inbox, first):
    for hook in inbox.hooks:
        title, lines = hook["title"], hook["message"].splitlines()
        made = datetime.fromisoformat(re.findall(r"\d{4}-\d\d-\d\d", lines[-1])[-1])
        about = DISK if "Disk full" in title else title.rpartition(": ")[2]
        kind = next((word for word in ("Reminder", "Recovered") if title.startswith(word)), "Trouble")
        yield Alert(about, kind, (made.date() - first.date()).days, "\n".join([title, *lines[:-1]]))


def mistakes(troubles, alerts):
    """Each spell is owed an alert while it lasts, and then an all-clear. A reminder needs a day of silence.

    While guard.toml is broken no job is looked at, and its alert says so. A job's spell that is over by then owes none.
    """
    by_topic, blind = (
        defaultdict(list),
        {day for each in troubles if each.what == CONFIG for day in each.days},
    )
    for alert in alerts:
        by_topic[alert.about].append(alert)
    for spell in troubles:
        if spell.what not in (CONFIG, DISK) and blind.issuperset(spell.days):
            continue
        told = [each for each in by_topic[spell.what] if each.day >= spell.days.start]
        if not any(each.kind != "Recovered" and each.day in spell.days for each in told):
            yield "lost", f"{spell}"
        elif not any(each.kind == "Recovered" and each.day >= spell.days.stop for each in told):
            yield "lost", f"the end of {spell}"
    for told in by_topic.values():
        for before, after in itertools.pairwise(told):
            early = after.kind == "Reminder" and after.day <= before.day
            same = after.text == before.text or after.kind == before.kind == "Recovered"
            if early or after.day < before.day or (same and after.kind != "Reminder"):
                yield "repeated", f"{after}"


def live(top, days, jobs, seed):
    chance, world = random.Random(seed), World(top, jobs)
    every = max(2, days // 8)
    troubles = [each for name in world.names for each in spells(chance, name, days, every, 5)]
    troubles += spells(chance, DISK, days, every, 3)
    outages = list(spells(chance, "down", days, max(2, every // 3), 4))
    hangs = list(spells(chance, "hung", days, max(2, every // 3), 4))
    troubles += spells(chance, CONFIG, days, max(2, every // 2), 3)
    upgrades, sizes = range(days // 7 | 1, days - 7, days // 7 | 1), {}
    first = datetime.now(UTC).replace(hour=0, minute=5) + DAY
    with mock.patch.object(rounds, "_run_check", world.check), mock.patch.dict(os.environ, world.site.env):
        for day in range(days):
            world.set(wrong := {each.what for each in (*troubles, *outages, *hangs) if day in each.days})
            if day in upgrades:
                world.upgrade(day)
            with time_machine.travel(first + day * DAY):
                world.round()
            if DISK not in wrong:
                sizes[day] = world.megabytes
    alerts = list(received(world.inbox, first))
    found = list(mistakes(troubles, alerts))
    for kind, what in found:
        print(f"{kind}: {what}", file=sys.stderr)
    disks, typos = (sum(each.what == what for each in troubles) for what in (DISK, CONFIG))
    quarters = (max(size for day, size in sizes.items() if day < days * part / 4) for part in range(1, 5))
    rows = {
        "Days, jobs and checks": f"{days}, {jobs} and {world.checks}",
        "Policies opened and closed again": len(troubles) - disks - typos,
        "Hangs of the alert service, and broken configs": f"{len(hangs)} and {typos}",
        "Upgrades, outages of the alert service, and full disks": f"{len(upgrades)}, {len(outages)} and {disks}",
        "Most disk used by the end of each quarter": ", ".join(f"{size:.0f} MB" for size in quarters),
        "Alerts received": len(alerts),
        "Alerts lost": sum(kind == "lost" for kind, _ in found),
        "Alerts repeated without news": sum(kind == "repeated" for kind, _ in found),
    }
    print(*(f"| {what} | {figure} |" for what, figure in rows.items()), sep="\n")
    return 1 if found else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--jobs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        logging.disable(logging.WARNING)
        return live(options.inside, options.days, options.jobs, options.seed)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
        apart = ["unshare", "--mount", sys.executable, *sys.argv, "--inside", top]
        return subprocess.run(apart).returncode


if __name__ == "__main__":
    sys.exit(main())
