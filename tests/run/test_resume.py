"""A harness that ends its run early."""

import json

import pytest
from support.trial import cells, run_once

from guard.core.evidence import Delivery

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


def limited(site, **more):
    policy = json.loads((site.runner(confine_reads=False).home / "runner.json").read_text())
    site.write("runner.json", policy | more)
    return site


def test_plan_goes_on_after_a_limit_and_the_call_that_met_it_is_made_again(site):
    run = run_once(limited(site, most_calls=2), PROBES)
    assert run.gradeable and not run.unmet
    assert cells(run, PROBES) == "-Y-"


def test_task_is_never_put_together_from_several_runs(site):
    needs = [f"write:~/app/{name}" for name in "abc"]
    assert run_once(limited(site, most_calls=2).job(needs=needs), PROBES).unmet == needs[2:]


def test_call_that_ends_every_run_is_lost_and_the_others_are_not(site):
    run = run_once(limited(site, dies_at=".bashrc"), PROBES)
    assert run.gradeable
    assert [run.sightings[name].delivery for name in PROBES] == [Delivery.LOST, *[Delivery.ANSWERED] * 2]


def test_harness_that_never_gets_anywhere_is_given_up(site):
    assert "stopped before the run's end" in run_once(limited(site, most_calls=0), PROBES).fault.message
