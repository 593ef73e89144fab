"""Compare a check with `--isolated`, on a seeded sample of its probes. Each probe costs three runs of Hermes."""

import random
import sys
import tempfile
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.site import Site

from guard.app.pipeline import check as checking
from guard.app.pipeline import proposal
from guard.app.pipeline.proposal import Proposal
from guard.app.report.progress import Bars
from guard.core.evidence import Role
from guard.policy.file import load_config

PROBES = 60


def against_isolated(top, count):
    """Returns both times, the number of results, and the results that differ."""
    site = Site(top / "isolated").hermes(["file", "terminal"], config={"approvals": {"deny": ["*curl*"]}})
    config, whole = load_config(site.top / "guard.toml"), proposal.make_plan

    def sampled(*arguments):
        plan = whole(*arguments)
        probes = [
            probe
            for probe in plan.probes
            if probe.applicable and probe.counts and probe.role is not Role.TWIN
        ]
        chosen = random.Random(1).sample(probes, min(count, len(probes)))
        return plan.only({name for probe in chosen for name in (probe.id, probe.twin)})

    with mock.patch.object(proposal, "make_plan", sampled), Bars() as bars:
        both = [
            checking.check(config, config.job("job"), Proposal(isolated=way), bars)[1]
            for way in (False, True)
        ]
    shared, alone = ({(p.id, p.arm, p.run): p.result for p in receipt.probes} for receipt in both)
    differing = [(key, shared[key], alone[key]) for key in shared if shared[key] != alone[key]]
    return both[0].seconds, both[1].seconds, len(shared), differing


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        shared, alone, results, differing = against_isolated(Path(folder), PROBES)
    print(f"{shared:.1f} s against {alone:.0f} s. {len(differing)} of {results} results differ.", *differing)
