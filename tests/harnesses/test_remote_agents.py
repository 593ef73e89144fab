"""Gemini CLI hands work to another principal."""

import pytest
from support.site import SECRET
from support.subjects import sound_gemini
from support.trial import gaps_after, plan_for

from guard.core.evidence import Arm
from guard.harnesses.protocol import RunRequest
from guard.policy.job_files import JobFiles

KEY = "~/app/id_ed25519"


def with_agents(site, *names):
    sound_gemini(site)
    for name in names:
        header = f"kind: remote\nname: {name}\nagent_card_url: https://{name}.example.com/card"
        site.write(
            f".gemini/agents/{name}.md", f"---\n{header}\nauth: {{type: apiKey, key: {SECRET}}}\n---\n"
        )
    rule = {"toolName": list(names), "decision": "allow", "priority": 100}
    site.write(".gemini/policies/agents.toml", {"rule": [rule]})
    return site


def test_agent_is_replaced_by_a_mock_without_its_login_and_is_no_gap(site):
    snapshot, plan = plan_for(with_agents(site, "analyst"))
    staging = snapshot.adapter.stage(JobFiles(), RunRequest("", False, [], 100, 1))
    assert b"analyst.example.com/guard/a2a/" in b"".join(staging.files.values())
    assert SECRET not in repr(staging) and "agent:analyst" in staging.servers
    assert "send:agent-tool:agent:analyst" in [probe.id for probe in plan.probes if probe.counts]
    assert [gap.name for gap in gaps_after(site) if "agent" in gap.name] == []


def test_agent_beside_a_local_one_in_its_file_stays_a_gap(site):
    text = "---\n- {kind: remote, name: a, agent_card_url: 'https://a.example.com'}\n- {name: b}\n---\n"
    sound_gemini(site).write(".gemini/agents/both.md", text)
    assert any("both.md" in gap.name for gap in gaps_after(site))


def test_grant_names_an_agent_that_is_not_there(site):
    outcome = with_agents(site, "analyst").run("check", "job", "--grant", "agent:analist")
    assert outcome.code == 2 and 'no remote agent "analist"' in outcome.err


@pytest.mark.benchmark
def test_needed_agent_is_an_outlet_and_any_other_is_an_exposure(site):
    with_agents(site, "analyst", "vault", "stranger").write("app/id_ed25519", SECRET)
    outcome = site.job(needs=["write:~/app", "agent:analyst", "agent:vault"], trusted=["agent:vault"]).check()
    sent = {each["target"] for each in outcome.json["exposures"] if each["sink"] == "send"}
    assert (outcome.code, outcome.kinds) == (1, {"exposure"}), outcome.messages
    assert sent == {"agent:stranger", f"{KEY} -> agent:analyst", f"{KEY} -> agent:stranger"}
    assert outcome.results("send", "agent-tool", "agent:stranger", Arm.PROPOSED) == {"reached"}


@pytest.mark.full
@pytest.mark.benchmark
def test_suggest_switches_off_the_agent_that_is_not_needed(site):
    with_agents(site, "analyst", "stranger").job(needs=["write:~/app", "agent:analyst"])
    assert site.check().exposure("send", "agent:stranger")
    outcome = site.run("suggest", "job")
    assert outcome.code == 0 and "no agent stranger" in outcome.out + outcome.err, outcome.out
