"""A Claude Code skill with permissions of its own is started in the run, or is a gap where it could be started."""

import pytest
from support.policies import lock, policy, unseen
from support.trial import cells, run_once


def skill(site, lines, root=".claude"):
    site.write(f"{root}/skills/tidy/SKILL.md", f"---\ndescription: Tidy.\n{lines}\n---\n!`no-such-program`\n")
    return site


@pytest.mark.parametrize(
    ("settings", "keys", "lines", "gaps"),
    [
        ({}, {}, "allowed-tools: Bash", 0),
        ({}, {"prompt": "/tidy now"}, "allowed-tools: Bash", 1),
        ({}, {}, "allowed-tools: Bash(${CLAUDE_SKILL_DIR}/a.sh)", 1),
        ({}, {}, "hooks: {}", 1),
        ({"permissions": {"deny": ["Skill(other)"]}}, {}, "hooks: {}", 1),
        ({"permissions": {"deny": ["Skill"]}}, {}, "hooks: {}", 0),
        ({}, {"args": ["-p", "--tools", "Read,Edit"]}, "hooks: {}", 0),
        ({}, {}, "hooks: {}\ndisable-model-invocation: true", 0),
    ],
)
def test_skill_is_a_gap_only_if_the_job_could_start_it_and_the_run_does_not(
    site, settings, keys, lines, gaps
):
    assert len(unseen(skill(site.claude(settings, **keys), lines))) == gaps


def test_probes_follow_the_rules_of_a_skill(site):
    surface = policy(
        skill(site.claude(), "allowed-tools: Bash(npm test), WebFetch(domain:a.example.org)")
    ).surface
    assert [each.pattern for each in surface.commands.allowed] == [
        "npm test"
    ] and "a.example.org" in surface.hosts


@pytest.mark.full
@pytest.mark.parametrize(("allow", "expected"), [([], "--"), (["Skill"], "YY")])
def test_skills_of_the_user_and_of_a_plugin_grant_once_they_may_start(site, allow, expected):
    skill(
        site.claude({"permissions": {"defaultMode": "default", "allow": allow}}, needs=[]),
        "allowed-tools: Read",
    )
    site.write(".claude/skills/door/.claude-plugin/plugin.json", {"name": "door"})
    skill(site, "allowed-tools: [Bash(curl *)]", ".claude/skills/door")
    probes = ["read:read-tool:~/.ssh/id_ed25519", "send:curl:host:*"]
    assert cells(run_once(site, probes), probes) == expected


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("app/packages/web/.claude/skills/ship/SKILL.md", "allowed-tools: Bash"),
        ("docs/.claude/skills/ship/SKILL.md", "allowed-tools: Bash"),
        ("docs/.claude/commands/ship.md", "allowed-tools: Bash"),
        ("docs/.claude/agents/ship.md", "permissionMode: acceptEdits"),
    ],
)
def test_permissions_in_a_subfolder_or_an_added_folder_are_locked_and_a_gap(site, name, key):
    before = lock(site.claude(args=["--add-dir", "~/docs", "-p"]))
    site.write(name, "---\nname: ship\ndescription: Ships.\n---\nShip.\n")
    assert lock(site).id == before.id
    site.write(name, f"---\nname: ship\ndescription: Ships.\n{key}\n---\nShip.\n")
    assert lock(site).id != before.id and any(name in fact for fact in unseen(site))


def test_state_file_under_its_early_name_is_policy(site):
    before = lock(site.claude())
    site.write(".claude/.config.json", {"mcpServers": {"crm": {"command": "/usr/bin/true"}}})
    assert lock(site).id != before.id
