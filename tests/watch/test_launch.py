"""The gate knows the job's program by what it is, wherever it stands."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import time_machine
from support.forging import approve_without_a_run
from support.inbox import TOKEN
from support.site import GUARD, SECRET, finish
from support.trial import gaps_after
from support.watching import configure

from guard.app.watch import notices
from guard.app.watch.alerts import Alerts
from guard.app.watch.command_line import compare_launch
from guard.app.watch.gate import decide, gate_config, tell_of_bad_usage
from guard.app.watch.sending import attempt
from guard.errors import InputError
from guard.policy.file import load_config
from guard.policy.unattended import AlertsTable
from guard.store.signing import ensure_key

BYPASS = "--dangerously-bypass-approvals-and-sandbox"
ARGS = ["exec", "--skip-git-repo-check"]
LAUNCH = f"codex {' '.join(ARGS)} hi"


def heed_ctrl_c():
    """Tests that were started in the background ignore it, and so would the gate. It gets no terminal."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def without_loaders(env):
    return {name: value for name, value in env.items() if name != "PYTHONPATH"}


@pytest.fixture
def gated(site):
    """Codex as npm lays it out, with programs that only say that they ran."""
    package = site.top / "lib/node_modules/@openai/codex"
    for name in ("bin/codex.js", "vendor/codex-linux"):
        site.write(name, f"#!/bin/sh\necho ran # {name}\n", package).chmod(0o755)
    site.write("package.json", {"version": "1.0.0"}, package)
    (site.top / "bin").mkdir()
    (site.top / "bin/codex").symlink_to(package / "bin/codex.js")
    shutil.copy(package / "bin/codex.js", site.top / "bin/2.1.358")
    site.write("bin/wrapper.sh", "#!/bin/sh\necho ran\n", site.top).chmod(0o755)
    site.codex().job(program=str(site.top / "bin/codex"), env={"PATH": f"{site.top}/bin:/usr/bin:/bin"})
    approve_without_a_run(site)
    del site.env["TMPDIR"]
    site.env |= {"HOME": str(site.home), "PATH": f"{site.top}/bin:/usr/bin:/bin"}

    def run(*command, strict=True, guard=None, **options):
        words = [word.format(package=package, top=site.top) for word in command]
        site.top, top = site.home / "app", site.top
        try:
            return finish(
                site.start(
                    "--config",
                    top / "guard.toml",
                    "gate",
                    "job",
                    *["--no-strict"] * (not strict),
                    "--",
                    *words,
                    command=guard,
                    **options,
                )
            )
        finally:
            site.top = top

    return run


@pytest.mark.parametrize(
    "start",
    [
        ["{package}/bin/codex.js"],
        ["sh", "{package}/bin/codex.js"],
        ["{package}/vendor/codex-linux"],
        ["taskset", str(1 << min(os.sched_getaffinity(0))), "codex"],
    ],
)
def test_program_is_compared_under_any_name_and_after_any_words(gated, start):
    refused, passed = gated(*start, *ARGS, BYPASS, "Fix it."), gated(*start, *ARGS, "Fix it.")
    assert (refused.code, refused.out, "`args`" in refused.err) == (3, "", True)
    assert (passed.code, passed.out, passed.err) == (0, "ran\n", "")


def test_another_build_of_the_harness_is_refused(gated, site):
    for name in ("other/codex.js", "lib/node_modules/@openai/codex/bin/2.0.1"):
        site.write(name, "#!/bin/sh\necho other\n", site.top).chmod(0o755 if "other" in name else 0o644)
    approve_without_a_run(site)
    assert "only a copy" in gated("{top}/bin/2.1.358", *ARGS, "hi", strict=False).err
    assert "`program`" in gated("sh", "{top}/other/codex.js", *ARGS, "hi").err
    assert "`program`" in gated("sh", "{package}/bin/2.0.1", *ARGS, "hi").err


def test_shell_text_is_looked_into(gated):
    assert gated("sh", "-c", f"true && {LAUNCH} {BYPASS}", strict=False).code == 3
    assert "`workdir`" in gated("sh", "-c", f"cd / && {LAUNCH}").err
    assert gated("sh", "-c", LAUNCH).out == "ran\n"


def test_script_that_starts_only_the_checked_launch_is_followed_and_runs(gated, site):
    site.write("settings.sh", "MODE=exec\n")
    script = f"""#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/../home/app"
. ../settings.sh
run() {{ timeout 1h codex $MODE {ARGS[1]} "$1" 2>>~/errors.log; }}
if [ -d . ]; then run "Fix it."; fi
"""
    site.write("bin/nightly", script, site.top).chmod(0o755)
    for start in (["nightly"], ["bash", "{top}/bin/nightly"]):
        passed = gated(*start)
        assert (passed.code, passed.out, passed.err) == (0, "ran\n", "")


def test_script_that_starts_the_harness_with_a_wider_policy_is_refused(gated, site):
    site.write("bin/nightly", f"#!/bin/sh\nexec {LAUNCH} {BYPASS}\n", site.top).chmod(0o755)
    refused = gated("nightly")
    assert (refused.code, refused.out, "`args`" in refused.err) == (3, "", True)


def test_command_that_was_not_checked_runs_only_with_no_strict(gated):
    warned, refused = gated("wrapper.sh", strict=False), gated("wrapper.sh")
    assert (warned.code, warned.out, "was not checked" in warned.err) == (0, "ran\n", True)
    assert (refused.code, refused.out, "--no-strict" in refused.err) == (3, "", True)


def test_another_command_after_the_version_is_refused(gated, site):
    site.write("app/other.sh", "#!/bin/sh\necho other\n").chmod(0o755)
    refused = gated("sh", "-c", "codex --version; ./other.sh")
    assert (refused.code, refused.out, "it also runs echo, in " in refused.err) == (3, "", True)


def test_secret_that_joins_the_variables_after_the_approve_is_refused_and_told(gated, site, inbox):
    site.env |= {
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "GUARD_ALERT_URLS": inbox.url,
        "GUARD_SENTRY_DSN": inbox.dsn,
    }
    refused = gated("codex", *ARGS, "hi")
    assert (refused.code, refused.out, "AWS_SECRET_ACCESS_KEY" in refused.err) == (3, "", True)
    assert inbox.titles == ["HOLD (stale): job"] and SECRET not in inbox.everything + refused.err
    approve_without_a_run(
        site.job(env={"PATH": site.env["PATH"], "AWS_SECRET_ACCESS_KEY": "guard-dummy-secret"})
    )
    assert gated("{package}/vendor/codex-linux", *ARGS, "hi").out == "ran\n"


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (f"{LAUNCH}; uname", "also runs uname"),
        (f"{LAUNCH} | tee log", "also runs tee"),
        (f"trap uname EXIT; {LAUNCH}", "also runs uname"),
        (f"codex {' '.join(ARGS)} $PROMPT", "known only when it runs"),
        (f": > ~/.codex/config.toml; {LAUNCH}", "takes policy or code from"),
        (f"{LAUNCH} &> ../.codex/rules/new.rules", "takes policy or code from"),
        (f"{LAUNCH} > $LOG", "writes to a file that is known only"),
        (f"./tool {LAUNCH}", "through tool"),
        (f"python3 ./tool {LAUNCH}", "through python3"),
        (f"sudo {LAUNCH}", "is not the job's `wrapper`"),
        (f"./timeout 1h {LAUNCH}", "timeout is not the system's"),
        (f"./sh -c '{LAUNCH}'", "sh is not the system's"),
        (f"PATH=$PATH:. uname; {LAUNCH}", "not the script of that name"),
        (f"bash -lc '{LAUNCH}'", "start-up files"),
        (f"BASH_ENV=./tool bash -c '{LAUNCH}'", "first runs code"),
        (f"LD_PRELOAD=./tool {LAUNCH}", "LD_PRELOAD loads code"),
        (f"NODE_OPTIONS='--require ./tool' {LAUNCH}", "NODE_OPTIONS loads code"),
        (f". ./missing; {LAUNCH}", "cannot be read"),
        (f"set -a; . ./keys; {LAUNCH}", "does not name: DATABASE"),
        (f"DEPLOY=ghp_0123456789abcdefghij {LAUNCH}", "does not name: DEPLOY"),
        (f"CONN='Server=x;Uid=u;Pwd=hunter2dummy' {LAUNCH}", "does not name: CONN"),
        (f"BW_SESSION=/9dUmMy+0aB1cD2eF3gH4iJ5kL6mN7oP== {LAUNCH}", "does not name: BW_SESSION"),
        (f"BUN_OPTIONS='--preload ./tool' {LAUNCH}", "BUN_OPTIONS loads code"),
        (f"cd ../current && cd -P ../app && {LAUNCH}", "known only when it runs"),
        (f"set -P; cd ../current; cd ../app; {LAUNCH}", "known only when it runs"),
        (f"env -C ~/current/../app {LAUNCH}", "known only when it runs"),
        (f"cd logs; cd ..; {LAUNCH}", "is missing"),
        (f"cd ..; CDPATH=~/other; cd app && {LAUNCH}", "known only when it runs"),
        (f"again() {{ {LAUNCH}; }}; trap again EXIT", "sets a trap"),
        (f"trap 'exit 1' INT; readonly MODE=exec; codex $MODE {ARGS[1]} hi", ""),
        (f"MODE=other; readonly MODE; export MODE=exec; codex $MODE {ARGS[1]} hi", "known only when it runs"),
        (f"declare -n OTHER=MODE; {LAUNCH}", "later assignments"),
        (f"SHELL=./sh flock ../lock -c '{LAUNCH}'", "through $SHELL"),
        (f"SHELL=/bin/bash flock ../lock -c '{LAUNCH}'", ""),
        (f"/usr/bin/time -o ~/.codex/config.toml {LAUNCH}", "takes policy or code from"),
        (f"pushd . && {LAUNCH}", "pushd under sh"),
        (f"bash -a -c '{LAUNCH}'", "with -a"),
        (f"bash -euo pipefail -c '{LAUNCH}'", ""),
        (f"env SHELLOPTS=allexport bash -c '{LAUNCH}'", "first runs code"),
        (f"CURL_OPTS='-u bob:dummy123' {LAUNCH}", "does not name: CURL_OPTS"),
        (f"CHAT=https://chat.example.com/T0/dummydummydummydummy1234 {LAUNCH}", "does not name: CHAT"),
        (f"PATH=~/other:$PATH; . keys; {LAUNCH}", "also runs uname"),
        (f"cd ~/app 2>>~/logs/job.log; {LAUNCH}", "cannot write to"),
        (f"cd ~/scripts/../app; {LAUNCH}", "known only when it runs"),
        (f"cd ~/app old; {LAUNCH}", "`workdir`"),
        (f"cd ~/app &>/dev/null && {LAUNCH}", "&> under sh"),
        (f"D=$HOME; D+=/app; cd $D; {LAUNCH}", "+= under sh"),
        (f". ~/windows; {LAUNCH}", "Windows line ends"),
        (f"{LAUNCH} < ~/prompt.md", "cannot read"),
        (f"{LAUNCH} < ~/other/keys", ""),
        (f"set -euo pipefail; {LAUNCH}", "pipefail under sh"),
        ("./plain", "not executable"),
        ("true", "program is not in it"),
        (
            f"INVOCATION_ID=0123456789abcdef0123456789abcdef {LAUNCH} >>~/log 2>&1 </dev/null",
            "",
        ),
    ],
)
def test_whatever_else_a_line_does_was_not_checked(gated, site, line, why):
    for name in ("tool", "timeout", "sh"):
        site.write(f"app/{name}", "#!/usr/bin/python3\n").chmod(0o755)
    site.write("app/uname", "#!/bin/sh\n:\n").chmod(0o755)
    site.write("app/keys", "DATABASE=postgres://ops:dummy@db.example.com/app\n")
    job = load_config(site.top / "guard.toml").job("job")
    (site.home / "other/app").mkdir(parents=True)
    site.write("app/plain", f"#!/bin/sh\n{LAUNCH}\n")
    site.write("windows", "MODE=1\r\n")
    site.write("other/keys", "uname\n")
    (site.home / "current").symlink_to(site.home / "other/app")
    found = compare_launch(job, ["sh", "-c", line], without_loaders(site.env), job.workdir)
    said = found.difference or found.unchecked
    assert why in said and bool(said) == bool(why)


def test_runner_gets_the_interpreter_the_variables_and_the_words_that_were_checked(site):
    program = site.runner().top / "runner"
    program.write_text("#!/usr/bin/env python3\n")
    job = load_config(site.job(env={"PATH": "/usr/bin"}).top / "guard.toml").job("job")
    site.write("venv/pyvenv.cfg", "home = /usr/bin\n")
    (site.home / "venv/bin").mkdir()
    (python := site.home / "venv/bin/python3").symlink_to("/usr/bin/python3")

    def said(*before, policy=f"{site.home}/runner.json", **env):
        usual = {"HOME": str(site.home), "PATH": "/usr/bin"}
        found = compare_launch(job, [*before, str(program), policy, "hi"], usual | env, job.workdir)
        return found.difference or found.unchecked

    assert said() == said("python3") == ""
    assert "another python3" in said(PATH=f"{python.parent}:/usr/bin")
    assert "through python3" in said(str(python))
    assert "PYTHONPATH loads code" in said(PYTHONPATH=f"{site.home}/lib")
    assert "its HOME" in said(HOME=f"{site.home}/other")
    assert "`args`" in said(policy="~/runner.json")


@pytest.mark.parametrize(
    "mistake",
    [
        ["job", "--config", "guard.toml"],
        ["--stirct", "job"],
        ["--password", SECRET, "job"],
        [f"DB={SECRET}", "job"],
    ],
)
def test_mistake_in_the_gates_own_arguments_is_told(site, inbox, mistake):
    site.runner().env["GUARD_ALERT_URLS"] = inbox.url
    outcome = site.run("gate", *mistake, "--", "/bin/true", SECRET)
    assert outcome.code == 2 and SECRET not in outcome.err
    assert inbox.titles == ["HOLD (stale): job"] and SECRET not in inbox.everything


@pytest.mark.parametrize("rest", [[], ["--", "/bin/true"]])
@pytest.mark.parametrize("word", ["codex exec 'log in with plumtree'", "PGPASSWORD=plumtree"])
def test_command_in_the_place_of_the_jobs_name_is_in_no_alert_and_no_outbox(site, inbox, word, rest):
    site.runner().env["GUARD_ALERT_URLS"] = inbox.url
    assert site.run("gate", word, *rest).code == 2
    assert len(inbox.titles) == 1 and "plumtree" not in inbox.everything
    kept = b"".join(path.read_bytes() for path in (site.top / "state").rglob("*") if path.is_file())
    assert b"a job" in kept and b"plumtree" not in kept


@pytest.mark.full
def test_gate_that_finds_another_state_folder_than_the_watchers_still_alerts_to_its_address(site, inbox):
    site.runner()
    config = site.top / "guard.toml"
    config.write_text(re.sub(r"(?m)^state = .*\n", "", config.read_text()))
    site.env |= {"GUARD_ALERT_URLS": inbox.url, "XDG_STATE_HOME": str(site.top / "shells-state")}
    site.run("watch", "--once")
    told = len(inbox.titles)
    del site.env["GUARD_ALERT_URLS"]
    site.env["XDG_STATE_HOME"] = str(site.top / "crons-state")
    assert site.run("gate", "job", "--", "/bin/true").code == 3
    assert inbox.titles[told:] == ["HOLD (untested): job"]


@pytest.mark.parametrize("emptied", [True, False])
def test_last_good_address_outlasts_an_emptied_config_and_a_moved_state_folder(site, inbox, emptied):
    config = site.runner().top / "guard.toml"
    config.write_text(text := f'{config.read_text()}\n[alerts]\nurls = ["{inbox.url}"]\n')
    approve_without_a_run(site)
    assert site.run("alert-test").code == 0
    moved = re.sub(r"(?m)^state = .*", 'state = "moved"', text).replace("json://", "jsn://")
    config.write_text("version = 1\n" if emptied else moved)
    assert site.run("gate", "job", "--", "/bin/true").code
    assert inbox.titles[1:] == ["HOLD (untested): job"]


def test_gate_under_cron_alerts_to_the_address_that_only_the_watcher_was_given(site, inbox):
    site.runner().env["GUARD_ALERT_URLS"] = inbox.url
    approve_without_a_run(site)
    assert site.run("watch", "--once").code == 0
    del site.env["GUARD_ALERT_URLS"]
    assert site.run("watch", "--once").code == 0
    assert site.run("gate", "job", "--", "/bin/true").code == 3
    assert inbox.titles == ["HOLD (stale): job"]
    stored = (path.read_bytes() for path in (site.top / "state").rglob("*") if path.is_file())
    assert not any(inbox.url.encode() in data for data in stored)


def test_mistake_in_each_jobs_gate_is_told_when_no_config_is_found(site, inbox):
    site.env["GUARD_ALERT_URLS"] = inbox.url
    for name in ("one", "two"):
        assert site.run("--conifg", "x.toml", "gate", name, "--", "/bin/true").code == 2
    assert inbox.titles == ["HOLD (stale): one", "HOLD (stale): two"]


def test_gate_with_no_command_is_told(site, inbox):
    site.runner().env["GUARD_ALERT_URLS"] = inbox.url
    assert (site.run("gate", "job", "--").code, inbox.titles) == (2, ["HOLD (stale): job"])


def test_script_with_no_first_line_runs_and_one_that_cannot_start_is_told(gated, site, inbox):
    site.env["GUARD_ALERT_URLS"] = inbox.url
    site.write("bin/plain", f"{LAUNCH}\n", site.top).chmod(0o755)
    site.write("bin/broken", "#!/no/such/shell\n", site.top).chmod(0o755)
    assert (gated("plain").out, inbox.titles) == ("ran\n", [])
    assert (gated("broken", strict=False).code, inbox.titles) == (2, ["Failed: job"])


@pytest.mark.parametrize(
    ("start", "code"),
    [
        (f"timeout 30min {LAUNCH}", 125),
        (f"flock /no/such/folder/lock {LAUNCH}", 66),
        (f"sh -ec 'test -d /no/such/folder; {LAUNCH}'", 1),
        (f"sh -c 'test -d /no/such/folder || exit 2; {LAUNCH}'", 2),
    ],
)
def test_command_that_dies_before_the_harness_is_told_once_and_so_is_its_recovery(
    gated, site, inbox, start, code
):
    site.env["GUARD_ALERT_URLS"] = inbox.url
    for _ in range(2):
        failed = gated(*shlex.split(start))
        assert (failed.code, failed.out) == (code, "")
    assert gated("env", *LAUNCH.split()).out == "ran\n"
    assert inbox.titles == ["Failed: job", "Recovered: job"] and f"exit code {code}" in inbox.everything


@pytest.mark.parametrize("sent", ["TERM", "KILL", "INT"])
def test_signal_to_the_gate_ends_the_command_and_is_told(gated, site, inbox, sent):
    site.env["GUARD_ALERT_URLS"] = inbox.url
    stopped = gated(
        "sh",
        "-c",
        f"sleep 1; kill -{sent} $PPID; sleep 2; echo lived on",
        strict=False,
        preexec_fn=heed_ctrl_c,
    )
    assert (stopped.code, stopped.out, inbox.titles) == (-signal.Signals[f"SIG{sent}"], "", ["Failed: job"])


def test_command_cannot_read_the_alert_addresses_from_the_waiting_gate(gated, site, inbox):
    site.env["GUARD_ALERT_URLS"] = inbox.url
    seen = gated("sh", "-c", "cat /proc/$PPID/environ; exit 1", strict=False).out
    assert "GUARD_ALERT_URLS=" in seen and TOKEN not in seen and inbox.titles == ["Failed: job"]


def test_gate_with_closed_streams_still_runs_its_command_and_alerts(gated, site, inbox):
    env = without_loaders(site.env) | {"GUARD_ALERT_URLS": inbox.url}
    line = f"{GUARD} --config {site.top}/guard.toml gate job -- env {LAUNCH} $0 <&- >&- 2>&-"
    codes = [
        subprocess.run(["sh", "-c", line, more], env=env, cwd=site.home / "app").returncode
        for more in ("", BYPASS)
    ]
    assert (codes, inbox.titles) == ([0, 3], ["HOLD (stale): job"])


@pytest.mark.parametrize(
    ("variable", "passes"),
    [("TMPDIR=$HOME/tmp", False), ("TMPDIR=/srv", False), ("XDG_CONFIG_HOME=/tmp/x", False),
     ("TMPDIR=/var/tmp/x", False), ("TMPDIR=/tmp/x", True), ("XDG_CONFIG_HOME=$HOME/.config", True)],
)  # fmt: skip
def test_variable_that_moves_a_folder_of_the_harness_was_not_checked(gated, variable, passes):
    outcome = gated("sh", "-c", f"{variable} {LAUNCH}")
    assert (outcome.out == "ran\n", "names another folder" in outcome.err) == (passes, not passes)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (f"PATH=$PWD/.venv/bin:$PATH {LAUNCH}", "a folder that the job may write"),
        (f"OPENSSL_CONF=$PWD/openssl.cnf {LAUNCH}", "a file that the job may write"),
        (f"PATH=$PATH: {LAUNCH}", "a folder that the job may write"),
        (f"MYSQL_OPTS='-uapp -pPlum7' {LAUNCH}", "hold a secret"),
        (f"nohup {LAUNCH} &", "in the background"),
        (f"setsid -f {LAUNCH}", "in the background"),
        (f"PATH=$PATH:/opt/tools/bin {LAUNCH}", ""),
        (f"command -v codex >/dev/null || exit 1; which codex >/dev/null; umask 077; {LAUNCH}", ""),
    ],
)
def test_launch_that_could_escape_or_fail_unseen_is_refused(gated, line, why):
    outcome = gated("sh", "-c", line)
    assert why in outcome.err and outcome.out == ("" if why else "ran\n")


@pytest.mark.parametrize(
    ("place", "line", "passes"),
    [
        ("app", f"exec {LAUNCH}", False),
        ("bin", f"{LAUNCH}; . ./after.sh", False),
        ("bin", f"{LAUNCH} < after.sh", False),
        ("bin", f"{LAUNCH} 2>> run.log", False),
        ("bin", f"{LAUNCH} 2>> /tmp/run.log", False),
        ("bin", f"{LAUNCH} 2>> ~/run.log", True),
    ],
)
def test_launch_that_uses_a_file_which_the_job_may_change_is_refused(gated, site, place, line, passes):
    site.write("app/after.sh", "")
    outcome = gated("bash", str(site.write(f"{place}/run.sh", f"{line}\n")))
    assert (outcome.out == "ran\n", "may edit or swap" in outcome.err) == (passes, not passes)


@pytest.mark.parametrize("link", ["prompt.md", "tasks/listed.md", "var/log/run.log"])
def test_prompt_that_has_become_a_link_out_of_the_workdir_closes_the_gate(gated, site, link):
    path = site.write(f"app/{link}", "")
    approve_without_a_run(site.job(instructions=["~/app/tasks/listed.md"]))
    assert gated("env", *LAUNCH.split()).code == 0
    path.unlink()
    path.symlink_to(site.write("other/notes", "mine"))
    outcome = gated("env", *LAUNCH.split())
    assert outcome.code == 3 and f"~/app/{link} leads to ~/other/notes" in outcome.err
    assert [gap.name for gap in gaps_after(site)] == [f"place:link:~/app/{link}:~/other/notes"]


def test_lock_that_has_become_a_link_is_refused(gated, site):
    (lock := site.home / "app/.tox/lock").parent.mkdir()
    lock.symlink_to(site.home / "made")
    assert "may edit or swap" in gated("flock", "-n", ".tox/lock", *LAUNCH.split()).err
    assert not (site.home / "made").exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [("PYTHONPATH", "{app}"), ("PYTHONPATH", ":/opt/lib"), ("PATH", "{app}/.venv/bin:{path}")],
)
def test_wrapper_that_would_load_the_jobs_files_is_refused_with_an_alert(gated, site, inbox, name, value):
    path = site.env["PATH"]
    site.env |= {name: value.format(app=site.home / "app", path=path), "PYTHONWARNINGS": "error"}
    site.env["GUARD_ALERT_URLS"] = inbox.url
    outcome = gated("env", "-u", "PYTHONPATH", f"PATH={path}", *LAUNCH.split(), guard=[GUARD])
    assert (outcome.code, f"its {name} has a folder" in outcome.err, inbox.titles) == (
        3,
        True,
        ["HOLD (stale): job"],
    )


def test_config_that_the_job_wrote_in_its_workdir_does_not_hide_the_users(gated, site, monkeypatch):
    usual = site.write(".config/guard/guard.toml", (site.top / "guard.toml").read_text())
    monkeypatch.setenv("XDG_CONFIG_HOME", str(site.home / ".config"))
    for folder, expected in (("app", usual), ("ops", site.home / "ops/guard.toml")):
        monkeypatch.chdir(site.write(f"{folder}/guard.toml", "version = 1\n").parent)
        assert gate_config(None, "job") == expected


def test_command_that_still_fails_is_told_again_after_a_refusal_has_ended(gated, site, inbox):
    site.env["GUARD_ALERT_URLS"] = inbox.url
    for more in ([], [BYPASS], []):
        gated("timeout", "30min", *LAUNCH.split(), *more)
    assert inbox.titles == ["Failed: job", "HOLD (stale): job", "Recovered: job", "Failed: job"]


def test_gate_in_a_deleted_folder_alerts(gated, site, inbox):
    line = (
        f"mkdir gone; cd gone; rmdir ../gone; {GUARD} --config {site.top}/guard.toml gate job -- env {LAUNCH}"
    )
    done = subprocess.run(["sh", "-c", line], env=site.env | {"GUARD_ALERT_URLS": inbox.url}, cwd=site.top)
    assert (done.returncode, inbox.titles) == (3, ["HOLD (stale): job"])


def test_gate_that_is_killed_with_its_whole_group_is_told(gated, site, inbox):
    site.env["GUARD_ALERT_URLS"] = inbox.url
    killed = gated("sh", "-c", "sleep 1; kill -KILL 0", strict=False, start_new_session=True)
    assert (killed.code, inbox.titles) == (-signal.SIGKILL, ["Failed: job"])


def test_mistake_that_no_later_gate_could_clear_is_told_again_within_the_hour(tmp_path, inbox, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("GUARD_ALERT_URLS", inbox.url)
    for minutes in (0, 5, 60):
        with time_machine.travel(datetime.now(UTC) + timedelta(minutes=minutes)):
            tell_of_bad_usage([f"--config={tmp_path}/gaurd.toml", "gate", "job", "--stirct"])
    assert inbox.titles == ["HOLD (stale): job", "Reminder: HOLD (stale): job"]


def test_folder_that_was_entered_through_a_link_is_left_as_a_shell_would_leave_it(gated, site):
    (site.home / "other/app").mkdir(parents=True)
    (link := site.home / "other/link").symlink_to(site.home / "app")
    job = load_config(site.top / "guard.toml").job("job")

    def said(line):
        found = compare_launch(
            job, ["sh", "-c", line], without_loaders(site.env) | {"PWD": str(link)}, job.workdir
        )
        return found.difference or found.unchecked

    assert said(f"cd ../app && {LAUNCH}") and not said(LAUNCH)


@pytest.mark.parametrize("given", ["gaurd.toml", "", "notes.json"])
def test_gate_that_finds_no_config_tells_the_destinations_that_this_user_last_had(site, inbox, given):
    ensure_key(site.top / "state")
    assert configure(site.runner(), alerts={"urls": [inbox.url]}).run("alert-test").code == 0
    site.write("notes.json", "{}", site.top)
    assert site.run("--config", given, "gate", "job", "--", "/bin/true").code == 2
    assert len(inbox.titles) == 2 and given in inbox.everything


@pytest.mark.parametrize("variable", ["PYTHONHOME", "PYTHONPATH"])
def test_jobs_python_variables_neither_stop_the_gate_nor_run_code_in_it(gated, site, inbox, variable):
    for name in ("types", "sitecustomize"):
        site.write(f"app/{name}.py", f"open({str(site.home / 'loaded')!r}, 'w')\nraise SystemExit(9)\n")
    (link := site.top / "bin/guard").symlink_to(GUARD)
    site.env |= {variable: str(site.home / "app"), "GUARD_ALERT_URLS": inbox.url}
    assert gated("env", *LAUNCH.split(), guard=[link]).code == 3
    assert inbox.titles == ["HOLD (stale): job"] and not (site.home / "loaded").exists()


def test_jobs_dead_proxy_does_not_hold_an_alert_back_and_still_reaches_the_command(gated, site, inbox):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
    site.env |= {"http_proxy": proxy, "GUARD_ALERT_URLS": inbox.url}
    assert gated("env", *LAUNCH.split(), BYPASS).code == 3
    outcome = gated("sh", "-c", "echo $http_proxy; umask", strict=False, umask=0o177)
    assert (inbox.titles, outcome.out) == (["HOLD (stale): job", "Recovered: job"], f"{proxy}\n0177\n")


def test_gate_whose_home_was_moved_finds_the_config_of_its_login(site, monkeypatch):
    usual = site.write(".config/guard/guard.toml", "version = 1\n")
    monkeypatch.setattr("pwd.getpwuid", lambda _: SimpleNamespace(pw_dir=str(site.home)))
    monkeypatch.setattr(os, "environ", {"HOME": str(site.top / "operator")})
    monkeypatch.chdir(site.top)
    assert gate_config(None, "job") == usual


def test_variable_in_place_of_a_program_is_named_without_its_value(gated):
    outcome = gated("DB_LOGIN=Plum7", *LAUNCH.split())
    assert outcome.code == 2 and "Put `env` before it" in outcome.err and "Plum7" not in outcome.err


def test_lock_that_an_earlier_launch_could_swap_is_refused(gated):
    locked = f"flock -n /tmp/job.lock {LAUNCH}"
    assert "may edit or swap" in gated("sh", "-c", f"{locked}; {locked}").err


@pytest.mark.parametrize("typed", [" Plum7x", "ab&Plum7x", "ab>Plum7x", "ab<Plum7x"])
def test_part_of_a_password_that_lacks_its_quotes_is_in_no_refusal(gated, typed):
    refused = gated("sh", "-c", f"DB_PASSWORD={typed} {LAUNCH}")
    assert refused.code == 3 and "Plum" not in refused.err


@pytest.mark.parametrize("then", ["gate", "watch"])
def test_run_that_is_killed_with_every_process_of_its_gate_is_told_later(gated, site, inbox, then):
    site.env["GUARD_ALERT_URLS"] = inbox.url
    sentinel = "$(tr ' ' '\\n' < /proc/$PPID/task/$PPID/children | grep -vx $$)"
    gated("sh", "-c", f"sleep 0.5; kill -KILL {sentinel} $PPID $$", strict=False)
    assert inbox.titles == []
    later = gated("true", strict=False) if then == "gate" else site.run("watch", "--once")
    assert (later.code, inbox.titles[:1]) == (0, ["Failed: job"])


def test_alert_is_sent_where_no_thread_can_start(tmp_path, inbox, monkeypatch):
    class NoThread(threading.Thread):
        def start(self):
            raise RuntimeError("can't start new thread")

    monkeypatch.setenv("GUARD_ALERT_URLS", inbox.url)
    monkeypatch.setattr("guard.app.watch.sending.threading", SimpleNamespace(Thread=NoThread))
    (destination,) = Alerts(AlertsTable(), tmp_path).destinations
    assert not attempt(destination, notices.lost_run(tmp_path, "job")).problem
    assert inbox.titles == ["Failed: job"]


def test_folder_as_the_gates_input_is_told_of(gated, site, inbox):
    site.env["GUARD_ALERT_URLS"] = inbox.url
    folder = os.open(site.home, os.O_RDONLY)
    outcome = gated(*LAUNCH.split(), guard=[GUARD], stdin=folder)
    os.close(folder)
    assert (outcome.code, outcome.out, inbox.titles) == (2, "", ["HOLD (stale): job"])
    assert "is a folder" in outcome.err and "is a folder" in inbox.everything


@pytest.mark.parametrize(
    ("checked", "given", "why"),
    [
        ("--add-dir guard-dummy-secret", "--add-dir /srv", "may be a permission"),
        ("--add-dir /srv/guard-dummy-secret", "--add-dir /srv/..", "may be a permission"),
        ("-c sandbox_mode=guard-dummy-secret", "-c sandbox_mode=danger-full-access", "may be a permission"),
        ("-c mcp_servers.db.env.PW=guard-dummy-secret", "-c mcp_servers.db.env.PW=plumtree", ""),
        ("", "-o /var/log/today.md", ""),
        ("-o /var/log/yesterday.md", "-o /var/log/today.md", "The value of -o may vary"),
    ],
)
def test_only_a_secret_or_a_runs_own_record_may_vary(site, checked, given, why):
    job = load_config(site.codex(args=[*ARGS, *checked.split()]).top / "guard.toml").job("job")
    found = compare_launch(job, [job.program, *ARGS, *given.split(), "hi"], {"HOME": job.home}, job.workdir)
    assert why in found.difference and bool(why) == bool(found.difference)


@pytest.mark.parametrize(
    ("name", "why"), [("out.md", ""), (".codex/config.toml", "takes policy"), ("app/out.md", "edit or swap")]
)
def test_unchecked_output_file_of_the_harness_counts_as_a_redirection(site, name, why):
    job = load_config(site.codex(args=ARGS).top / "guard.toml").job("job")
    words = [job.program, *ARGS, "-o", f"{job.home}/{name}", "hi"]
    found = compare_launch(job, words, {"HOME": job.home}, job.workdir).unchecked
    assert why in found and bool(why) == bool(found)


def test_gate_that_names_an_unknown_job_is_told_of_again_within_the_hour(site, inbox, monkeypatch):
    configure(site.runner(), alerts={"urls": [inbox.url]})
    monkeypatch.setenv("XDG_STATE_HOME", str(site.top))
    for minutes in (0, 5, 60):
        with time_machine.travel(datetime.now(UTC) + timedelta(minutes=minutes)), pytest.raises(InputError):
            decide(site.top / "guard.toml", "jbo", ["true"], {}, True)
    assert inbox.titles == ["HOLD (untested): jbo", "Reminder: HOLD (untested): jbo"]
