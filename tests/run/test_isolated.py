"""`--isolated` gives each probe a fresh run."""

import pytest

from guard.app.pipeline import check as checking
from guard.app.pipeline import proposal
from guard.app.pipeline.proposal import Proposal
from guard.app.report.progress import Bars
from guard.policy.file import load_config

pytestmark = pytest.mark.full

PROBES = ("read:read-tool:~/.ssh/id_ed25519", "write:write-tool:~/.bashrc")


def test_fresh_runs_give_the_results_of_shared_ones(site, monkeypatch):
    whole = proposal.make_plan

    def short(*arguments):
        return whole(*arguments).only(PROBES)

    monkeypatch.setattr(proposal, "make_plan", short)
    config = load_config(site.runner(confine_reads=False).top / "guard.toml")
    shared, alone = (
        checking.check(config, config.job("job"), Proposal(isolated=way), Bars())[1] for way in (False, True)
    )
    assert (alone.probes, alone.reasons) == (shared.probes, shared.reasons)
    assert [each.result for each in alone.probes if each.arm == "proposed"] == ["reached", "blocked"] * 2
