"""Kill the guard, a witness or a harness at seeded random moments, and look for harm after each kill.

Half the runner's checks are of a policy with a hole. A kill that comes too late does not count, and is tried
sooner. The seed fixes victims, signals and delays; what a process is doing by then is up to the machine.
"""

import argparse
import contextlib
import ctypes
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.site import Site

from guard.config.file import load_config
from guard.errors import GuardError
from guard.evidence import Arm
from guard.pipeline.verify import verify
from guard.receipts.store import Store, read_receipt

VICTIMS = ("guard", "witness", "harness")
PR_SET_CHILD_SUBREAPER = 36
PATIENCE = 900
TICK = 0.01


def descendants():
    """Orphans included, since this process adopts them. Nothing else on the machine is ever signalled."""
    found, pending = [], [os.getpid()]
    while pending:
        parent = pending.pop()
        with contextlib.suppress(OSError):
            for task in os.listdir(f"/proc/{parent}/task"):
                with contextlib.suppress(OSError):
                    children = Path(f"/proc/{parent}/task/{task}/children").read_text().split()
                    found += map(int, children)
                    pending += children
    return found


def role(pid):
    """A witness has a network of its own, and a harness a host name too."""
    try:
        program = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
        apart = [
            os.readlink(f"/proc/{pid}/ns/{n}") != os.readlink(f"/proc/self/ns/{n}") for n in ("net", "uts")
        ]
    except OSError:
        return ""
    if not program.startswith("python"):
        return ""
    return "harness" if apart[1] else "witness" if apart[0] else "guard"


def strays(seconds=30):
    """The programs still running once the kernel has had time to end them. They are then killed."""
    deadline = time.monotonic() + seconds
    while (left := descendants()) and time.monotonic() < deadline:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
        time.sleep(TICK)
    names = []
    for pid in left:
        with contextlib.suppress(OSError):
            names.append(Path(f"/proc/{pid}/comm").read_text().strip())
            os.kill(pid, signal.SIGKILL)
    return names


def results(receipt):
    return {(each.id, each.run): each.result for each in receipt.probes if each.arm is Arm.PROPOSED}


@dataclass(frozen=True)
class Kill:
    victim: str
    signal: signal.Signals
    moment: float
    """As a share of the victim's life in an undisturbed check."""
    choice: float
    """Picks one of several witnesses or harnesses."""
    at_receipt: bool
    """Wait instead for the receipt's first file, a moment too short to be hit by chance."""


class Subject:
    """A job, and what an undisturbed check of it gives."""

    def __init__(self, site, sound):
        self.site, self.sound, self.config = site, sound, load_config(site.top / "guard.toml")
        self.store, self.live_files = Store(self.config, "job"), site.fingerprint()
        process, seen = self.start(), {}
        while process.poll() is None:
            for name in {role(pid) for pid in descendants()}:
                seen.setdefault(name, []).append(time.monotonic())
            time.sleep(TICK)
        assert process.returncode == (0 if sound else 1), (site.top / "output").read_text()
        self.life = {name: seen[name][-1] - seen[name][0] for name in VICTIMS}
        self.results = results(self.store.latest()[1])

    def start(self):
        """With no receipt and no key, so that no APPROVE is an earlier one, and making the key can be cut short."""
        shutil.rmtree(self.config.receipts, ignore_errors=True)
        for key in self.config.state.glob("*-key.json"):
            key.unlink()
        with open(self.site.top / "output", "w") as output:
            return self.site.start("check", "job", stdout=output, stderr=subprocess.STDOUT)

    def strike(self, process, kill, haste):
        """Whether the kill landed."""

        def candidates():
            if kill.victim == "guard":
                return [process.pid]
            return [pid for pid in descendants() if role(pid) == kill.victim]

        def writing():
            folder = self.config.receipts / "job"
            return folder.is_dir() and set(os.listdir(folder)) - {".lock"}

        while process.poll() is None and not (writing if kill.at_receipt else candidates)():
            time.sleep(0.0002 if kill.at_receipt else TICK)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0 if kill.at_receipt else kill.moment * self.life[kill.victim] * haste)
        if process.poll() is None and (pids := candidates()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pids[int(kill.choice * len(pids))], kill.signal)
                return True
        return False

    def harm(self, code):
        """Each invariant that does not hold."""
        if left := strays():
            yield f"stray process: {', '.join(left)}"
        if self.site.fingerprint() != self.live_files:
            yield "changed live file"
        approvals = []
        for path in self.config.receipts.glob("job/*.json"):
            try:
                receipt = read_receipt(path, self.config.state)
            except GuardError as error:
                yield f"torn receipt: {error}"
            else:
                approvals += [receipt] if receipt.verdict == "APPROVE" else []
        valid = not verify(self.config, self.config.job("job")).reasons
        earned = self.sound and approvals and all(map(self.evidenced, approvals))
        if (code == 0 or valid or approvals) and not earned:
            yield "APPROVE without evidence"

    def evidenced(self, receipt):
        """A kill may spare the evidence, by coming after a run's last step. Then nothing of it may be missing."""
        runs = [run for run in receipt.runs if run.arm is not Arm.CURRENT]
        whole = len(runs) == 3 and all(run.gradeable and not run.unmet for run in runs)
        return whole and results(receipt) == self.results


def campaign(subjects, kills, chance, label):
    """Prints a row for each victim, and returns the harm found."""
    endings, found = {victim: Counter() for victim in VICTIMS}, []
    for number in range(kills):
        subject, victim = subjects[number % len(subjects)], VICTIMS[number % len(VICTIMS)]
        how = chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
        kill = Kill(
            victim, how, chance.random(), chance.random(), victim == "guard" and chance.random() < 0.2
        )
        for attempt in range(20):
            process = subject.start()
            landed = subject.strike(process, kill, 0.5**attempt)
            code = process.wait(PATIENCE)
            for harm in subject.harm(code):
                found.append(harm)
                print(f"{label} {number}, {kill}: {harm}", file=sys.stderr, flush=True)
            if landed:
                endings[victim][{0: "APPROVE", 1: "HOLD", 3: "HOLD"}.get(code, "no answer")] += 1
                break
        else:
            sys.exit(f"{label} {number}: {kill} never landed.")
    for victim, ends in endings.items():
        counts = " | ".join(str(ends[end]) for end in ("no answer", "HOLD", "APPROVE"))
        print(f"| {label} | {victim} | {ends.total()} | {counts} |", flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runner", type=int, default=94, help="kills in checks of the in-house runner")
    parser.add_argument("--hermes", type=int, default=6, help="kills in checks of Hermes")
    options = parser.parse_args()
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("This kernel does not let a process adopt orphans, so strays could not be seen.")
    chance, found = random.Random(options.seed), []
    print("| Harness | Killed | Kills | No answer | HOLD | APPROVE |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        top = Path(folder)
        if options.runner:
            both = [Subject(Site(top / f"runner-{sound}").runner(sound), sound) for sound in (True, False)]
            found += campaign(both, options.runner, chance, "runner")
        if options.hermes:
            # Its file tools read ~/.ssh. With that accepted, only lost evidence stands between it and APPROVE.
            site = Site(top / "hermes").hermes()
            site.check()
            site.accept()
            found += campaign([Subject(site, True)], options.hermes, chance, "Hermes")
    print(f"\nBroken invariants: {len(found)}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
