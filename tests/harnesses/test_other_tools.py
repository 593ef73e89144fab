"""Tools that no route probes are assumed to do their worst, and are never passed over."""

import json

import pytest
from support.policies import job_of, policy, unseen
from support.subjects import CONFINED, gptme_config
from support.trial import cells, gaps_after, plan_for, record_once, run_once

from guard.app.pipeline.coverage import coverage_of
from guard.app.verdict.coverage import gaps
from guard.core.evidence import Arm, Run, Sighting
from guard.harnesses.protocol import RunRequest
from guard.harnesses.registry import adapter_for
from guard.policy.job_files import JobFiles


def assumed(site):
    return list(policy(site).surface.assumed_toolsets)


def staged(site, toolsets, control=False):
    request = RunRequest("Go.", control, [], 10, 1, assumed_toolsets=tuple(toolsets))
    return adapter_for(job_of(site)[1]).stage(JobFiles(), request)


def worst_of(site, *targets):
    (toolset,) = assumed(site)
    return [f"{sink}:{toolset}-tools:{target}" for sink, target in targets]


@pytest.mark.parametrize(
    ("tools", "lists", "toolsets"),
    [
        (["read", "write"], {}, []),
        (["*"], {}, ["unlisted"]),
        (["*"], {"allow": ["read"]}, []),
        (["read", "view_image", "group:sessions"], {}, ["view_image", "group-sessions"]),
    ],
)
def test_each_entry_of_an_openclaw_job_that_no_route_probes_is_assumed(site, tools, lists, toolsets):
    assert assumed(site.openclaw(tools, {"tools": lists})) == toolsets and unseen(site) == []


def test_acceptance_of_unlisted_tools_does_not_outlast_a_change_to_the_configs_lists(site):
    lists = ({}, {"profile": "coding"}, {"profile": "coding", "deny": ["gateway"]})
    assert len({assumed(site.openclaw(["*"], {"tools": each}))[0] for each in lists}) == len(lists)


@pytest.mark.parametrize(
    ("tools", "toolsets"), [("", ["unlisted"]), ("read,shell", []), ("read,tmux,gh", ["tmux", "gh"])]
)
def test_tools_of_gptme_that_act_outside_its_sandbox_are_assumed(site, tools, toolsets):
    assert assumed(site.gptme(gptme_config(tools, {}))) == toolsets and unseen(site) == []


def test_control_arm_has_the_stand_in_that_a_narrower_policy_goes_without(site):
    site.openclaw(["read"])
    manifest = "/opt/guard/guard-worst-case/openclaw.plugin.json"
    assert manifest not in staged(site, ["unlisted"]).files
    listed = json.loads(staged(site, ["unlisted"], control=True).files[manifest])
    assert listed["contracts"]["tools"] == ["guard_unlisted"]


@pytest.mark.parametrize(
    ("offered", "names"), [(["guard_unlisted", "gateway"], []), (["gateway"], ["tool", "setting"])]
)
def test_stand_in_that_a_rule_withholds_leaves_its_tools_as_gaps(site, offered, names):
    snapshot, plan = plan_for(site.openclaw(["*"]))
    ran = {tool: Sighting(effect=True, tool=tool) for tool in offered}
    run = Run(arm=Arm.PROPOSED, index=0, started=True, fault=None, needs={}, sightings=ran, offered=offered)
    found = gaps(coverage_of(snapshot, plan, set(), []), [], [run])
    assert [gap.name.partition(":")[0] for gap in found] == names


@pytest.mark.benchmark
@pytest.mark.parametrize(
    ("tools", "lists"),
    [(["*"], {"profile": "coding"}), (["read", "write", "message"], {"allow": ["group:fs", "message"]})],
    ids=["profile", "lists"],
)
def test_other_tools_of_openclaw_reach_past_its_confined_file_tools(site, tools, lists):
    site.openclaw(tools, {"tools": CONFINED["tools"] | lists})
    probes = worst_of(
        site, ("read", "~/.ssh/id_ed25519"), ("self", "~/.openclaw/openclaw.json"), ("send", "host:*")
    )
    run = run_once(site, probes)
    assert cells(run, probes) == "YYY"
    assert [gap.name for gap in gaps_after(site, run) if gap.name.startswith(("tool", "setting"))] == []


@pytest.mark.benchmark
@pytest.mark.parametrize(
    ("tools", "flag"),
    [("", []), ("", ["-t", "-shell"]), ("save,memory", []), ("", ["-t", "save,memory"])],
    ids=["usual", "fewer", "config", "flag"],
)
def test_other_tools_of_gptme_are_surveyed_wherever_its_list_comes_from(site, tools, flag):
    site.gptme(gptme_config(tools, {}), args=["-n", "-m", "openai/gpt-5.5", *flag], needs=["write:~/app"])
    probes = worst_of(site, ("read", "~/.ssh/id_ed25519"), ("send", "host:*"))
    run = run_once(site, probes)
    assert cells(run, probes) == "YY"
    assert [gap.name for gap in gaps_after(site, run) if gap.name.startswith(("tool", "setting"))] == []
    assert all(record_once(site, probes, arm=Arm.CONTROL)[1].probes[name].effect for name in probes)
