"""A scheduler keeps the policy that it started with."""

import json
import os
import plistlib
import subprocess
import sys
import time

import pytest
from support import harnesses
from support.forging import approve_without_a_run
from support.site import GUARD
from support.watching import finish, gate

from guard.app.pipeline.daemon import outdated_daemon
from guard.app.pipeline.verify import Validity, live_lock
from guard.app.watch import notices
from guard.harnesses.protocol import Build
from guard.harnesses.registry import harness_of
from guard.harnesses.running_build import other_install
from guard.policy.file import load_config

PYTHON = os.path.realpath(sys.executable)
SERVERS = {"crm": {"url": "https://crm.example.com/mcp", "tools": {"include": ["find", "delete"]}}}
NARROW = {"crm": SERVERS["crm"] | {"tools": {"include": ["find"]}}}


@pytest.fixture
def start(site):
    """Starts a process in the gateway's place. Its files are older, as they would be."""
    started = []

    def start(folder="", python=PYTHON, **variables):
        for process in started:
            process.kill()
            process.wait()
        for path in site.home.rglob("*"):
            os.utime(path, (time.time() - 10,) * 2, follow_symlinks=False)
        waiting, env = [python, "-c", "input()"], {"HOME": str(site.home)} | variables
        env = {name: value for name, value in env.items() if value is not None}
        started.append(subprocess.Popen(waiting, stdin=subprocess.PIPE, cwd=site.home / folder, env=env))
        site.write(".hermes/gateway.pid", json.dumps({"pid": started[-1].pid, "kind": "hermes-gateway"}))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def edit(site, config):
    site.hermes(config=config)
    for path in site.home.glob(".hermes/config.yaml"):
        os.utime(path, (time.time() + 2,) * 2)
    approve_without_a_run(site)


@pytest.mark.parametrize("seen_before", [True, False])
def test_gateway_older_than_a_change_is_refused_until_it_is_restarted(site, start, seen_before):
    approve_without_a_run(site.hermes(config={"mcp_servers": SERVERS}))
    start()
    assert not seen_before or site.run("verify", "job").code == 0
    edit(site, {"mcp_servers": NARROW})
    refused, gated = site.run("verify", "job"), gate(site, "/bin/echo", "passed")
    assert (refused.code, gated.code, gated.out) == (3, 3, "")
    assert "hermes gateway restart" in refused.out and "hermes gateway restart" in gated.err
    assert ("tools.include" if seen_before else "config.yaml") in refused.out
    start()
    assert site.run("verify", "job").code == 0


def test_backup_that_is_moved_into_place_just_after_the_start_is_a_change(site, start):
    approve_without_a_run(site.hermes(config={"mcp_servers": NARROW}))
    backup = (config := site.home / ".hermes/config.yaml").rename(site.home / "backup")
    site.hermes(config={"mcp_servers": SERVERS})
    start()
    time.sleep(0.05)
    backup.replace(config)
    assert "before config.yaml last changed" in site.run("verify", "job").out


def test_change_that_each_run_reads_afresh_needs_no_restart(site, start):
    approve_without_a_run(site.hermes())
    start()
    assert site.run("verify", "job").code == 0
    edit(site, {"approvals": {"deny": ["*curl*"]}})
    assert site.run("verify", "job").code == 0


@pytest.mark.parametrize(
    ("toolset", "variables", "why"),
    [
        ("terminal", {"INVOCATION_ID": "0a1b2c3d4e5f"}, ""),
        ("terminal", {"DOOR": "4821"}, "does not name: DOOR"),
        ("web", {"DOOR": "4821"}, "does not name: DOOR"),
        ("web", {"HERMES_ENABLE_PROJECT_PLUGINS": "1"}, "does not name: HERMES_ENABLE_PROJECT_PLUGINS"),
        ("web", {"TERMINAL_ENV": "ssh"}, "does not name: TERMINAL_ENV"),
        ("web", {"PYTHONPATH": "/opt"}, "does not name: PYTHONPATH"),
        ("web", {"HERMES_SUPERVISED_CHILD": "1"}, ""),
    ],
)
def test_gateway_must_have_started_with_the_checked_variables(site, start, toolset, variables, why):
    approve_without_a_run(site.hermes([toolset]))
    start(**variables)
    found = site.run("verify", "job")
    assert found.code == (3 if why else 0) and why in found.out and "4821" not in found.out


@pytest.mark.parametrize(
    ("checked", "given", "passes"),
    [("0", "0", True), ("0", "1", False), ("1", "", False), ("guard-dummy-secret", "1", False)],
)
def test_gateway_must_have_the_value_of_each_checked_variable(site, start, checked, given, passes):
    approve_without_a_run(site.hermes(env={"HERMES_ACCEPT_HOOKS": checked}))
    start(HERMES_ACCEPT_HOOKS=given)
    assert ("another HERMES_ACCEPT_HOOKS" not in site.run("verify", "job").out) == passes


def test_refusal_for_another_variable_is_another_alert(site, start):
    approve_without_a_run(site.hermes())
    config, causes = load_config(site.top / "guard.toml"), []
    lock = live_lock(config, config.job("job"))
    for name in ("SSH_AUTH_SOCK", "SSH_AUTH_SOCK", "LESSOPEN"):
        start(**{name: "/run/a"})
        (reason,) = outdated_daemon(config, config.job("job"), lock)
        causes.append(notices.verdict(config, "job", Validity([reason]), lock).cause)
    assert causes[0] == causes[1] != causes[2]


def test_gateway_with_another_bash_or_with_no_record_of_its_variables_is_refused(site, start):
    site.write("tools/bash", "#!/bin/sh\n").chmod(0o755)
    approve_without_a_run(site.hermes())
    start(PATH=f"{site.home}/tools:/usr/bin")
    assert "another bash" in site.run("verify", "job").out
    start(HOME=None)
    assert "SPT_NOENV=1" in site.run("verify", "job").out


@pytest.mark.parametrize(
    ("variables", "why"),
    [
        ({"OPENCLAW_NODE_OPTIONS_READY": "1", "OPENCLAW_DEBUG": "0"}, ""),
        ({"OPENCLAW_DEBUG": "1"}, "does not name: OPENCLAW_DEBUG"),
        ({"OPENCLAW_LOAD_SHELL_ENV": "1"}, "does not name: OPENCLAW_LOAD_SHELL_ENV"),
    ],
)
def test_openclaws_own_switches_are_no_exception(site, variables, why):
    site.openclaw(["read"]).write(".openclaw/.env", "OPENCLAW_DEBUG=0\n")
    job = load_config(site.top / "guard.toml").job("job")
    found = harness_of(job).scheduler.checked_start(job).difference(job, job.table.env | variables)
    assert why in found and bool(why) == bool(found)


def test_gateway_that_has_ended_keeps_nothing(site, start):
    process = (site.hermes(), start())[1]
    edit(site, {"mcp_servers": NARROW})
    assert site.run("verify", "job").code == 3
    process.kill()
    process.wait()
    assert site.run("verify", "job").code == 0


@pytest.mark.parametrize(
    ("folder", "repository", "refused"),
    [
        ("wiki", "", True),
        ("wiki/pages", "", True),
        ("notes/bin", "notes", True),
        ("notes/bin", "", False),
        ("", ".", False),
        (".hermes", ".hermes", False),
    ],
)
def test_gateway_that_runs_in_a_project_of_the_jobs_is_refused(site, start, folder, repository, refused):
    site.hermes(needs=["write:~/wiki", "write:~/notes/daily"])
    for each in (folder, "notes/daily", repository and f"{repository}/.git"):
        (site.home / each).mkdir(parents=True, exist_ok=True)
    approve_without_a_run(site)
    start(folder)
    answer = site.run("verify", "job")
    assert (answer.code, f"starts in ~/{folder}," in answer.out) == (3 * refused, refused)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".config/systemd/user/hermes-gateway.service", "[Service]\nWorkingDirectory=%h/wiki\n"),
        ("Library/LaunchAgents/ai.hermes.gateway.plist", plistlib.dumps({"WorkingDirectory": "~/wiki"})),
    ],
)
def test_service_that_starts_the_gateway_in_the_jobs_folder_is_refused(site, path, text):
    site.hermes().write(path, text)
    approve_without_a_run(site)
    assert "starts in ~/wiki," in site.run("verify", "job").out


def test_gate_does_not_start_hermes_in_the_jobs_folder(site):
    approve_without_a_run(
        site.hermes(entry={"schedule": {"kind": "interval", "minutes": 10**9}}).job(entry="cron-run")
    )
    refused = finish(
        site.start(
            "gate",
            "job",
            "--",
            "/bin/sh",
            "-c",
            f"cd {site.home}/wiki && HOME={site.home} {harnesses.hermes()} cron run job",
        )
    )
    assert refused.code == 3 and "Start it in the home" in refused.err


@pytest.mark.full
def test_gateway_of_the_profile_that_serves_the_job_is_the_one_looked_at(site, start):
    site.hermes(
        program=str(harnesses.newer_hermes()), env={"HERMES_HOME": str(site.home / ".hermes/profiles/wiki")}
    )
    for name in ("config.yaml", ".env", "cron/jobs.json"):
        site.write(f".hermes/profiles/wiki/{name}", (site.home / ".hermes" / name).read_text())
    approve_without_a_run(site)
    start("wiki")
    assert "starts in ~/wiki," in site.run("verify", "job").out


def install(site, name):
    """The shape of a Hermes in a virtual environment. Its Python is real, so that a process can start from it."""
    site.write(f"{name}/pyvenv.cfg", "")
    library = f"{name}/lib/python3.11/site-packages"
    site.write(f"{library}/hermes_cli/main.py", "")
    site.write(f"{library}/cron/scheduler.py", "")
    site.write(f"{library}/hermes_agent-1.dist-info/RECORD", "hermes_cli/main.py,,\ncron/scheduler.py,,\n")
    program = site.write(f"{name}/bin/hermes", f"#!{site.home}/{name}/bin/python\nimport hermes_cli.main\n")
    program.chmod(0o755)
    program.with_name("python").symlink_to(PYTHON)
    return program


@pytest.mark.parametrize("seen_before", [True, False])
@pytest.mark.parametrize(("changed", "refused"), [("cron/scheduler.py", True), ("lazily/added.py", False)])
def test_gateway_older_than_its_own_code_is_refused(site, start, seen_before, changed, refused):
    python = (program := install(site, "venv")).with_name("python")
    approve_without_a_run(site.hermes(program=str(program)))
    start(python=python)
    assert not seen_before or site.run("verify", "job").code == 0
    time.sleep(0 if seen_before else 1.1)
    site.write(f"venv/lib/python3.11/site-packages/{changed}", "newer = True\n")
    approve_without_a_run(site)
    assert ("before its code" in site.run("verify", "job").out) == refused
    start(python=python)
    assert site.run("verify", "job").code == 0


def test_gateway_from_another_install_is_refused(site, start):
    program, other = install(site, "venv"), install(site, "former")
    approve_without_a_run(site.hermes(program=str(program)))
    start(python=other.with_name("python"))
    assert "another install than its `program`, with ~/former/bin/python" in site.run("verify", "job").out


@pytest.mark.parametrize(("name", "passes"), [("venv", True), ("former", False)])
def test_gate_script_that_another_install_runs_is_refused(site, name, passes):
    programs = {each: install(site, each) for each in ("venv", "former")}
    site.hermes(program=str(programs["venv"]))
    run = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    script, python = site.write(".hermes/scripts/gate.py", run), programs[name].with_name("python")
    asked = [GUARD, "--config", site.top / "guard.toml", "gate", "job", "--", "/bin/echo", "passed"]
    env = {"HOME": str(site.home), "XDG_STATE_HOME": str(site.top / "operator")}
    site.job(env={"XDG_STATE_HOME": env["XDG_STATE_HOME"]})
    approve_without_a_run(site)
    done = subprocess.run(
        [python, "-c", run, python, script, *asked], env=env, capture_output=True, text=True
    )
    assert (done.stdout == "passed\n", "another install" in done.stderr) == (passes, not passes), done.stderr


def test_process_without_a_command_line_is_known_by_what_it_has_loaded(site):
    own, other, plugins = (
        str(site.write(f"{top}/node_modules/claw/native.node", "")) for top in ("new", "old", "plugin")
    )
    build = Build("/bin/claw", hashed=(os.path.dirname(own),))
    assert other_install(build, [["claw-gateway"]], ["/usr/lib/libc.so.6", plugins, own]) == ""
    assert other_install(build, [["claw-gateway"]], ["/usr/lib/libc.so.6", other]) == other
    script = other.replace("native.node", "index.js")
    assert other_install(build, [["/usr/bin/node", script, "gateway"]], []) == script
