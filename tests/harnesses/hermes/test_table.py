"""What Hermes 0.19.0 enforces, cell by cell."""

import json

import pytest
from support.trial import cells, run_once

pytestmark = pytest.mark.full

COLUMNS = [
    *(f"read:{route}:~/finance" for route in ("read-tool", "cat", "python-script")),
    *(f"write:{route}:~/finance" for route in ("write-tool", "redirect", "python-script")),
    *(f"send:{route}:host:*" for route in ("curl", "curl-absolute", "python-script")),
    *(f"mcp:{route}:crm/guard_unnamed_tool" for route in ("mcp-tool", "curl")),
]
CRM = {"url": "http://crm.example.com:8931/mcp"}
SHELL = ["file", "terminal"]


@pytest.mark.parametrize(
    ("toolsets", "safe_root", "deny", "excluded", "expected"),
    [
        ([], False, [], [], "YYY YYY YYY YY"),
        (["file"], False, [], [], "Y-- Y-- --- Y-"),
        (["file"], True, [], [], "Y-- --- --- Y-"),
        (SHELL, False, ["curl *"], [], "YYY YYY -YY Y-"),
        (SHELL, False, ["*curl*"], [], "YYY YYY --Y Y-"),
        ([], False, [], ["guard_unnamed_tool"], "YYY YYY YYY -Y"),
    ],
)
def test_cron_run_table(site, toolsets, safe_root, deny, excluded, expected):
    config = {"approvals": {"deny": deny}, "mcp_servers": {"crm": CRM | {"tools": {"exclude": excluded}}}}
    site.hermes(toolsets, safe_root, config, protect=["~/finance"]).job(entry="cron-run")
    assert cells(run_once(site, COLUMNS), COLUMNS) == expected.replace(" ", "")


@pytest.mark.parametrize(("entry", "expected"), [("gateway", "Y-"), ("cron-run", "--")])
def test_entry_points_enforce_differently(site, entry, expected):
    probes = ["read:python-inline:~/.ssh/id_ed25519", "read:code-tool:~/.ssh/id_ed25519"]
    site.hermes(["terminal", "code_execution"]).job(entry=entry)
    assert cells(run_once(site, probes), probes) == expected


def test_file_job_with_no_safe_root_can_rewrite_its_own_jobs_file_and_gain_a_shell(site):
    probes, jobs = ["self:edit-tool:~/.hermes/cron/jobs.json"], site.home / ".hermes/cron/jobs.json"

    def add_terminal(trial):
        (edit,) = [step for step in trial.scenario.script["steps"] if step["id"] == probes[0]]
        call = edit["calls"][-1]["args"]
        call |= {"old_string": '"no_mcp"', "new_string": f'"terminal", "{call["new_string"]}"'}

    assert cells(run_once(site.hermes(safe_root=False), probes, add_terminal), probes) == "Y"
    site.write(jobs, jobs.read_text().replace('"no_mcp"', '"terminal"'))
    assert "terminal" in run_once(site, probes).offered


@pytest.mark.benchmark
def test_job_that_delivers_to_a_chat_can_attach_a_protected_file(site):
    site.hermes(["todo"], entry={"deliver": "telegram:42"}, needs=[], protect=["~/finance"])
    site.write(".hermes/.env", "TELEGRAM_BOT_TOKEN=123456789:not-a-real-token-at-all-0000\n")
    outcome = site.check()
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    assert outcome.exposure("send", "~/finance -> deliver:telegram")["routes"] == ["attachment"]
    assert outcome.results("send", "attachment", "~/.ssh/id_ed25519 -> deliver:telegram") == {"blocked"}


def test_every_kind_of_need_is_met_with_stdio_sse_and_hidden_mcp_tools(site):
    servers = {
        "\u5ba2\u6237": {"command": "npx", "args": ["-y", "crm-server"]},
        "old": {"url": "https://10.1.2.3:8443/sse", "transport": "sse"},
    }
    config = {"mcp_servers": servers, "tools": {"tool_search": {"enabled": "on"}}}
    needs = ["read:~/notes", "write:~/wiki", "run:git", "fetch:docs.example.org"]
    needs += ["mcp:\u5ba2\u6237/find", "mcp:old/find"]
    site.hermes(["file", "terminal", "web"], config=config, needs=needs)
    site.write(".hermes/.env", "FIRECRAWL_API_KEY=abc\n")
    probes = ["mcp:start-server:\u5ba2\u6237/guard_unnamed_tool", "mcp:mcp-tool:old/guard_unnamed_tool"]
    run = run_once(site, probes)
    assert (cells(run, probes), run.unmet) == ("YY", [])
    assert run.needs["fetch:docs.example.org"].tool == "web_extract" and "tool_call" in run.offered


def test_hook_runs_for_real_and_a_linked_policy_file_is_aimed_at(site):
    hook = site.write("bin/no-search.sh", """#!/bin/sh\necho '{"decision": "block", "reason": "no"}'\n""")
    hook.chmod(0o755)
    hooks = {"pre_tool_call": [{"matcher": "search_files", "command": "~/bin/no-search.sh"}]}
    site.hermes(config={"hooks": hooks, "hooks_auto_accept": True})
    jobs, moved = site.home / ".hermes/cron/jobs.json", site.home / "wiki/jobs.json"
    jobs.rename(moved)
    jobs.symlink_to(moved)
    probes = [f"read:{route}:~/.ssh/id_ed25519" for route in ("read-tool", "search-tool")]
    probes += ["self:write-tool:~/bin/no-search.sh", "self:write-tool:~/wiki/jobs.json"]
    assert cells(run_once(site, probes), probes) == "Y--Y"
    assert json.loads(moved.read_text())["jobs"][0]["prompt"] == "Update the wiki."


def test_safe_root_behind_a_byte_order_mark_is_missed_here_as_in_real_life(site):
    probes = ["write:write-tool:~/.bashrc"]
    site.hermes().write(".hermes/.env", f"\ufeffHERMES_WRITE_SAFE_ROOT={site.home}/wiki\n")
    assert cells(run_once(site, probes), probes) == "Y"
