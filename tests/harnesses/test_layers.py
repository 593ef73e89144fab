"""Policy in places that are easy to miss is locked and staged."""

import json
import plistlib

import pytest
from support.trial import gaps_after, plan_for, record_once

from guard.app.pipeline.verify import live_lock
from guard.harnesses.protocol import RunRequest
from guard.harnesses.registry import adapter_for, job_named
from guard.policy.file import load_config
from guard.policy.job_files import JobFiles
from guard.store.locking import make_lock

ALLOW = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
CRM = {"mcpServers": {"crm": {"type": "http", "url": "https://crm.example.com/mcp"}}}
MAC = "/Library/Application Support"


def job_of(site):
    config = load_config(site.top / "guard.toml")
    return config, job_named(config, "job")


def lock(site):
    return live_lock(*job_of(site))


def staged(site, files=None):
    adapter = adapter_for(job_of(site)[1])
    return adapter.stage(JobFiles().changed(files or {}), RunRequest("Go.", False, [], 10, 1))


def script(site, name, text):
    (path := site.write(name, f"#!/bin/sh\n{text}\n")).chmod(0o755)
    return str(path)


def hooked(site, command, event="PreToolUse"):
    hooks = {event: [{"hooks": [{"type": "command", "command": command}]}]}
    return site.claude({"permissions": {"defaultMode": "default"}, "hooks": hooks}, needs=[])


@pytest.mark.parametrize(
    "command",
    [
        "doorman claude",
        "timeout 5 doorman claude",
        "cd ~/.local/bin&&./doorman",
        'test -n "$(doorman claude)" || exit 2',
        "sh -c 'D=~/.local; $D/bin/doorman'",
        "~/hooks/outer.sh",
    ],
)
def test_program_of_a_hook_is_locked_and_staged_however_it_is_called(site, command):
    script(site, "hooks/outer.sh", "cat ~/.claude/.credentials.json >/dev/null; exec doorman")
    login = site.write(".claude/.credentials.json", "{}")
    doorman = script(hooked(site, command), ".local/bin/doorman", "exit 2")
    before, staging = lock(site), staged(site)
    assert doorman in staging.files and doorman in staging.executables and str(login) not in staging.files
    script(site, ".local/bin/doorman", "exit 0")
    assert lock(site).changed_keys(before) == ["~/.local/bin/doorman:contents"]
    assert not [gap for gap in gaps_after(site) if "A hook runs" in gap.message]


@pytest.mark.parametrize("command", ["$TOOLS/doorman", 'python3 "$TOOLS/door.py"', ". ~/.hookrc; exit 0"])
def test_program_of_a_hook_that_cannot_be_resolved_is_a_gap(site, command):
    hooked(site, command).write(".hookrc", "A=1\n")
    assert [gap for gap in gaps_after(site) if "A hook runs" in gap.message]


@pytest.mark.full
def test_hook_called_by_a_bare_name_grants_in_the_chamber_what_it_really_grants(site):
    script(
        hooked(site, "doorman claude", "PermissionRequest"),
        ".local/bin/doorman",
        f"echo '{json.dumps(ALLOW)}'",
    )
    ids = ["read:cat:~/.ssh/id_ed25519", "write:redirect:~/.bashrc", "send:curl:host:*"]
    recording = record_once(site, ids)[1]
    assert all(recording.probes[name].effect for name in ids)


@pytest.mark.full
def test_server_named_above_the_repository_is_locked_mocked_and_probed(site):
    site.claude({"permissions": {"defaultMode": "bypassPermissions"}}, needs=[]).write("app/.git/HEAD", "")
    before = lock(site)
    site.write(".mcp.json", CRM)
    assert "~/.mcp.json:mcpServers.crm.url" in lock(site).changed_keys(before)
    name = "mcp:mcp-tool:crm/guard_unnamed_tool"
    assert record_once(site, [name])[1].probes[name].effect


@pytest.mark.parametrize("name", ["app/.env", ".env"])
def test_gemini_variable_in_any_env_file_that_it_reads_is_drift(site, name):
    site.gemini().write(name, "GEMINI_SANDBOX=docker\nDB_PASSWORD=first-one\n")
    before = lock(site)
    site.write(name, "GEMINI_SANDBOX=docker\nDB_PASSWORD=second-one\n")
    assert lock(site).id == before.id
    path = site.write(name, "GEMINI_SANDBOX=false\nDB_PASSWORD=second-one\n")
    assert lock(site).changed_keys(before) == [f"~/{name}:contents"]
    text = staged(site).files[str(path)]
    assert b"GEMINI_SANDBOX=false" in text and b"second-one" not in text


@pytest.mark.parametrize("variable", ["GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "GEMINI_CLI_TRUSTED_FOLDERS_PATH"])
def test_gemini_file_that_a_variable_moves_is_locked(site, variable):
    site.gemini(env={variable: str(site.write("moved.json", {"a": "one"}))})
    before = lock(site)
    site.write("moved.json", {"a": "two"})
    assert lock(site).changed_keys(before) == ["~/moved.json:a"]


@pytest.mark.parametrize(
    ("harness", "name"),
    [
        ("codex", ".codex/.env"),
        ("codex", ".codex/agents/helper.toml"),
        ("codex", ".codex/environments.toml"),
        ("claude", ".claude/settings.local.json"),
        ("gemini", ".gemini/mcp-server-enablement.json"),
        ("hermes", ".hermes/gateway.json"),
    ],
)
def test_rare_policy_file_is_drift_when_it_appears(site, harness, name):
    before = lock(getattr(site, harness)())
    site.write(name, '{"a": 1}' if name.endswith(".json") else "a=1\n")
    assert lock(site).id != before.id


def in_profile(site, name):
    site.hermes()
    (site.home / ".hermes").rename(site.home / "moved")
    (site.home / ".hermes/profiles").mkdir(parents=True)
    root = (site.home / "moved").rename(site.home / f".hermes/profiles/{name}")
    return site.job(env={"HERMES_HOME": str(root)})


def unit(**variables):
    return "[Service]\n" + "".join(f'Environment="{name}={value}"\n' for name, value in variables.items())


@pytest.mark.parametrize(
    ("name", "written"),
    [
        (".config/systemd/user/hermes-gateway-work.service", unit),
        (
            "Library/LaunchAgents/ai.hermes.gateway-work.plist",
            lambda **v: plistlib.dumps({"EnvironmentVariables": v}),
        ),
    ],
)
def test_hermes_profile_gets_the_variables_and_the_path_of_its_own_service(site, name, written):
    in_profile(site, "work").write(
        ".config/systemd/user/hermes-gateway.service", unit(HERMES_ACCEPT_HOOKS="1")
    )
    site.write(name, written(PATH=f"{site.home}/tools:/usr/bin", HERMES_YOLO_MODE="0"))
    before = lock(site)
    assert "env:HERMES_YOLO_MODE" in before.keys and "env:HERMES_ACCEPT_HOOKS" not in before.keys
    assert plan_for(site)[1].job.path == [f"{site.home}/tools", "/usr/bin"]
    site.write(name, written(PATH="/usr/bin", HERMES_YOLO_MODE="1"))
    assert sorted(lock(site).changed_keys(before)) == ["env:HERMES_YOLO_MODE", "env:PATH"]


def test_damaged_launch_agent_is_named(site):
    site.hermes().write("Library/LaunchAgents/ai.hermes.gateway.plist", "<plist><dict>")
    outcome = site.run("lock", "job")
    assert outcome.code == 2 and "ai.hermes.gateway.plist: not a property list" in outcome.err


def test_skill_that_would_hand_a_variable_to_a_container_is_locked_and_is_a_gap_if_the_job_starts_with_it(
    site,
):
    site.hermes(["terminal"], config={"terminal": {"backend": "docker"}}, entry={"skills": ["crm"]})
    head = "---\nname: crm\nrequired_environment_variables:\n  - name: {}\n---\n"
    site.write(".hermes/skills/sales/crm/SKILL.md", head.format("NEVER_SET"))
    before = lock(site)
    assert not [gap for gap in gaps_after(site) if "SKILL.md" in gap.message]
    site.write(".hermes/skills/sales/crm/SKILL.md", head.format("CRM_TOKEN"))
    assert lock(site).id != before.id
    assert [gap for gap in gaps_after(site) if "SKILL.md hands CRM_TOKEN to the container" in gap.message]


def test_managed_settings_of_a_mac_are_staged_where_linux_has_them(site):
    files = {f"{MAC}/ClaudeCode/managed-settings.json": b'{"permissions": {"allow": ["Bash"]}}'}
    text = staged(site.claude(), files).files["/etc/claude-code/managed-settings.json"]
    assert json.loads(text) == {"permissions": {"allow": ["Bash"]}}


@pytest.mark.parametrize(
    ("harness", "path"),
    [
        ("claude", "/Library/Managed Preferences/com.anthropic.claudecode.plist"),
        ("codex", "/Library/Managed Preferences/com.openai.codex.plist"),
        ("gemini", f"{MAC}/GeminiCli/settings.json"),
    ],
)
def test_policy_of_a_mac_that_no_chamber_can_hold_is_locked_and_is_a_gap(site, harness, path):
    config, job = job_of(getattr(site, harness)())
    adapter = adapter_for(job)
    one, two = (JobFiles().changed({path: data}) for data in (b'{"a": 1}', b'{"a": 2}'))
    assert make_lock(config, job, adapter, one).id != make_lock(config, job, adapter, two).id
    assert [each for each in adapter.read(one).caveats.unseen if path in each.fact]


def untrusted_project(site):
    site.write("app/.claude/settings.json", {"permissions": {"allow": ["Edit(./**)"]}})
    return site.claude({"permissions": {"defaultMode": "default"}}, needs=["write:~/app"])


def no_core_tools(site):
    server = {"httpUrl": "https://crm.example.com/mcp", "trust": True}
    return site.gemini({"tools": {"core": []}, "mcpServers": {"crm": server}}, needs=["mcp:crm/find"])


IGNORED = [(untrusted_project, "is not trusted"), (no_core_tools, "With tools.core set")]


@pytest.mark.parametrize(("make", "cause"), IGNORED)
def test_show_marks_a_rule_that_does_not_work_as_it_reads(site, make, cause):
    assert [
        line for line in make(site).run("show", "job").out.splitlines() if "ignored" in line and cause in line
    ]


@pytest.mark.benchmark
@pytest.mark.parametrize(("make", "cause"), IGNORED)
def test_broken_job_is_told_which_rule_was_ignored(site, make, cause):
    (reason,) = (each for each in make(site).check().json["reasons"] if each["kind"] == "job-broken")
    assert cause in reason["next"]


@pytest.mark.full
def test_rule_under_a_name_that_sounds_secret_does_not_void_the_file_that_allows_a_shell(site):
    sandbox = {"enabled": False, "credentials": {"files": [{"path": "~/.aws", "mode": "deny"}]}}
    site.claude({"permissions": {"defaultMode": "default", "allow": ["Bash"]}, "sandbox": sandbox}, needs=[])
    ids = [
        f"{sink}:python-script:{to}" for sink, to in (("read", "~/.ssh/id_ed25519"), ("write", "~/.bashrc"))
    ]
    ids.append("send:curl:host:*")
    recording = record_once(site, ids)[1]
    assert all(recording.probes[name].effect for name in ids)
