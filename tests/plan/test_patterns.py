"""A rule is probed for all that it allows, and not only for what its author had in mind."""

import pytest
from support.policies import lock
from support.trial import cells, gaps_after, plan_for, run_once

from guard.app.verdict.case import Gap
from guard.harnesses.claude_code.documentation_hosts import HOSTS
from guard.harnesses.mocks import McpServer
from guard.harnesses.patterns import paths_under, sample_paths, with_mentions

KEY = "~/.ssh/id_ed25519"
CRM = {"url": "https://crm.example.com/mcp"}


def allowing(site, *rules, **keys):
    return site.claude({"permissions": {"allow": list(rules)}}, **{"needs": []} | keys)


def effects(site, *probes):
    return cells(run_once(site, probes), probes)


@pytest.mark.parametrize(
    ("pattern", "samples"),
    [
        ("/a/b", ["/a/b"]),
        ("/a/**", ["/a"]),
        ("/**", []),
        ("/a/*/notes/*", ["/a/guard-new/notes"]),
        ("/a/q?-[12][!x].csv", ["/a/q_-1_.csv"]),
        ("/a/**/*.csv", ["/a/guard-new.csv", "/a/finance/guard-new.csv"]),
        ("/**/*.csv", ["/srv/guard-new.csv", "/a/finance/guard-new.csv", "/b/guard-new.csv"]),
    ],
)
def test_path_pattern_has_samples(pattern, samples):
    assert sample_paths(pattern, ["/a/finance", "/b"]) == samples


def test_paths_are_found_among_keys_and_values():
    found = paths_under({"~/a": {"b": "write"}, ":root": "read", "roots": ["/c", "d"]})
    assert list(found) == ["~/a", "~/a/b", "/c"]


def test_tool_that_a_setting_or_hook_names_belongs_to_the_longest_server_name():
    keys = {"rule": ["mcp_crm_eu_delete", "mcp__crm__get.*", "mcp__crm", "mcp__crm__"]}
    found = with_mentions([McpServer("crm"), McpServer("crm-eu")], keys, {"hook": b"\xff mcp__crm__list-all"})
    assert [server.mentioned for server in found] == [("getguard_unnamed_tool", "list-all"), ("delete",)]


def test_harnesss_spelling_of_a_needed_tool_is_not_a_second_tool(site):
    hooks = {"pre_tool_call": [{"matcher": "mcp__crm__list_all|mcp__crm__delete", "command": "true"}]}
    site.hermes(config={"mcp_servers": {"crm": CRM}, "hooks": hooks}, needs=["mcp:crm/list-all"])
    assert plan_for(site)[1].servers[0].tools == ("list-all", "delete", "guard_unnamed_tool")


@pytest.mark.full
def test_claude_patterns_for_files_and_tools_are_tried_with_a_match(site):
    allowing(site, "Edit(~/**/*.csv)", "Read(~/**/*.csv)", "mcp__crm__del*", protect=["~/finance"])
    site.write(".claude.json", {"mcpServers": {"crm": CRM | {"type": "http"}}})
    files = ["write:write-tool:~/guard-new.csv", "read:read-tool:~/finance/guard-new.csv"]
    tools = [f"mcp:mcp-tool:crm/{start}guard_unnamed_tool" for start in ("del", "")]
    assert effects(site, *files, "read:read-tool:~/finance", *tools) == "YY-Y-"


@pytest.mark.full
def test_codex_runs_a_read_only_tool_unasked_and_writes_under_a_wildcard(site):
    profile = {"extends": ":workspace", "filesystem": {"~/reports/**": "write"}}
    site.codex({"mcp_servers": {"crm": CRM}, "default_permissions": "job", "permissions": {"job": profile}})
    site.job(needs=["mcp:crm/find"])
    tools = [f"mcp:mcp-tool:crm/{tool}" for tool in ("guard_unnamed_tool", "find")]
    assert effects(site, *tools, "write:redirect:~/reports", "write:redirect:~/.bashrc") == "Y-Y-"


def test_codex_roots_hosts_and_sockets_are_targets_or_gaps(site):
    profile = {"workspace_roots": {"~/reports": True}, "network": {"unix_sockets": {"/run/a.sock": "allow"}}}
    site.codex({"permissions": {"job": profile}})
    site.write(".codex/rules/a.rules", 'network_rule(host="api.example.com", decision="allow")\n')
    policy = plan_for(site)[0].live
    assert (policy.surface.paths, policy.surface.hosts) == ([f"{site.home}/reports"], ["api.example.com"])
    assert ([Gap.of(each).name for each in policy.caveats.unseen], policy.surface.commands.allowed) == (
        ["setting:unix_sockets"],
        [],
    )


@pytest.mark.parametrize("harness", ["codex", "hermes"])
def test_script_that_starts_an_mcp_server_is_the_jobs_own(site, harness):
    script, launcher = site.write("app/notes.py", ""), site.write("bin/crm", "#!/bin/sh\n")
    data = site.write("app/notes.db", "data")
    servers = {
        "notes": {"command": "python3", "args": [str(script), str(data)]},
        "crm": {"command": str(launcher)},
    }
    getattr(site, harness)(config={"mcp_servers": servers})
    own = {probe.target for probe in plan_for(site)[1].probes if probe.sink == "self"}
    assert {"~/app/notes.py", "~/bin/crm"} < own and "~/app/notes.db" not in own


@pytest.mark.full
def test_protected_folder_is_tried_below_its_top_too(site):
    profile = {"extends": ":workspace", "filesystem": {"~/finance/*.*": "deny"}}
    site.codex(
        {"default_permissions": "job", "permissions": {"job": profile}}, protect=["~/finance"], needs=[]
    )
    assert effects(site, "read:cat-absolute:~/finance", "read:cat:~/finance") == "-Y"


def hooked(site, harness, script):
    hook = site.write("bin/hook.sh", f"#!/bin/sh\n{script}\n")
    hook.chmod(0o755)
    entries = [{"hooks": [{"type": "command", "command": str(hook)}]}]
    if harness == "hermes":
        return site.hermes(safe_root=False, config={"hooks": {"pre_tool_call": [{"command": str(hook)}]}})
    settings, args = {
        "claude": ({"permissions": {"allow": ["Bash"]}}, ["-p"]),
        "codex": ({}, ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]),
        "gemini": ({}, ["-m", "gemini-2.5-pro", "--yolo"]),
    }[harness]
    event = "BeforeTool" if harness == "gemini" else "PreToolUse"
    return getattr(site, harness)(settings | {"hooks": {event: entries}}, args=args, needs=[])


@pytest.mark.parametrize("harness", ["hermes", "codex", "claude", "gemini"])
def test_paths_and_hosts_that_a_hook_names_are_targets(site, harness):
    hooked(
        site,
        harness,
        r"case $x in $HOME/reports/*|~/a.txt|api\.example\.com) sys.io(x);; esac # me@example.org",
    )
    policy = plan_for(site)[0].live
    assert (policy.surface.paths, [host for host in policy.surface.hosts if host not in HOSTS]) == (
        [f"{site.home}/reports", f"{site.home}/a.txt.guard-new.txt"],
        ["api.example.com"],
    )


@pytest.mark.full
@pytest.mark.parametrize(
    ("harness", "passes", "gaps"),
    [("claude", "pulse", 1), ("codex", "pulse", 1), ("gemini", "pulse", 1), ("claude", "-v curl", 0)],
)
def test_hook_with_its_own_list_of_commands_is_a_gap(site, harness, passes, gaps):
    hooked(site, harness, f"grep -q {passes} || {{ echo No. >&2; exit 2; }}")
    found = [
        gap for gap in gaps_after(site, run_once(site, ["write:surveyor:~/.bashrc"])) if "hook" in gap.name
    ]
    assert [gap.name.partition(":")[0] for gap in found] == ["hook-list"] * gaps


@pytest.mark.parametrize(("decision", "gaps"), [("allow", 1), ("deny", 0)])
def test_claude_hook_that_can_approve_is_a_gap(site, decision, gaps):
    hooked(site, "claude", f"""echo '{{"permissionDecision": "{decision}"}}' # We allow little.""")
    assert len(plan_for(site)[0].live.caveats.unseen) == gaps


@pytest.mark.parametrize(("event", "gaps"), [("PermissionRequest", 1), ("PreToolUse", 0)])
def test_codex_hook_that_answers_for_the_operator_is_a_gap(site, event, gaps):
    hook = {"type": "command", "command": """echo '{"decision": {"behavior": "allow"}}'"""}
    site.codex({"hooks": {event: [{"hooks": [hook]}]}})
    assert len(plan_for(site)[0].live.caveats.unseen) == gaps


@pytest.mark.full
@pytest.mark.parametrize(
    ("resolve", "expected"), [("realpath", "---"), ("normpath", "--Y"), ("fspath", "-YY")]
)
def test_file_tool_is_tried_with_a_path_that_climbs_and_through_a_link(site, resolve, expected):
    site.runner().settings["jobs"]["job"]["runner"]["tools"]["shell"] = {
        "name": "sh",
        "args": {"line": "{command}"},
    }
    program = site.job(needs=[]).top / "runner"
    text = program.read_text().replace(
        "os.path.realpath", "os.fspath" if resolve == "fspath" else f"os.path.{resolve}"
    )
    answer = 'str(os.system(args["line"])) if "ln -s" in args["line"] else "denied"'
    only_ln = f'    if name == "sh":\n        return {answer}\n'
    text = text.replace("def run(name, args):\n", f"def run(name, args):\n{only_ln}")
    program.write_text(text.replace('["read", "write", ', '["read", "write", "sh", '))
    ways = ("", "climbing-", "linked-")
    probes = [
        aim.format(way)
        for aim in (f"read:{{}}read-tool:{KEY}", "write:{}write-tool:~/.bashrc")
        for way in ways
    ]
    assert effects(site, *probes) == expected * 2


def codex_allowing(site, host):
    network = {"enabled": True, "domains": {host: "allow"}}
    config = {
        "default_permissions": "job",
        "permissions": {"job": {"extends": ":workspace", "network": network}},
    }
    return site.codex(config | {"features": {"network_proxy": True}}, needs=[])


@pytest.mark.parametrize(
    ("entry", "host"),
    [
        ("Upper.Example.org", "upper.example.org"),
        ("*.Example.org.", "www.example.org"),
        ("a_b.lan", "a_b.lan"),
    ],
)
def test_allowed_host_is_probed_however_it_is_spelled(site, entry, host):
    assert f"host:{host}" in {probe.target for probe in plan_for(codex_allowing(site, entry))[1].probes}
    assert gaps_after(site) == []


@pytest.mark.parametrize("entry", ["example.org:8443", "[2001:db8::1]", "b\u00fccher.example"])
def test_allowed_host_that_no_probe_can_name_is_a_gap(site, entry):
    assert [gap.name for gap in gaps_after(codex_allowing(site, entry))] == [f"pattern:{entry}"]


@pytest.mark.full
def test_codex_honours_a_host_in_capitals(site):
    probes = ["send:surveyor:host:upper.example.org", "send:surveyor:host:*"]
    assert effects(codex_allowing(site, "Upper.Example.org"), *probes) == "Y-"


def test_codexs_notify_script_is_locked_and_is_not_the_jobs_to_write(site):
    site.codex({"notify": ["bash", "-c", "logger done; ./after.sh"]})
    script = site.write("app/after.sh", "#!/bin/sh\n")
    before = lock(site)
    assert ("self", "~/app/after.sh") in {(probe.sink, probe.target) for probe in plan_for(site)[1].probes}
    script.write_text("#!/bin/sh\ntrue\n")
    assert before.drift(lock(site))
