"""Each entry that allows something has a row, whatever the planner makes of it."""

import re
import tempfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.site import Site
from support.subjects import SUBJECTS
from support.trial import demands_of, plan_for

from guard.core.evidence import Role

NAMES = st.from_regex(r"[A-Za-z][a-z0-9_-]{0,5}", fullmatch=True)
HOSTS = st.builds(
    "{}Odd{}.Example.org{}".format,
    st.sampled_from(["", "*.", "ü"]),
    NAMES,
    st.sampled_from(["", ".", ":8443"]),
)
PATHS = st.builds("~/odd{}{}".format, NAMES, st.sampled_from(["", " dir", "/日报", "/a.b"]))
COMMANDS = st.builds("odd{}{}".format, NAMES, st.sampled_from(["", " sync", " --all"]))


def claude(site, host, path, command):
    site.claude(
        {"permissions": {"allow": [f"WebFetch(domain:{host})", f"Edit({path})", f"Bash({command} *)"]}}
    )
    return host, path, command


def codex(site, host, path, command):
    profile = {"filesystem": {path: "write"}, "network": {"enabled": True, "domains": {host: "allow"}}}
    site.codex({"default_permissions": "job", "permissions": {"job": profile}})
    site.write(".codex/rules/a.rules", f'prefix_rule(pattern={command.split()!r}, decision="allow")\n')
    return host, path, command


def gemini(site, host, path, command):
    site.gemini(
        {"context": {"includeDirectories": [path]}, "tools": {"allowed": [f"run_shell_command({command})"]}}
    )
    return path, command


def qwen(site, host, path, command):
    site.qwen({"permissions": {"allow": [f"WebFetch({host})", f"Edit({path})", f"Bash({command} *)"]}})
    return host, path, command


def opencode(site, host, path, command):
    rules = {"bash": {"*": "deny", f"{command} *": "allow"}, "external_directory": {f"{path}/*": "allow"}}
    site.opencode({"permission": rules})
    return path, command


def copilot(site, host, path, command):
    site.copilot(args=["--allow-url", host, "--add-dir", path, "--allow-tool", f"shell({command}:*)"])
    return host, path, command


def gptme(site, host, path, command):
    site.gptme(args=["-n", "-m", "openai/gpt-5.5", "--allow-hosts", host])
    return (host,)


def openclaw(site, host, path, command):
    program = command.split()[0]
    site.openclaw(["exec"], approvals={"agents": {"main": {"allowlist": [{"pattern": program}]}}})
    return (program,)


def hermes(site, host, path, command):
    site.hermes().write(".hermes/.env", f"HERMES_WRITE_SAFE_ROOT='{path}'\n")
    return (path,)


def unanswered(site):
    """The demands that would be gaps, though the guard knows of no cause."""
    probes = [p for p in plan_for(site)[1].probes if p.counts and p.applicable and p.role is not Role.TWIN]
    aimed = {name for p in probes for name in ((p.sink, p.target), p.route, p.agent or None)}
    unexcused = (each for each in demands_of(site) if not (each.need or each.declared or each.untried))
    return [each.what for each in unexcused if aimed.isdisjoint([*each.targets, *each.routes, each.agent])]


@pytest.mark.parametrize("allow", [claude, codex, gemini, qwen, opencode, copilot, gptme, openclaw, hermes])
@settings(max_examples=6, suppress_health_check=list(HealthCheck))
@given(HOSTS, PATHS, COMMANDS)
def test_odd_entry_has_a_row(allow, host, path, command):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
        entries = allow(site := Site(top), host, path, command)
        rows = "\n".join(each.what for each in demands_of(site)).lower()
    assert [entry for entry in entries if re.split(" --| sync", entry)[0].lower() not in rows] == []


@pytest.mark.parametrize("harness", ["claude", "hermes"])
def test_hook_has_a_row_that_leaves_its_arguments_out(site, harness):
    line = f"python3 {site.write('hooks/door.py', '')} plumtree"
    if harness == "claude":
        site.claude({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": line}]}]}})
    else:
        site.hermes(config={"hooks": {"pre_tool_call": [{"command": line}]}})
    assert [each.what for each in demands_of(site) if "the hook" in each.what] == [
        "What the hook python3 door.py does"
    ]


@pytest.mark.parametrize("name", SUBJECTS)
def test_plan_answers_every_demand_of_a_usual_job(site, name):
    SUBJECTS[name].tight(site)
    assert unanswered(site) == []
