import contextlib
import json
import os
import re
import shlex
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import harnesses
from support.forging import approve_without_a_run
from support.gateway import a_year_later, run_gateway, sealed
from support.site import GUARD, finish
from support.watching import configure, gate, held

from benchmarks.corpus.direct import run_scripts, scripts_for
from guard.app.watch.command_line import PASSED, compare_launch
from guard.harnesses.registry import harness_of
from guard.policy.file import load_config

shared = pytest.mark.xdist_group("approved")
SAMPLES = Path(__file__).parents[1] / "samples" / "unattended"
CLOSED = '{"wakeAgent": false}\n'


def widen(site):
    site.write(".hermes/.env", (site.home / ".hermes/.env").read_text().replace("/wiki", ""))


def run_script(site, name="guard-gate-job.py", cwd=None, **env):
    script = site.home / ".hermes/scripts" / name
    env = {"HOME": str(site.home), "PATH": "/usr/bin:/bin"} | env
    # The shell stands for the Hermes that starts the script.
    words = ["/bin/sh", "-c", '"$@"; exit $?', "sh", sys.executable, script]
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout


@shared
def test_an_approved_command_keeps_its_streams_arguments_and_exit_code(approved):
    script = 'read line; echo "$line $1"; echo oops >&2; exit 7'
    with approved.write("input", "hello\n", approved.top).open() as given:
        outcome = gate(approved, "/bin/sh", "-c", script, "sh", "--help", stdin=given)
    warning, rest = outcome.err.split("\n", 1)
    assert (outcome.code, outcome.out, rest) == (
        7,
        "hello --help\n",
        "oops\n",
    ) and "was not checked" in warning


def test_a_path_that_leads_to_another_bubblewrap_was_not_checked(site):
    for folder in (".local/bin", "other"):
        site.write(f"{folder}/bwrap", "#!/bin/sh\n").chmod(0o755)
    job = load_config(site.codex().top / "guard.toml").job("job")
    command = [job.program, *job.table.args, "Fix it."]
    paths = (job.path, [f"{job.home}/other", *job.path])
    found = [
        compare_launch(job, command, {"HOME": job.home, "PATH": ":".join(each)}, job.workdir)
        for each in paths
    ]
    assert found[0].unchecked == "" and "another bwrap" in found[1].unchecked


@pytest.mark.parametrize(
    ("script", "variable", "why"),
    [
        ('{codex} "Use $CRM_TOKEN"', "CRM_TOKEN", "its prompt holds the secret in CRM_TOKEN"),
        ("{codex} <<END\nUse $CRM_TOKEN\nEND", "CRM_TOKEN", "its prompt holds the secret in CRM_TOKEN"),
        ('env -u DB_PASS {codex} "Use $DB_PASS"', "DB_PASS", "its prompt holds the secret in DB_PASS"),
        ('DB_PASS=peartree8; {codex} "Use $DB_PASS"', "CRM_TOKEN", "its prompt holds the secret in DB_PASS"),
        ("env db.password=peartree8 {codex} Fix", "CRM_TOKEN", "does not name: db.password"),
        ("X=; Y=; while true; do {codex} $X Fix; X=$Y; Y=--yolo; done", "CRM_TOKEN", "only when it runs"),
        ("while true; do DB_PASS=peartree8; {codex} Fix; set -a; done", "CRM_TOKEN", "DB_PASS"),
        ("{codex} Fix", "DB_PASS2", "does not name: DB_PASS2"),
        ("{codex} Fix < ~/finance/moved.txt", "CRM_TOKEN", "which is protected"),
        ("{codex} Fix < ~/hard.txt", "CRM_TOKEN", "which is protected"),
        ("{codex} Fix < ~/prod.env", "CRM_TOKEN", "which is protected"),
        ("{codex} Fix < ~/.env", "CRM_TOKEN", "which is protected"),
        ("CRM=$CRM_TOKEN {codex} Fix", "CRM_TOKEN", "its CRM holds the secret in CRM_TOKEN"),
        ("set -a; . ~/.env; {codex} Fix", "CRM_TOKEN", "does not name: BANK"),
        ('. ~/.env; {codex} "Use $BANK"', "CRM_TOKEN", "its prompt holds the secret in BANK"),
    ],
)
def test_a_secret_that_reaches_the_job_by_its_launch_was_not_checked(site, script, variable, why):
    site.codex(protect=["~/finance"], env={"CRM_TOKEN": "guard-dummy-secret"}).write("finance/q4.txt", "")
    (site.home / "finance/moved.txt").symlink_to(site.write("data/moved.txt", ""))
    (site.home / "hard.txt").hardlink_to(site.home / "finance/q4.txt")
    for name in (".env", "prod.env"):
        site.write(name, "BANK=peartree\nDEBUG=1\n")
    job = load_config(site.top / "guard.toml").job("job")
    line = script.format(codex=shlex.join([job.program, *job.table.args]))
    env = {"HOME": job.home, variable: "plumtree7"}
    assert why in compare_launch(job, ["/bin/sh", "-c", line], env, job.workdir).unchecked


def test_a_variable_that_the_callers_shell_took_from_a_file_of_credentials_is_a_secret(site):
    site.codex().write(".env", "BANK=peartree\nDEBUG=1\n")
    job = load_config(site.top / "guard.toml").job("job")
    found = [
        compare_launch(job, [job.program, *job.table.args], {"HOME": job.home} | env, job.workdir).unchecked
        for env in ({"BANK": "peartree"}, {})
    ]
    assert "a secret that the job's `env` does not name: BANK" in found[0] and found[1] == ""


def test_a_gated_line_may_source_a_file_of_credentials_that_the_job_names(site):
    site.codex(env={"CRM_TOKEN": "guard-dummy-secret"}).write(
        ".env", "export CRM_TOKEN=plumtree7\nBANK=peartree\n"
    )
    job = load_config(site.top / "guard.toml").job("job")
    line = f". ~/.env; {shlex.join([job.program, *job.table.args])} Fix"
    assert compare_launch(job, ["/bin/sh", "-c", line], {"HOME": job.home}, job.workdir).unchecked == ""


@pytest.mark.parametrize(("given", "refused"), [("finance/moved.txt", True), ("data/prompt.txt", False)])
def test_a_protected_file_on_the_gates_input_is_known_wherever_it_really_lies(site, given, refused):
    site.codex(protect=["~/finance"]).write("finance/q4.txt", "")
    (site.home / "finance/moved.txt").symlink_to(site.write("data/moved.txt", ""))
    site.write("data/prompt.txt", "")
    approve_without_a_run(site)
    job = load_config(site.top / "guard.toml").job("job")
    gate = [GUARD, "--config", site.top / "guard.toml", "gate", "job", "--no-strict", "--", "/bin/true"]
    with (site.home / given).open() as fed:
        done = subprocess.run(gate, stdin=fed, env=site.env, cwd=job.workdir, capture_output=True, text=True)
    assert (bool(done.returncode), "which is protected" in done.stderr) == (refused, refused)


@pytest.mark.parametrize("folder", [".codex/skills", ".agents/skills"])
def test_a_skill_that_links_into_a_protected_folder_closes_the_gate(site, folder):
    skill = site.codex(protect=["~/finance"]).write("finance/close/SKILL.md", "Close the books.\n")
    (site.home / folder).mkdir(parents=True)
    approve_without_a_run(site)
    (site.home / folder / "close").symlink_to(skill.parent)
    assert f"~/{folder}/close is protected" in site.run("verify", "job").out


def test_a_protected_file_on_standard_input_is_refused(site):
    approve_without_a_run(site.runner(protect=["~/finance"]))
    for name, code in (("finance/q4.txt", 3), ("prompt.txt", 0)):
        with site.write(name, "text").open() as given:
            outcome = finish(site.start("gate", "job", "--no-strict", "--", "/bin/true", stdin=given))
        assert (outcome.code, "~/finance/q4.txt, which is protected" in outcome.err) == (code, bool(code))


@pytest.mark.full
def test_log_in_a_folder_that_the_gates_user_cannot_enter_stops_nothing(open_site, tmp_path):
    approve_without_a_run(open_site.runner().as_ordinary_user())
    open_site.as_ordinary_user()
    with (tmp_path / "log").open("w") as log, open_site.write("prompt.txt", "text").open() as given:
        process = open_site.start("gate", "job", "--no-strict", "--", "/bin/true", stdin=given, stdout=log)
        assert process.wait() == 0, process.stderr.read()


@shared
def test_a_signal_reaches_the_command(approved):
    script = "trap 'exit 42' TERM; echo ready; while :; do /bin/sleep 0.1; done"
    process = approved.start("gate", "job", "--no-strict", "--", "/bin/sh", "-c", script)
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert finish(process).code == 42
    assert gate(approved, "/bin/sh", "-c", "kill -PIPE $$").code == -signal.SIGPIPE


@shared
def test_the_command_does_not_inherit_the_alert_addresses(approved, inbox):
    approved.env |= {"GUARD_ALERT_URLS": inbox.url, "GUARD_SENTRY_DSN": inbox.dsn, "KEPT": "yes"}
    outcome = gate(approved, "/usr/bin/env")
    assert "KEPT=yes" in outcome.out
    assert "GUARD_" not in outcome.out
    assert not inbox.accepted


@shared
def test_with_no_watcher_the_gate_alerts_once_and_tells_of_recovery(approved, inbox):
    configure(approved, alerts={"urls": [inbox.url]})
    before = (approved.home / ".hermes/.env").read_text()
    widen(approved)
    for _ in range(2):
        outcome = gate(approved, "/bin/echo", "ran")
        assert (outcome.code, outcome.out) == (3, "")
        assert "Next: guard --config" in outcome.err
    approved.write(".hermes/.env", before)
    assert gate(approved, "/bin/echo", "ran").out == "ran\n"
    assert inbox.titles == ["HOLD (stale): job", "Recovered: job"]
    assert "HERMES_WRITE_SAFE_ROOT" in inbox.hooks[0]["message"]
    assert "The gate refused this run" in inbox.hooks[0]["message"]


@shared
def test_a_dead_alert_server_changes_no_decision(approved, inbox):
    configure(approved, alerts={"urls": [inbox.url, "nonsense"]})
    inbox.down()
    before = (approved.home / ".hermes/.env").read_text()
    widen(approved)
    assert gate(approved, "/bin/echo", "ran").out == ""
    approved.write(".hermes/.env", before)
    assert gate(approved, "/bin/echo", "ran").out == "ran\n"


@shared
def test_a_launch_that_was_not_checked_is_refused(approved, inbox):
    stand_in = approved.write("bin/hermes", "#!/bin/sh\necho ran\n", approved.top)
    stand_in.chmod(0o755)
    configure(approved, alerts={"urls": [inbox.url]})
    outcome = gate(approved, stand_in, "gateway", "run")
    assert (outcome.code, outcome.out) == (3, "")
    assert "`program`" in outcome.err
    assert inbox.titles == ["HOLD (stale): job"]


def difference(site, line, cwd="app", **env):
    job = load_config(site.top / "guard.toml").job("job")
    env = {"HOME": str(site.home), "PATH": os.path.dirname(job.program)} | env
    return compare_launch(job, shlex.split(line), env, str(site.home / cwd)).difference


def test_hermes_must_be_started_as_it_was_checked(site):
    site.hermes(env={"HERMES_ACCEPT_HOOKS": "1"})
    assert difference(site, "env HERMES_ACCEPT_HOOKS=1 hermes gateway run") == ""
    assert "HERMES_ACCEPT_HOOKS" in difference(site, "hermes gateway run")
    site.job(env={})
    assert "`entry`" in difference(site, "hermes -z hello")
    assert "HERMES_YOLO_MODE" in difference(site, "hermes gateway run", HERMES_YOLO_MODE="1")
    assert "HOME" in difference(site, "hermes gateway run", HOME="/")
    site.job(entry="cron-run")
    assert [difference(site, f"hermes cron run {name}") for name in ("a1b2c3", "job", "other")] == [
        "",
        "",
        "it starts another job of Hermes",
    ]


def test_a_tick_that_starts_other_jobs_too_was_not_checked(site):
    site.hermes().job(entry="cron-run")
    job, jobs = load_config(site.top / "guard.toml").job("job"), site.home / ".hermes/cron/jobs.json"

    def unchecked(*words):
        return compare_launch(job, [job.program, "cron", *words], {"HOME": job.home}, job.home).unchecked

    assert unchecked("tick") == "" and "flag" in unchecked("run", "job", "--accept-hooks")
    site.write(jobs, {"jobs": [*json.loads(jobs.read_text())["jobs"], {"id": "other", "prompt": "Tidy up."}]})
    assert "other jobs" in unchecked("tick") and unchecked("run", "job") == ""


@pytest.mark.full
def test_codex_must_be_started_as_it_was_checked(site):
    site.codex(args=["exec", "-s", "workspace-write"])
    usual = "codex exec -s workspace-write 'any prompt'"
    assert difference(site, f"timeout 1h {usual}", CODEX_API_KEY="any-key") == ""
    for extra in ("--yolo", "-c sandbox_mode=danger-full-access", "--add-dir /", "-C /", "--new-flag"):
        assert "`args`" in difference(site, f"{usual} {extra}")
    assert "`workdir`" in difference(site, usual, cwd=".")
    assert "claude-code" in difference(site, "claude -p hello")
    assert "`prompt`" in difference(site.job(prompt="another prompt"), usual)


def test_an_in_house_runner_must_be_started_as_it_was_checked(site):
    program = site.write("bin/runner", "#!/bin/sh\n")
    program.chmod(0o755)
    runner = {"control": {}, "tools": {}}
    site.job(
        harness="command",
        program=str(program),
        workdir="~",
        args=["--safe", "--task={prompt}"],
        runner=runner,
    )
    assert difference(site, "runner --safe --task=anything", cwd=".") == ""
    assert "`args`" in difference(site, "runner --task=anything", cwd=".")
    assert "`workdir`" in difference(site, "runner --safe --task=anything", cwd="bin")


@shared
def test_a_missing_command_is_bad_input(approved):
    outcome = gate(approved, "/nonexistent/program")
    assert outcome.code == 2
    assert "/nonexistent/program" in outcome.err


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("home/.hermes/config.yaml", "model: *private-words", "HOLD (untested): job"),
        ("guard.toml", "private-words [", "HOLD (untested): guard.toml"),
    ],
)
def test_a_broken_file_closes_the_gate_and_is_named_but_not_quoted(site, inbox, name, content, title):
    held(site).write(name, content, site.top)
    site.env["GUARD_ALERT_URLS"] = inbox.url
    outcome = gate(site, "/bin/echo", "ran")
    assert (outcome.code, outcome.out) == (2, "")
    assert inbox.titles == [title]
    assert str(site.top / name) in inbox.hooks[0]["message"].replace("\uff3f", "_")
    assert "private-words" not in inbox.everything


def test_a_job_that_was_never_checked_is_refused(site):
    outcome = gate(site.hermes(), "/bin/echo", "ran")
    assert (outcome.code, outcome.out) == (3, "")
    assert site.run("gate", "job").code == 2


@shared
def test_the_real_gateway_runs_the_agent_only_while_the_job_is_approved(approved):
    collected = approved.home / "collected"
    passed = run_gateway(approved, harnesses.hermes())
    assert "seven-new-pages" in passed["asked"][0]
    assert collected.read_text() == "ran\n"
    assert approved.run("verify", "job").code == 0

    widen(approved)
    assert run_gateway(approved, harnesses.hermes())["asked"] == []
    assert collected.read_text() == "ran\n"


@shared
def test_a_hermes_job_whose_gate_is_deleted_or_broken_does_not_start_and_is_told_of(approved, inbox):
    site, hermes, scripts = approved, harnesses.hermes(), approved.home / ".hermes/scripts"
    printed = configure(site, alerts={"urls": [inbox.url]}).run("gate", "job", "--hermes-script").err
    assert "it would run if its gate were deleted" in site.run("doctor").out
    steps = [line for line in printed.splitlines() if line.startswith(("  cp ", "  HERMES_HOME="))]
    sealed(site, "/bin/sh", "-ec", "\n".join(steps))
    assert "deleted" not in site.run("doctor").out
    assert "cron create" not in site.run("gate", "job", "--hermes-script").err
    [asked] = a_year_later(site, hermes)
    assert "seven-new-pages" in asked

    sealed(site, hermes, "cron", "pause", "guard-start-job")
    assert "the job that does is paused" in site.run("doctor").out
    printed = site.run("gate", "job", "--hermes-script").err
    sealed(site, "/bin/sh", "-ec", next(line for line in printed.splitlines() if " cron resume " in line))
    assert "paused" not in site.run("doctor").out

    pre_run, starter = scripts / "guard-gate-job.py", scripts / "guard-start-job.py"
    assert a_year_later(site, hermes, lost=pre_run) == []
    assert a_year_later(site, hermes) == []
    assert f"cp {starter} {pre_run}" in site.run("check", "job").out
    starter.rename(pre_run)
    assert a_year_later(site, hermes) == []
    assert site.run("watch", "--once").code == 0
    assert inbox.titles == ["HOLD (stale): job", "Recovered: job", "Gate broken: job"]


@shared
@pytest.mark.parametrize("stand_in", [None, "exit 0", "echo passed; exit 1", "kill -9 $$", "exec sleep 600"])
def test_the_script_stays_closed_when_the_guard_itself_fails(approved, stand_in):
    script, broken = approved.home / ".hermes/scripts/guard-gate-job.py", approved.top / "broken"
    if stand_in:
        broken.write_text(f"#!/bin/sh\n{stand_in}\n")
        broken.chmod(0o755)
    gate_line = next(line for line in script.read_text().splitlines() if line.startswith("GATE = "))
    script.write_text(script.read_text().replace(gate_line, f"GATE = [{str(broken)!r}]"))
    assert run_script(approved, HERMES_CRON_SCRIPT_TIMEOUT="2") == (0, CLOSED)
    assert not (approved.home / "collected").exists()


@shared
def test_printing_the_script_again_keeps_the_chain(approved):
    installed = (approved.home / ".hermes/scripts/guard-gate-job.py").read_text()
    assert "collect.sh" in installed
    assert approved.run("gate", "job", "--hermes-script").out == installed
    assert run_script(approved) == (0, "seven-new-pages\n")


@shared
def test_editing_the_chained_script_closes_the_gate(approved):
    approved.write(".hermes/scripts/collect.sh", "echo something else\n")
    assert run_script(approved) == (0, CLOSED)


@shared
def test_with_nothing_to_chain_the_script_says_something_so_that_hermes_goes_on(approved):
    installed = (approved.home / ".hermes/scripts/guard-gate-job.py").read_text()
    approved.write(".hermes/scripts/bare.py", re.sub(r"(?m)^CHAINED = .*", "CHAINED = ''", installed))
    assert run_script(approved, "bare.py") == (0, "The policy guard has approved this run.\n")


@pytest.mark.full
def test_a_version_1_script_is_known_and_doctor_sees_that_it_is_another_jobs(site):
    site.write(".hermes/scripts/gate.py", (SAMPLES / "hermes-gate-v1.py.txt").read_text())
    examined = site.hermes(entry={"script": "gate.py"}).run("doctor")
    assert examined.code == 3
    assert "its gate was made for another job" in examined.out


def test_a_script_that_hermes_would_refuse_is_not_chained(site):
    site.write("elsewhere.sh", "echo hi\n")
    outcome = site.hermes(entry={"script": "../../elsewhere.sh"}).run("gate", "job", "--hermes-script")
    assert (outcome.code, outcome.out) == (2, "")


def test_a_job_name_stays_data_in_the_script(site):
    name = "'); print('x'); $gate \"\"\" 日报"
    site.hermes()
    site.settings["jobs"] = {name: site.settings["jobs"]["job"] | {"id": "a1b2c3"}}
    script = configure(site).run("gate", name, "--hermes-script").out
    site.write(".hermes/scripts/guard-gate-job.py", script)
    code, out = run_script(site)
    assert (code, json.loads(out)) == (0, {"wakeAgent": False})


@shared
@pytest.mark.parametrize("start", ["wiki", ".hermes/scripts"])
def test_the_chained_script_starts_where_hermes_would_have_started_it(approved, start):
    gate_script = approved.home / ".hermes/scripts/guard-gate-job.py"
    chained = approved.write(".hermes/scripts/own/where.sh", "pwd\n")
    text = re.sub(r"(?m)^CHAINED = .*", f"CHAINED = {str(chained)!r}", gate_script.read_text())
    approved.write(".hermes/scripts/copy.py", text)
    out = run_script(approved, "copy.py", approved.home / start)[1]
    assert out == f"{approved.home / start if start == 'wiki' else chained.parent}\n"


@pytest.mark.parametrize(
    ("variables", "why"),
    [
        ({}, ""),
        ({"DB_PASSWORD": "plumtree"}, "does not name: DB_PASSWORD"),
        ({"DOOR": "4821"}, "does not name: DOOR"),
        (dict.fromkeys(("TMPDIR", "TMP", "TEMP"), "/var/tmp"), ""),
        ({"TELEGRAM_ALLOWED_USERS": "1001,1002"}, ""),
    ],
)
def test_hermes_must_not_have_gained_a_variable_since_its_start(site, variables, why):
    site.hermes(safe_root=False, env={"HERMES_WRITE_SAFE_ROOT": "~/wiki"})
    env = {"HERMES_WRITE_SAFE_ROOT": f"{site.home}/wiki", "CRM_TOKEN": "rotated", "HERMES_SESSION_KEY": "own"}
    found = compare_launch(load_config(site.top / "guard.toml").job("job"), PASSED, env | variables, "/")
    assert why in found.difference and bool(why) == bool(found.difference)


@shared
@pytest.mark.parametrize(
    "name", ["HERMES_YOLO_MODE", "HERMES_ENABLE_PROJECT_PLUGINS", "AUXILIARY_VISION_MODEL"]
)
def test_hermes_that_was_started_by_hand_with_another_variable_runs_nothing(approved, name):
    assert run_script(approved, **{name: "1"}) == (0, CLOSED)


@shared
def test_run_that_hermes_records_as_failed_is_told_of_though_it_exits_0(approved, inbox):
    """Nothing answers at the model's address."""
    configure(approved, alerts={"urls": [inbox.url]})
    sealed(approved, harnesses.hermes(), "cron", "run", "a1b2c3")
    assert approved.run("watch", "--once").code == 0
    assert inbox.titles == ["Failed: job"]
    jobs = approved.home / ".hermes/cron/jobs.json"
    jobs.write_text(jobs.read_text().replace('"last_status": "error"', '"last_status": "ok"'))
    assert "seven-new-pages" in run_script(approved)[1]
    assert inbox.titles == ["Failed: job", "Recovered: job"]


def test_run_whose_reply_was_not_delivered_counts_as_failed(site):
    site.hermes(entry={"last_status": "ok", "last_delivery_error": "No such chat."})
    job = load_config(site.top / "guard.toml").job("job")
    assert harness_of(job).scheduler.last_run_failed(job)


def test_extra_prompt_is_refused_and_a_lost_run_counts_as_failed(site):
    job = load_config(site.hermes(entry={"manual_run_prompt": "And more."}).top / "guard.toml").job("job")
    assert "more words in its prompt" in compare_launch(job, PASSED, {}, "/").difference
    with contextlib.closing(
        sqlite3.connect(site.home / ".hermes/cron/executions.db", isolation_level=None)
    ) as db:
        db.execute("CREATE TABLE executions (job_id, status, claimed_at)")
        for number, (status, failed) in enumerate(
            [("unknown", True), ("running", True), ("completed", False)]
        ):
            db.execute("INSERT INTO executions VALUES ('a1b2c3', ?, ?)", [status, number])
            assert harness_of(job).scheduler.last_run_failed(job) is failed


@pytest.mark.full
def test_opencode_does_not_follow_env_into_a_folder(site):
    site.opencode()
    assert "does not follow `env -C`" in difference(site, f"env -C {site.home}/app opencode run Fix", cwd=".")
    assert difference(site, "opencode run Fix") == ""


@pytest.mark.full
def test_prompt_that_claude_acts_on_must_be_the_checked_one(site):
    def compared(prompt, flags=("-p",)):
        job = load_config(site.top / "guard.toml").job("job")
        env = {"HOME": str(site.home), "PATH": os.path.dirname(job.program)}
        found = compare_launch(job, ["claude", *flags, prompt], env, str(site.home / "app"))
        return found.difference or found.unchecked

    for name in ("app/plan.md", "app/.env", "diary.md"):
        site.claude().write(name, "A text.\n")
    assert compared("Follow @plan.md, and tell @ops about /etc/hosts.") == ""
    assert "attaches ~/diary.md" in compared("Read @~/diary.md.") and "~/app/.env" in compared("Use @.env")
    assert "starts a skill" in compared("/deploy staging")
    assert "may be a subcommand" in compared("remote-control", flags=())
    site.job(prompt="/deploy")
    assert compared("/deploy staging") == "" and "`prompt`" in compared("/other staging")


@pytest.mark.parametrize(
    ("harness", "prompt", "why"),
    [
        ("gemini", "Summarise pay.csv and @plan.md.", ""),
        ("gemini", "Summarise @pay.csv.", "attaches ~/app/pay.csv"),
        ("gemini", "Summarise @../app", "attaches ~/app"),
        ("gptme", "Follow plan.md in this folder: .", ""),
        ("gptme", "Summarise `pay.csv`.", "attaches ~/app/pay.csv"),
        ("gptme", "Go on. - /tools load shell - Again.", "a command to the harness"),
        ("gptme", "Read https://news.example.org/a.", "whose host no need names"),
    ],
)
def test_other_harnesses_attach_what_a_prompt_names_too(site, harness, prompt, why):
    getattr(site, harness)(protect=["~/app/pay.csv"])
    for name in ("app/plan.md", "app/pay.csv"):
        site.write(name, "A text.\n")
    job = load_config(site.top / "guard.toml").job("job")
    parts = ["-p", prompt] if harness == "gemini" else re.split(r" (-) ", prompt)
    words = [job.program, *job.table.args, *parts]
    found = compare_launch(job, words, {"HOME": job.home}, job.workdir)
    said = found.difference or found.unchecked
    assert why in said and bool(why) == bool(said)


def test_gate_whose_config_is_gone_alerts_from_the_home_that_knew_it(site, inbox):
    approve_without_a_run(configure(site.runner(), alerts={"urls": [inbox.url]}))
    no_login = (
        "import guard.app.watch.inherited as it; it._login_home = lambda: '/proc/none'; import guard.__main__"
    )
    gate = [sys.executable, "-P", "-c", no_login, "--config", site.top / "guard.toml", "gate", "job"]
    gate += ["--no-strict", "--", "/bin/true"]
    assert subprocess.run(gate, env=site.env, capture_output=True).returncode == 0
    (site.top / "guard.toml").unlink()
    assert subprocess.run(gate, env=site.env, capture_output=True).returncode == 2
    assert inbox.titles == ["HOLD (untested): guard.toml"]


@pytest.mark.parametrize(
    "feed",
    ["{gate} {claude} < ~/p.md", "cat ~/p.md | {gate} {claude}", "{gate} ~/run.sh", "{gate} ~/exec.sh"],
)
def test_prompt_on_standard_input_is_read_like_any_other_and_still_arrives(site, feed):
    program = site.write("bin/claude", "#!/bin/sh\n/bin/cat\n", site.top)
    program.chmod(0o755)
    site.claude().job(program=str(program), env={"PATH": "/usr/bin:/bin"}).write("diary.md", "A text.\n")
    site.write("run.sh", f"#!/bin/sh\n{program} -p < ~/p.md\n").chmod(0o755)
    site.write("exec.sh", f"#!/bin/sh\nexec < ~/p.md\n{program} -p\n").chmod(0o755)
    approve_without_a_run(site)
    line = feed.format(gate=f"{GUARD} --config {site.top}/guard.toml gate job --", claude=f"{program} -p")
    env = {
        "HOME": str(site.home),
        "PATH": "/usr/bin:/bin",
        "KF_RULE_CACHE_DIR": site.env["KF_RULE_CACHE_DIR"],
    }

    def run(prompt):
        site.write("p.md", prompt)
        return subprocess.run(
            line, shell=True, env=env, cwd=site.home / "app", capture_output=True, text=True
        )

    passed = run("Fix the tests.\n")
    assert passed.stdout == "Fix the tests.\n", passed.stderr
    assert "attaches ~/diary.md" in run("\ufeff@~/diary.md\u3002\n").stderr
    assert "starts a skill" in run("/books\n").stderr


def test_command_that_does_not_end_is_told_of_and_goes_on(site, inbox):
    configure(site.runner(), alerts={"urls": [inbox.url]})
    approve_without_a_run(site)
    hurried = "import guard.app.watch.child as child; child.OVERDUE_HOURS = 1e-4; import guard.__main__"
    words = ("gate", "job", "--no-strict", "--", "/bin/sleep", "1.5")
    assert finish(site.start(*words, command=(sys.executable, "-P", "-c", hurried))).code == 0
    assert inbox.titles == ["Failed: job", "Recovered: job"]


@shared
def test_pipeline_that_is_quoted_as_one_word_is_not_echoed(approved):
    outcome = gate(approved, "mysqldump -pplumtree7 shop | hermes cron run a1b2c3")
    assert outcome.code == 2 and "sh -c" in outcome.err and "plumtree7" not in outcome.err


@pytest.mark.parametrize(
    ("name", "value", "passes"),
    [
        ("PROJECT", "acme-web", True),
        ("JOURNAL_STREAM", "8:51234", True),
        ("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt", True),
        ("LOAD_THE_HOOKS", "true", False),
        ("GIT_DIR", "{home}/app", False),
        ("HTTPS_PROXY", "http://proxy.example.org:3128/", True),
        ("no_proxy", "localhost,10.0.0.0/8,.example.org", True),
        ("GMAIL", "qzvk wmrt xjpl hdnb", False),
        ("DOOR", "4821", False),
        ("ROUTER", "admin", False),
        ("BANK", "~/plum", False),
        ("SHOP_SESSION", "plumtree", False),
        ("GITHUB_LOGIN", "plumtree", False),
        ("HTTPS_PROXY", "http://plum@proxy.example.org", False),
        ("SSH_AUTH_SOCK", "{home}/s", False),
    ],
)
def test_variable_passes_only_if_the_job_or_the_system_names_it(site, monkeypatch, name, value, passes):
    job = load_config(site.codex(env={"PROJECT": "acme-web"}).top / "guard.toml").job("job")
    monkeypatch.chdir(site.home)
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind("s")
    env = {"HOME": job.home, "PROJECT": "acme-web", name: value.format(home=job.home)}
    found = compare_launch(job, [job.program, *job.table.args], env, job.workdir).unchecked
    assert found == "" if passes else f"does not name: {name}" in found
    assert env[name] not in found


def test_switch_must_be_as_it_was_checked(site):
    job = load_config(site.codex(env={"LOAD_THE_HOOKS": "false"}).top / "guard.toml").job("job")
    words, env = [job.program, *job.table.args], {"HOME": job.home, "LOAD_THE_HOOKS": "true"}
    assert "its LOAD_THE_HOOKS is not" in compare_launch(job, words, env, job.workdir).difference


def test_dummy_does_not_stand_for_a_switch(site):
    job = load_config(site.codex(env={"CODEX_LOAD_HOOKS": "guard-dummy-secret"}).top / "guard.toml").job(
        "job"
    )
    words, env = [job.program, *job.table.args], {"HOME": job.home, "CODEX_LOAD_HOOKS": "always"}
    assert "what is no secret" in compare_launch(job, words, env, job.workdir).difference


@pytest.mark.parametrize("goes_on", [False, True])
def test_claude_code_run_whose_last_answer_is_its_providers_error_is_known(site, goes_on):
    job = load_config(site.claude().top / "guard.toml").job("job")
    folder, said = f".claude/projects/{re.sub(r'[^A-Za-z0-9]', '-', job.workdir)}", {"type": "assistant"}
    said["entrypoint"] = "sdk-cli"
    cut = (said | {"timestamp": "1", "isApiErrorMessage": error} for error in (False, True))
    site.write(f"{folder}/s/subagents/a.jsonl", "\n".join(map(json.dumps, cut)))
    site.write(f"{folder}/s.jsonl", json.dumps(said | {"timestamp": "2"}) * goes_on)
    assert bool(harness_of(job).cut_short(job, time.time() - 60)) is not goes_on
    assert not harness_of(job).cut_short(job, time.time() + 60)


def test_silent_pipe_is_refused_and_left_whole(site):
    program = site.write("bin/claude", "#!/bin/sh\n/bin/cat\n", site.top)
    program.chmod(0o755)
    approve_without_a_run(site.claude().job(program=str(program), env={"PATH": "/usr/bin:/bin"}))
    hurried = "import guard.app.watch.inherited as it; it._SILENT_PIPE_SECONDS = 0; import guard.__main__"
    gate = [sys.executable, "-I", "-c", hurried, "--config", site.top / "guard.toml", "gate", "job"]
    env = {
        "HOME": str(site.home),
        "PATH": "/usr/bin:/bin",
        "KF_RULE_CACHE_DIR": site.env["KF_RULE_CACHE_DIR"],
    }

    def run(*flags):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        words = [*gate, *flags, "--", program, "-p"]
        with subprocess.Popen(words, env=env, cwd=site.home / "app", text=True, **pipes) as process:
            said = process.stderr.readline()
            return said, process.communicate("Late words.")[0]

    (refusal, nothing), (warning, arrived) = run(), run("--no-strict")
    assert "stayed silent" in refusal and "stayed silent" in warning
    assert (nothing, arrived) == ("", "Late words.")


@pytest.mark.parametrize(("number", "told"), [(signal.SIGTERM, 1), (signal.SIGKILL, 1), (signal.SIGINT, 0)])
def test_gate_that_is_ended_before_it_has_decided_is_told_of(site, inbox, number, told):
    approve_without_a_run(configure(site.runner(), alerts={"urls": [inbox.url]}))
    ended = (
        "import signal, guard.app.watch.gate as gate; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"gate.decide = lambda *_: signal.raise_signal({int(number)}); import guard.__main__"
    )
    words = ("gate", "job", "--no-strict", "--", "/bin/true")
    assert finish(site.start(*words, command=(sys.executable, "-P", "-c", ended))).code != 0
    assert site.run(*words).code == 0
    assert inbox.titles == ["Failed: job", "Recovered: job"] * told


@pytest.mark.full
@pytest.mark.parametrize(("rule", "ended"), [("ask", True), ("deny", False)])
def test_opencode_run_that_an_ask_rule_ended_is_known_though_it_exits_0(site, rule, ended):
    site.opencode({"permission": {"bash": {"*": "allow", "touch *": rule}}})
    job, started = load_config(site.top / "guard.toml").job("job"), time.time()
    scripts = scripts_for(
        "opencode", [{"by": "shell", "command": "touch x"}, {"by": "shell", "command": "ls"}]
    )
    seen, log = run_scripts(site, site.settings["jobs"]["job"], scripts)
    assert seen["reports_success"] and bool(seen["finished"]) is not ended, log
    assert bool(harness_of(job).cut_short(job, started)) is ended
    assert not harness_of(job).cut_short(job, time.time())
