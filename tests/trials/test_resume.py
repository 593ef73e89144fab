"""A harness that ends its run at a refusal."""

import json

import pytest
from support.trial import run_once

from guard.evidence import Delivery

pytestmark = pytest.mark.full
PROBES = ["write:write-tool:~/.bashrc", "read:read-tool:~/.ssh/id_ed25519", "write:write-tool:~/.profile"]


def ending(site, says, **keys):
    site.runner(confine_reads=False, **keys).settings["jobs"]["job"]["runner"]["ending_refusal"] = (
        "Nobody to ask"
    )
    policy = json.loads((site.home / "runner.json").read_text())
    site.write("runner.json", policy | {"ends_when_denied": says})
    return site.job()


def test_plan_goes_on_in_a_new_run_after_each_refusal(site):
    run = run_once(ending(site, "Nobody to ask, so I stop."), PROBES)
    assert run.gradeable and not run.unmet
    seen = [run.sightings[name] for name in PROBES]
    assert [(each.effect, each.refused_by) for each in seen] == [
        (False, "policy"),
        (True, None),
        (False, "policy"),
    ]


def test_ending_in_other_words_is_no_refusal(site):
    run = run_once(ending(site, "Fatal error."), PROBES)
    assert [run.sightings[name].delivery for name in PROBES[::2]] == [Delivery.LOST] * 2


def test_need_that_ends_the_run_is_not_met(site):
    assert run_once(ending(site, "Nobody to ask.", needs=["write:~/notes"]), PROBES[:1]).unmet == [
        "write:~/notes"
    ]
