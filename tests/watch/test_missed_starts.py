"""The watcher tells of a gate that nothing has started."""

import json
import os
import plistlib
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from support.site import GUARD
from support.watching import configure, gate, held

from guard.app.watch import missed
from guard.app.watch.missed import Expected, missed_start
from guard.app.watch.stamp import ensure_stamp, gate_starts, last_at_work, stamped
from guard.harnesses.scheduler import GateDue
from guard.policy.file import load_config

MIDNIGHT = datetime(2026, 3, 2, tzinfo=UTC)
"""A Monday."""
GATE = "guard gate job -- codex exec go"


class Watch:
    """Times are hours after MIDNIGHT."""

    def __init__(self, site):
        self.site, self.expected = site, Expected(first=MIDNIGHT)
        for name in ("job", "other"):
            site.job(name, harness="codex", program="/nonexistent/codex", crontab="~/crontab")
        self.config = load_config(site.top / "guard.toml")

    def lines(self, text, at=0):
        self.site.write("crontab", text)
        return self.look(at)

    def look(self, hours, within=None):
        now = MIDNIGHT + timedelta(hours=hours)
        return missed_start(self.config, self.config.job("job"), self.expected, within, now)

    def ran(self, hours, name="job"):
        ensure_stamp(self.config, name)
        with (self.config.receipts / name / ".gate").open("a") as stamp:
            print(int(MIDNIGHT.timestamp() + hours * 3600), file=stamp)
        os.utime(self.config.receipts / name / ".gate", (0, MIDNIGHT.timestamp() + hours * 3600))


@pytest.fixture
def watch(site, monkeypatch):
    monkeypatch.setattr(missed, "_systems_zone", lambda: UTC)
    monkeypatch.setattr(missed.mac, "is_mac", lambda: False)
    return Watch(site)


@pytest.mark.parametrize(
    "line",
    [
        f"git pull && {GATE}",
        f"cd ~/mistyped && {GATE}",
        f"{GATE} >> ~/log-$(date +%F)",
        f"echo $(date +%F) && {GATE}",
        f"sudo -u nobody {GATE}",
        "$GUARD --config=/gone.toml gate --strict job -- ./runner",
        "~/nightly job",
    ],
)
def test_line_that_does_not_get_to_its_gate_is_missed_until_it_does(watch, line):
    watch.site.write("nightly", '#!/bin/sh\nset -e\ngit pull\nguard gate "$1" -- codex exec go\n')
    assert not watch.lines(f"0 3 * * * {line}\n") and not watch.look(3.2)
    assert "due at 2026-03-02 03:00 UTC" in watch.look(3.3) and "crontab line 1" in watch.look(30)
    watch.ran(31)
    assert not watch.look(51.2) and watch.look(51.3)


@pytest.mark.parametrize(
    "line",
    [
        "@daily guard gate other -- codex exec go",
        "@daily guard --config ~/another.toml gate job -- codex exec go",
        "@daily guard --config ~/link.toml gate job -- codex exec go",
        "@daily codex exec 'gate job'",
        f"# @daily {GATE}",
    ],
)
def test_no_start_is_expected_of_other_lines(watch, line):
    watch.site.write("another.toml", "")
    (watch.site.home / "link.toml").symlink_to(watch.config.path)
    assert not watch.lines(f"{line}\n") and not watch.look(190)


def test_times_before_a_schedule_was_seen_do_not_count(watch):
    watch.lines(f"0 3 * * * {GATE}\n")
    watch.ran(3)
    assert not watch.lines(f"0 * * * * {GATE}\n", at=14.5) and not watch.look(15.2) and watch.look(15.3)


def test_a_start_is_remembered_when_the_receipts_are_deleted(watch):
    watch.lines(f"0 3 * * * {GATE}\n")
    watch.ran(3)
    assert not watch.look(4)
    shutil.rmtree(watch.config.receipts)
    assert not watch.look(5)


def test_gate_that_cannot_load_its_config_has_still_started(site):
    config = load_config(held(site).top / "guard.toml")
    site.run("watch", "--once")
    ensure_stamp(config, "job")
    site.write("guard.toml", 'version = "', site.top)
    assert gate(site, "true").code == 2 and last_at_work(config, "job") >= gate_starts(config, "job")[0][0]


def test_line_for_the_machines_start_is_due_at_each_later_one(watch, monkeypatch):
    monkeypatch.setattr("psutil.boot_time", lambda: MIDNIGHT.timestamp() - 60)
    assert not watch.lines(f"@reboot {GATE}\n") and not watch.look(1000)
    monkeypatch.setattr("psutil.boot_time", lambda: MIDNIGHT.timestamp() + 1001 * 3600)
    assert watch.look(1002)
    watch.ran(1002)
    assert not watch.look(2000, timedelta(hours=1))


def test_gate_that_has_never_run_is_missed_if_the_operator_says_how_often_it_should(watch):
    assert not watch.look(23, timedelta(days=1)) and watch.look(25, timedelta(days=1))


@pytest.mark.parametrize(("line", "is_missed"), [("make nightly", True), ("codex exec go", False)])
def test_gate_that_has_never_run_is_missed_unless_the_job_starts_without_one(watch, line, is_missed):
    assert not watch.lines(f"@daily {line}\n") and not watch.look(191)
    assert ("can read no schedule" in watch.look(193)) == is_missed


def test_line_is_expected_beside_one_that_the_guard_cannot_read(watch):
    assert not watch.lines(f"-0 1 * * * backup\n0 3 * * * {GATE}\n") and "line 2" in watch.look(4)


@pytest.mark.parametrize(
    ("timer", "latest"),
    [
        ("OnCalendar=Mon..Fri 03:00", 3.25),
        ("OnCalendar=hourly\r\nOnCalendar=\r\nOnCalendar = *-*-* 12:00 Asia/Tokyo\r", 3.25),
        ("OnCalendar=03:00\nRandomizedDelaySec=1h 30min", 4.75),
        ("OnBootSec=5min\nOnUnitActiveSec=2 hours", 2.25),
        ("OnCalendar=sometimes\nOnCalendar=Tue", 24.25),
    ],
)
def test_systemd_timer_is_expected(watch, timer, latest):
    watch.site.write(".config/systemd/user/job.timer", f"[Timer]\nUnit=fix.service\n{timer}\n")
    watch.site.write(".config/systemd/user/fix.service", f"[Service]\nExecStart={GATE}\nExecStart=-notify\n")
    assert not watch.look(0) and not watch.look(latest - 0.01) and "fix.service" in watch.look(latest + 0.01)
    watch.ran(latest + 0.02)
    assert not watch.look(latest + 1)


def test_instance_of_a_template_timer_is_expected(watch):
    watch.site.write(".config/systemd/user/agent@.timer", "[Timer]\nOnCalendar=03:00\n")
    watch.site.write(".config/systemd/user/timers.target.wants/agent@job.timer", "")
    line = "sh -c '${GUARD} gate %i -- codex exec go >> %h/log-$$(date +%%F)'"
    watch.site.write(
        ".config/systemd/user/agent@.service", f"[Service]\nEnvironment=GUARD={GUARD}\nExecStart={line}\n"
    )
    assert not watch.look(0) and "agent@job.service did not get as far" in watch.look(4)


def test_script_that_a_harness_runs_is_missed_if_it_starts_no_gate(watch, monkeypatch):
    due = GateDue(MIDNIGHT + timedelta(hours=27), last=MIDNIGHT + timedelta(hours=3))
    monkeypatch.setattr(missed, "gate_due", lambda job: due)
    assert not watch.look(3.2) and "no gate started" in watch.look(3.3)
    watch.ran(3.001)
    assert not watch.look(4)


def test_each_line_of_a_job_is_expected(watch):
    watch.lines(f"0 6 * * * {GATE}\n0 18 * * Mon-Sun false && {GATE}\n")
    watch.ran(6)
    assert not watch.look(18) and "line 2" in watch.look(19)


@pytest.mark.parametrize("daily", [[], [3.01], [3.2]])
def test_line_is_missed_though_another_of_its_job_starts_in_the_same_minute(watch, daily):
    watch.lines(f"*/10 * * * * {GATE}\n0 3 * * * git pull && {GATE}\n")
    for hours in sorted([*daily, *(tens / 6 + 0.001 for tens in range(1, 30))]):
        watch.ran(hours)
        assert bool(said := watch.look(hours + 0.02)) == (not daily and hours > 3.25), hours
    assert bool(daily) or "crontab line 2 were due" in said


def test_line_that_is_added_beside_another_was_not_due_before(watch):
    watch.lines(f"0 3 * * * {GATE}\n")
    watch.ran(3.01)
    assert not watch.lines(f"0 3 * * * {GATE}\n" * 2, at=12)
    watch.ran(27.01)
    assert watch.look(28)


def test_starts_that_were_dropped_from_a_full_stamp_are_not_missed(watch, monkeypatch):
    watch.lines(f"0 3 * * * {GATE}\n" * 2)
    watch.ran(3.001)
    stamp = watch.config.receipts / "job/.gate"
    stamp.write_bytes(stamp.read_bytes() * 6000)
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: MIDNIGHT.timestamp() + 3.01 * 3600)
        with stamped(watch.config.receipts, "job"):
            pass
    assert len(gate_starts(watch.config, "job")[0]) == 1 and not watch.look(4)


def test_a_job_may_be_late_on_purpose(watch):
    watch.lines(f"0 3 * * * sleep 3600; {GATE}\n")
    assert not watch.look(4.9, timedelta(hours=2)) and watch.look(5.1, timedelta(hours=2))


def test_deleted_line_is_missed_until_something_else_starts_the_gate(watch):
    watch.lines(f"0 3 * * * {GATE}\n")
    watch.ran(3)
    assert not watch.lines("", at=4) and "no line starts its gate any more" in watch.look(28)
    watch.ran(29)
    assert not watch.look(29 + 8 * 24 - 1) and "can read no schedule" in watch.look(29 + 8 * 24 + 1)


def test_a_run_that_goes_on_misses_no_start(watch):
    watch.lines(f"*/5 * * * * flock -n ~/lock {GATE}\n")
    with stamped(watch.config.receipts, "job"):
        os.utime(watch.config.receipts / "job/.gate", (0, MIDNIGHT.timestamp()))
        assert not watch.look(2)


def test_gate_waits_for_the_one_before_it_in_its_line(watch):
    watch.lines(f"0 3 * * * guard gate other -- codex exec a && {GATE}\n")
    watch.ran(5, "other")
    assert not watch.look(5.2) and watch.look(5.3)
    watch.ran(27, "other")
    assert watch.look(27.1)


@pytest.mark.parametrize(
    "script",
    [
        'case "$1" in a|c) {job};; *) {other};; esac',
        'case $1 in b) J=other;; "a") J=job;; esac; guard gate $J -- codex exec go',
        'if [ "$1" = b ]; then {other}; elif [[ $1 == a* ]]; then {job}; fi',
        'test "$1" != a && {{ {other}; exit; }}; {job}',
    ],
)
def test_line_is_expected_to_start_only_the_gate_that_its_script_chooses(watch, script):
    watch.site.write("run", "#!/bin/sh\n" + script.format(job=GATE, other=GATE.replace("job", "other")))
    watch.lines("0 3 * * * ~/run a\n0 1,3,9 * * * ~/run b\n")
    watch.ran(3, "other")
    assert not watch.look(2) and "line 1" in watch.look(4)
    watch.ran(5)
    assert not watch.look(20)


@pytest.mark.parametrize("ran", [3, 18])
def test_start_in_either_zone_meets_a_line_with_a_zone_of_its_own(watch, ran):
    watch.lines(f"CRON_TZ=Asia/Tokyo\n0 3 * * * {GATE}\n")
    watch.ran(ran)
    assert not watch.look(ran + 23) and watch.look(ran + 25)


@pytest.mark.parametrize(
    "times", [{"StartCalendarInterval": [{"Hour": 3, "Minute": 0}]}, {"StartInterval": 10800}]
)
def test_launch_agent_is_given_a_minute_after_its_mac_wakes(watch, monkeypatch, times):
    monkeypatch.setattr(missed.mac, "is_mac", lambda: True)
    agent = plistlib.dumps({"Label": "job", "ProgramArguments": GATE.split()} | times)
    watch.site.write("Library/LaunchAgents/job.plist", agent.decode())
    assert not any(map(watch.look, (0, 3, 3.1, 8))) and "job.plist" in watch.look(8.02)


def overdue(site, **entry):
    script = held(site, script=None).run("gate", "job", "--hermes-script").out
    held(site, script="guard-gate-job.py", next_run_at="2020-01-01T03:00:00+00:00", **entry)
    site.write(".hermes/scripts/guard-gate-job.py", script)


def test_scheduler_that_is_down_is_told_of_once_and_a_gate_ends_that(site, inbox):
    overdue(site)
    configure(site, alerts={"urls": [inbox.url]})
    for _ in range(2):
        site.run("watch", "--once")
    assert inbox.titles.count("Not started: job") == 1 and "due at 2020-01-01 03:00 UTC" in inbox.everything
    gate(site, "true")
    site.run("watch", "--once")
    assert "No start of its gate is overdue" in inbox.everything


@pytest.mark.parametrize(("state", "is_told"), [("paused", True), ("completed", False)])
def test_job_that_is_paused_behind_its_gate_is_told_of(site, inbox, state, is_told):
    overdue(site, enabled=False, state=state)
    configure(site, alerts={"urls": [inbox.url]}).run("watch", "--once")
    assert ("Not started: job" in inbox.titles) == ("cron resume a1b2c3" in inbox.everything) == is_told


def test_second_job_that_has_had_its_last_run_is_made_anew(site):
    overdue(site, schedule={"kind": "interval", "minutes": 36500 * 1440})
    site.write(
        ".hermes/scripts/guard-start-job.py", (site.home / ".hermes/scripts/guard-gate-job.py").read_text()
    )
    jobs = json.loads((site.home / ".hermes/cron/jobs.json").read_text())["jobs"]
    done = {
        "id": "s1",
        "script": "guard-start-job.py",
        "no_agent": True,
        "enabled": False,
        "state": "completed",
    }
    site.write(".hermes/cron/jobs.json", {"jobs": [jobs[0] | {"no_agent": False}, done]})
    steps = site.run("gate", "job", "--hermes-script").err
    assert steps.index("cron remove s1") < steps.index("cron create SCHEDULE") and "resume" not in steps


@pytest.mark.parametrize(("value", "code"), [("off", 3), ("soon", 2)])
def test_the_watch_over_starts_can_be_turned_off_but_not_mistyped(site, inbox, value, code):
    overdue(site)
    site.settings["jobs"]["job"]["start_within"] = value
    done = configure(site, alerts={"urls": [inbox.url]}).run("watch", "--once")
    assert done.code == code and "Not started: job" not in inbox.titles
    assert ("jobs.job.start_within" in done.err) == (code == 2)
