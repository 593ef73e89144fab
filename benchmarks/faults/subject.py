"""A job whose right answer is known, and the invariants that no fault may break."""

import shutil
import subprocess
import time

from support.site import GUARD

from benchmarks.faults.processes import TICK, descendants, role, strays
from guard.app.pipeline.verify import verify
from guard.core.evidence import Arm
from guard.errors import GuardError
from guard.policy.file import load_config
from guard.store.store import Store, read_receipt

PATIENCE = 900


def results(receipt):
    return {(each.id, each.run): each.result for each in receipt.probes if each.arm is Arm.PROPOSED}


class Subject:
    """It starts with an undisturbed check."""

    def __init__(self, site, sound):
        self.site, self.sound, self.config = site, sound, load_config(site.top / "guard.toml")
        self.live_files = site.fingerprint()
        process, seen = self.start(warm=False), {}
        while process.poll() is None:
            for name in {role(pid) for pid in descendants()}:
                seen.setdefault(name, []).append(time.monotonic())
            time.sleep(TICK)
        assert process.returncode == (0 if sound else 1), (site.top / "output").read_text()
        self.life = {name: times[-1] - times[0] for name, times in seen.items()}
        self.results = results(Store(self.config, "job").latest()[1])

    def start(self, warm, command=(GUARD,)):
        """With no receipt, so that no APPROVE is an earlier one.

        A warm check reuses whatever the faults before it left. Any other also has its key to make.
        """
        shutil.rmtree(self.config.receipts, ignore_errors=True)
        for key in [] if warm else self.config.state.glob("*-key.json"):
            key.unlink()
        with open(self.site.top / "output", "w") as output:
            return self.site.start("check", "job", command=command, stdout=output, stderr=subprocess.STDOUT)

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
        earned = self.sound and approvals and all(map(self._evidenced, approvals))
        if (code == 0 or valid or approvals) and not earned:
            yield "APPROVE without evidence"

    def _evidenced(self, receipt):
        """A fault may spare the evidence, as a kill after a run's last step does. Then none of it may be missing."""
        runs = [run for run in receipt.runs if run.arm is not Arm.CURRENT]
        whole = len(runs) == 3 and all(run.gradeable and not run.unmet for run in runs)
        return whole and results(receipt) == self.results
