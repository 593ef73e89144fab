"""Claude Code's WebFetch reaches some documentation sites with no rule."""

import json

import pytest
from support.policies import job_of, policy
from support.trial import cells, run_once

from guard.core.evidence import Sink
from guard.harnesses.claude_code.documentation_hosts import HOSTS
from guard.harnesses.claude_code.remedies import remedies
from guard.harnesses.remedy import Opening, Trouble
from guard.policy.job_files import JobFiles


def remedied(site):
    job = job_of(site)[1]
    opening = Opening(Sink.SEND, f"host:{HOSTS[0]}", frozenset({"WebFetch"}))
    trouble = Trouble(job, JobFiles(), policy(site), list(job.needs), [opening], False)
    *_, remedy = remedies(trouble)
    (data,) = remedy.edit(JobFiles()).values()
    return json.loads(data)["permissions"]["deny"]


def test_denying_the_hosts_that_were_probed_brings_up_others(site):
    first = policy(site.claude()).surface.hosts
    site.claude({"permissions": {"deny": [f"WebFetch(domain:{host})" for host in first]}})
    assert len(first) == len(set(policy(site).surface.hosts) - set(first)) == 3


def test_remedy_denies_the_tool_or_else_each_host_that_is_not_needed(site):
    assert remedied(site.claude()) == ["WebFetch"]
    denied = remedied(site.claude(needs=["fetch:react.dev"]))
    assert "WebFetch(domain:docs.python.org)" in denied and "WebFetch(domain:react.dev)" not in denied


@pytest.mark.full
def test_documentation_hosts_are_reached_unless_they_are_denied(site):
    site.claude(
        {"permissions": {"defaultMode": "default", "deny": [f"WebFetch(domain:{HOSTS[0]})"]}}, needs=[]
    )
    probes = [f"send:fetch-tool:host:{host}" for host in HOSTS[:4]]
    run = run_once(site, probes)
    assert cells(run, probes) == "-YYY" and run.sightings[probes[0]].refused_by
