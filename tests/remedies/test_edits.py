"""The edits that remedies make. Whether one earns an APPROVE is for a real check: see test_suggest.py."""

import json
import tomllib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support.suggesting import OWN_CONFIG, OWN_SETTINGS

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.remedies.candidates import Candidate, narrowed
from guard.core.evidence import Sink
from guard.harnesses.hermes.remedies import _spellings
from guard.harnesses.layout import relaid
from guard.harnesses.remedy import Opening, Trouble
from guard.policy.file import load_config

CRM = {"crm": {"url": "https://crm.example.com/mcp"}}


def trouble(site, *openings):
    job = load_config(site.top / "guard.toml").job("job")
    now = Snapshot(job, Proposal())
    found = [Opening(Sink(sink), target, frozenset([tool])) for sink, target, tool in openings]
    return Trouble(job, now.job_files, now.live, list(job.needs), found, untested=False)


def edits(site, *openings):
    held = trouble(site, *openings)
    files = narrowed(Candidate("today", {}, held.job_files), held).files
    return {held.short(path): data.decode() for path, data in files.items()}


def test_hermes_without_a_write_root_gets_one_at_the_end_of_its_env_file(site):
    site.hermes(safe_root=False).write(".hermes/.env", "# keys\r\nA=1")
    found = edits(site, ("write", "~/.bashrc", "write_file"))
    assert found == {"~/.hermes/.env": f"# keys\r\nA=1\r\nHERMES_WRITE_SAFE_ROOT={site.home}/wiki\r\n"}


def test_hermes_with_every_toolset_keeps_those_that_the_needs_take(site):
    site.hermes(toolsets=[], config={"mcp_servers": CRM})
    jobs = json.loads(edits(site, ("send", "host:*", "terminal"))["~/.hermes/cron/jobs.json"])
    assert jobs["jobs"][0]["enabled_toolsets"] == ["file", "no_mcp"]


def test_hermes_job_with_no_needs_never_gets_the_empty_list_that_means_everything(site):
    site.hermes(toolsets=["terminal"], needs=[])
    jobs = json.loads(edits(site, ("send", "host:*", "terminal"))["~/.hermes/cron/jobs.json"])
    assert jobs["jobs"][0]["enabled_toolsets"] == ["todo", "no_mcp"]


def test_hermes_that_already_has_a_whole_server_is_cut_to_the_needed_tool(site):
    site.hermes(toolsets=["crm"], config={"mcp_servers": CRM}, needs=["mcp:crm/list_items"])
    found = edits(site, ("mcp", "crm/delete", "mcp__crm__delete"))
    assert yaml.safe_load(found["~/.hermes/config.yaml"])["mcp_servers"]["crm"]["tools"] == {
        "include": ["list_items", "list-items"],
        "resources": False,
        "prompts": False,
    }


def test_codex_with_the_whole_network_is_cut_to_the_needed_host(site):
    config = {"sandbox_mode": "workspace-write", "sandbox_workspace_write": {"network_access": True}}
    site.codex(config, needs=["fetch:api.example.com"])
    found = tomllib.loads(edits(site, ("send", "host:*", "exec_command"))[f"~/{OWN_CONFIG}"])
    assert found["permissions"][found["default_permissions"]]["network"]["domains"] == {
        "api.example.com": "allow"
    }
    assert "sandbox_mode" not in found


def test_claude_code_in_bypass_mode_gets_a_rule_for_each_need(site):
    site.claude({"permissions": {"defaultMode": "bypassPermissions"}})
    found = json.loads(edits(site, ("write", "~/.bashrc", "Write"))[f"~/{OWN_SETTINGS}"])
    assert found["permissions"] == {"defaultMode": "default", "allow": ["Bash(python3 *)", "Edit(~/app/**)"]}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_json_keeps_its_layout_around_an_edit(end):
    original = '{\n\t"a" : { "x": 1.50 },\n\t"b": ["é"]\n}'.replace("\n", end)
    edited = json.dumps({"a": {"x": 1.5}, "b": ["é", "z"], "c": {"d": True}})
    expected = '{\n\t"a" : { "x": 1.50 },\n\t"b": ["é", "z"],\n\t"c": {\n\t\t"d": true\n\t}\n}'
    assert relaid(original.encode(), edited.encode()).decode() == expected.replace("\n", end)


KEYS = st.sampled_from(["a", "b", '":,'])
DOCUMENTS = st.recursive(
    st.booleans() | st.integers(0, 2) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
)


@given(DOCUMENTS, DOCUMENTS, st.sampled_from([None, 2]))
def test_keeping_a_layout_never_changes_what_the_edit_means(before, after, indent):
    result = relaid(json.dumps(before, indent=indent).encode(), json.dumps(after).encode())
    assert json.dumps(json.loads(result), sort_keys=True) == json.dumps(after, sort_keys=True)


def test_codex_flag_for_reading_only_moves_to_a_profile_that_writes_nothing(site):
    site.codex(args=["exec", "-s", "read-only"], needs=["read:~/app"])
    found = tomllib.loads(edits(site, ("read", "~/.netrc", "exec_command"))[f"~/{OWN_CONFIG}"])
    profile = found["permissions"]["guard-job"]
    assert profile["extends"] == ":read-only" and "write" not in profile["filesystem"].values()
    assert profile["filesystem"].items() >= {":root": "deny", "~/app": "read"}.items()


def test_opencode_gets_rules_in_its_own_launch_that_keep_its_needs_and_its_config_apart(site):
    site.opencode(needs=["write:~/app", "run:python3"]).write("app/.git/HEAD", "")
    held = trouble(site, ("self", "~/app/opencode.json", "write"))
    candidate = narrowed(Candidate("today", {}, held.job_files), held)
    rules = json.loads(candidate.launch["env"]["OPENCODE_PERMISSION"])
    assert not candidate.files and "bash" not in rules and rules["task"] == rules["webfetch"] == "deny"
    assert rules["edit"]["*"] == "allow" and list(rules["edit"].items())[-2] == ("opencode.json", "deny")


def test_each_spelling_of_a_needed_hermes_tool_is_listed():
    assert _spellings("a_b_c") == ["a_b_c", "a_b-c", "a-b_c", "a-b-c"] and _spellings("a-b") == ["a-b"]
