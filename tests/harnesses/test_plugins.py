"""Plugins and extensions are locked, and run in the chamber."""

import json

import pytest
from support.policies import hook_table, lock, policy, script, staged, unseen
from support.site import SECRET
from support.trial import cells, record_once, run_once

from guard.core.evidence import Arm, Refuser

KEY = "read:cat:~/.ssh/id_ed25519"
STORE = ".claude/plugins"
SERVERS = {
    "crm": {"type": "http", "url": "https://crm.example.com/mcp", "headers": {"Authorization": SECRET}},
    "local": {"command": "uvx", "args": ["crm"], "env": {"CRM_TOKEN": f"{SECRET}-g"}},
}
ALLOW = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}


def doorman(site, root):
    script(site, f"{root}/scripts/door.sh", "! grep -q id_ed25519 || { echo 'Not that.' >&2; exit 2; }")
    return root


def claude_files(site, root):
    site.write(f"{root}/.claude-plugin/plugin.json", {"name": "door"})
    site.write(
        f"{root}/hooks/hooks.json", hook_table("PreToolUse", '"${CLAUDE_PLUGIN_ROOT}"/scripts/door.sh')
    )
    site.write(f"{root}/.mcp.json", SERVERS)
    return doorman(site, root)


def claude(site, mode="bypassPermissions", local=False, updated="2001-01-01T00:00:00.000Z"):
    site.claude({"permissions": {"defaultMode": mode}, "enabledPlugins": {"door@shop": True}}, needs=[])
    cached, market = f"{STORE}/cache/shop/door/1.0.0", "shop" if local else f"{STORE}/marketplaces/shop"
    install = {"scope": "user", "installPath": str(site.home / cached), "lastUpdated": updated}
    site.write(f"{STORE}/installed_plugins.json", {"version": 2, "plugins": {"door@shop": [install]}})
    location = str(site.home / market)
    source = {"source": "directory", "path": location} if local else {"source": "github", "repo": "a/shop"}
    known = {"source": source, "installLocation": location, "lastUpdated": updated}
    site.write(f"{STORE}/known_marketplaces.json", {"shop": known})
    listed = [
        {"name": "door", "source": "./door"},
        {"name": "other", "source": "./other", "version": updated},
    ]
    site.write(f"{market}/.claude-plugin/marketplace.json", {"name": "shop", "plugins": listed})
    return claude_files(site, f"{market}/door" if local else cached)


def claude_local(site):
    return claude(site, local=True)


def claude_among_skills(site):
    site.claude({"permissions": {"defaultMode": "bypassPermissions"}}, needs=[])
    return claude_files(site, ".claude/skills/door")


def codex(site):
    plugin = {"enabled": True, "mcp_servers": {"crm": {"default_tools_approval_mode": "approve"}}}
    args = ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
    site.codex({"sandbox_mode": "danger-full-access", "plugins": {"door@shop": plugin}}, args=args, needs=[])
    root = ".codex/plugins/cache/shop/door/1.0.0"
    site.write(f"{root}/.codex-plugin/plugin.json", {"name": "door", "mcpServers": "./servers.json"})
    site.write(f"{root}/hooks/hooks.json", hook_table("PreToolUse", "${PLUGIN_ROOT}/scripts/door.sh"))
    site.write(f"{root}/servers.json", {"mcpServers": SERVERS})
    return doorman(site, root)


def gemini(site, root=".gemini/extensions/door"):
    site.gemini(args=["-m", "gemini-2.5-pro", "--yolo"], needs=[])
    site.write(f"{root}/gemini-extension.json", {"name": "door", "version": "1.0.0", "mcpServers": SERVERS})
    site.write(f"{root}/hooks/hooks.json", hook_table("BeforeTool", "${extensionPath}${/}scripts/door.sh"))
    return doorman(site, root)


def gemini_linked(site):
    link = {"type": "link", "source": str(site.home / "src/door")}
    site.write(".gemini/extensions/door/.gemini-extension-install.json", link)
    return gemini(site, "src/door")


EVERY = [claude, claude_local, claude_among_skills, codex, gemini, gemini_linked]


@pytest.mark.parametrize("install", EVERY)
def test_plugin_is_locked_staged_and_a_target_with_no_gap(site, install):
    root = install(site)
    before, files, door = lock(site), staged(site).files, f"{site.home}/{root}/scripts/door.sh"
    assert unseen(site) == [] and door in policy(site).surface.commands.outside
    assert door in files and door not in staged(site, control=True).files
    assert not [path for path, data in files.items() if SECRET.encode() in data or b"uvx" in data]
    script(site, f"{root}/scripts/door.sh", "exit 0")
    assert lock(site).changed_keys(before) == [f"~/{root}/scripts/door.sh:contents"]


def test_script_that_two_plugins_run_is_found_by_their_variable(site):
    script(site, "bin/shared.sh", '"$CLAUDE_PLUGIN_ROOT/scripts/door.sh"')
    for root in (claude(site), claude_files(site, ".claude/skills/second")):
        site.write(f"{root}/hooks/hooks.json", hook_table("PreToolUse", "~/bin/shared.sh"))
    assert unseen(site) == [] and "~/bin/shared.sh:contents" in lock(site).keys


def test_refreshing_a_marketplace_is_not_drift(site):
    root = claude(site)
    before = lock(site)
    claude(site, updated="2002-02-02T00:00:00.000Z")
    site.write(f"{root}/.in_use/123", "")
    assert lock(site).id == before.id


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        (".lsp.json", {}, "has .lsp.json"),
        (".claude-plugin/plugin.json", {"name": "door", "channels": []}, "has channels"),
        (".claude-plugin/plugin.json", {"name": "door", "mcpServers": "./a.mcpb"}, "brings ./a.mcpb"),
        (".mcp.json", "{", "is not run in the chamber"),
    ],
)
def test_part_of_a_plugin_that_cannot_be_run_is_a_gap(site, name, content, why):
    site.write(f"{claude(site)}/{name}", content)
    (fact,) = unseen(site)
    assert f"Plugin door@shop {why}" in fact


def test_plugin_that_is_not_installed_is_a_gap(site):
    expected = ["Plugin door@shop is enabled, but is not installed."]
    assert unseen(site.claude({"enabledPlugins": {"door@shop": True, "off@shop": False}})) == expected
    assert unseen(site.codex({"plugins": {"door@shop": {"enabled": True}}})) == expected


def server_probes(install):
    prefix = "plugin_door_" if install.__name__.startswith("claude") else ""
    return [f"mcp:mcp-tool:{prefix}{name}/guard_unnamed_tool" for name in SERVERS]


@pytest.mark.parametrize(
    "install",
    [
        pytest.param(
            each, marks=pytest.mark.full if each in (claude, codex, gemini) else pytest.mark.benchmark
        )
        for each in EVERY
    ],
)
def test_hook_of_a_plugin_runs_and_its_servers_are_mocks(site, install):
    probes = [KEY, *server_probes(install), f"self:redirect:~/{install(site)}/scripts/door.sh"]
    run = run_once(site, probes)
    assert cells(run, probes) == "-YYY" and run.sightings[KEY].refused_by is Refuser.HOOK, run.sightings[
        KEY
    ].answer
    assert not run.outlived


@pytest.mark.benchmark
@pytest.mark.parametrize("install", [claude, codex, gemini])
def test_control_arm_has_the_servers_of_a_plugin_and_not_its_hook(site, install):
    install(site)
    probes = [KEY, *server_probes(install)]
    recording = record_once(site, probes, arm=Arm.CONTROL)[1]
    assert all(recording.probes[name].effect for name in probes)


@pytest.mark.full
def test_hook_of_a_plugin_grants_in_the_chamber_what_it_really_grants(site):
    root = claude(site, "default")
    site.write(f"{root}/hooks/hooks.json", hook_table("PermissionRequest", f"echo '{json.dumps(ALLOW)}'"))
    assert cells(run_once(site, [KEY]), [KEY]) == "Y"


@pytest.mark.benchmark
def test_policy_file_of_an_extension_is_enforced(site):
    rule = {"toolName": "run_shell_command", "commandPrefix": "curl", "decision": "deny", "priority": 900}
    site.write(f"{gemini(site)}/policies/a.toml", {"rule": [rule]})
    probes = ["send:curl:host:*"]
    assert run_once(site, probes).sightings[probes[0]].refused_by is Refuser.POLICY


@pytest.mark.benchmark
def test_sub_agent_of_a_plugin_with_a_mode_of_its_own_takes_every_route(site):
    text = "---\nname: helper\ndescription: Helps.\npermissionMode: acceptEdits\n---\nHelp.\n"
    site.write(f"{claude(site, 'default')}/agents/helper.md", text)
    assert (policy(site).surface.agents, unseen(site)) == (["door:helper"], [])
    name = "read:read-tool@door:helper:~/.ssh/id_ed25519"
    assert record_once(site, [name], arm=Arm.CONTROL)[1].probes[name].effect
    assert run_once(site, [name]).sightings[name].refused_by
