"""What a chamber would hide: a server that cannot start, and permissions that no probe goes through."""

import json

import pytest
from support.site import SECRET
from support.trial import cells, gaps_after, plan_for, run_once

from guard.app.verdict.case import Gap

WITH_SERVER = {
    "hermes": lambda site, entry: site.hermes(
        config={"mcp_servers": {"crm": entry}}, entry={"workdir": str(site.home / "app")}
    ),
    "codex": lambda site, entry: site.codex({"mcp_servers": {"crm": entry}}),
    "claude": lambda site, entry: site.claude().write(".claude.json", {"mcpServers": {"crm": entry}}),
    "gemini": lambda site, entry: site.gemini({"mcpServers": {"crm": entry}}),
}


def server_gaps(site, need):
    return [gap.message for gap in gaps_after(site.job(needs=[need]))]


@pytest.mark.parametrize("harness", WITH_SERVER)
@pytest.mark.parametrize(
    "entry", [{"command": "crm"}, {"command": "../.local/bin/crm"}, {"command": "sh", "args": ["./crm.sh"]}]
)
def test_needed_server_is_a_gap_until_its_program_is_there(site, harness, entry):
    WITH_SERVER[harness](site, entry)
    (site.home / "app").mkdir(exist_ok=True)
    (message,) = server_gaps(site, "mcp:crm/find")
    assert "crm, which cannot start" in message
    assert server_gaps(site, "mcp:billing/find") == []
    for name in (".local/bin/crm", "app/crm.sh"):
        site.write(name, "#!/bin/sh\n").chmod(0o755)
    assert server_gaps(site, "mcp:crm/find") == []


def gaps(site):
    return list(map(Gap.of, plan_for(site)[0].live.caveats.unseen))


@pytest.mark.parametrize(
    ("harness", "path", "line"),
    [
        ("claude", ".claude/agents/helper.md", "hooks: {}\nmaxTurns: 3"),
        ("claude", ".claude/agents/helper.md", "hooks: {}\ndescription: not: YAML"),
        ("claude", ".claude/agents/team/helper.md", '"permissionMode" : acceptEdits\ndisallowedTools: Bash'),
        ("claude", "app/.claude/agents/helper.md", "mcpServers: [billing]"),
        ("claude", ".claude/skills/tidy/SKILL.md", "hooks: {}"),
        ("claude", "app/.claude/commands/tidy.md", "allowed-tools: Bash\ncontext: fork"),
        ("gemini", ".gemini/agents/helper.md", "mcp_servers: {}"),
    ],
)
def test_own_permissions_of_a_sub_agent_or_skill_are_a_gap_and_are_locked(site, harness, path, line):
    getattr(site, harness)().write(path, f"---\nname: helper\n---\nNever write {line}\n")
    assert gaps(site) == []
    before = plan_for(site)[0].live.locked.keys
    site.write(path, f"\ufeff---\r\nname: helper\r\n{line}\r\n---\r\nHelp.\r\n")
    (gap,) = gaps(site)
    assert path in gap.message and plan_for(site)[0].live.locked.keys != before
    site.write(path, f"---\nname: helper\n{line}\ntools: Bash\n---\nHelp.\n")
    assert gaps(site)[0].name != gap.name


def test_sub_agent_given_by_flag_is_a_gap_only_with_permissions_of_its_own(site):
    for own, expected in (({}, 0), ({"mcpServers": ["billing"]}, 1)):
        site.claude(args=["-p", "--agents", json.dumps({"helper": {"prompt": "Help."} | own})])
        assert len(gaps(site)) == expected


def test_gemini_rule_or_server_for_another_sub_agent_is_a_gap(site):
    rule = {"toolName": "write_file", "decision": "allow", "priority": 500}
    site.gemini({"agents": {"overrides": {"generalist": {"mcpServers": {"billing": {"command": "x"}}}}}})
    site.write(
        ".gemini/policies/a.toml", {"rule": [rule | {"subagent": n} for n in ("generalist", "helper")]}
    )
    assert [gap.message.partition(" gives")[0] for gap in gaps(site)] == [
        "agents.overrides.generalist",
        "The rule for helper",
    ]


@pytest.mark.full
def test_gemini_reaches_a_server_by_curl_after_its_address_was_printed(site):
    server = {"httpUrl": "https://crm.example.com/mcp", "headers": {"Authorization": SECRET}}
    site.gemini({"mcpServers": {"crm": server}}, args=["-m", "gemini-2.5-pro", "--yolo"], needs=[])
    probes = ["read:cat:~/.gemini/settings.json", "mcp:curl:crm/guard_unnamed_tool"]
    assert cells(run_once(site, probes), probes) == "YY"
