import json
import plistlib
import subprocess
import time
from pathlib import Path

import pytest
from support.forging import copy_latest
from support.inbox import TOKEN, eventually
from support.site import SECRET
from support.watching import configure, gate, held, receipts, watching

from guard.app.watch.files import locked, watch_folder

shared = pytest.mark.xdist_group("approved")


def set_toolsets(site, toolsets):
    path = site.home / ".hermes/cron/jobs.json"
    document = json.loads(path.read_text())
    document["jobs"][0]["enabled_toolsets"] = toolsets
    site.write("jobs.json", document).replace(path)


@shared
def test_widening_gives_one_hold_alert_and_restoring_one_recovery(approved, inbox):
    site = configure(approved, alerts={"urls": [inbox.url], "sentry_dsn": inbox.dsn})
    dotenv = site.home / ".hermes/.env"
    before = dotenv.read_text()
    with watching(site) as watcher:
        eventually(lambda: "APPROVE  job" in watcher.log)
        site.write("wider", f"CRM_TOKEN={SECRET}-b\n").replace(dotenv)
        assert gate(site, "/bin/echo", "ran").out == ""
        eventually(lambda: inbox.hooks and inbox.sentry(), 840)
        refused = gate(site, "/bin/echo", "ran")
        assert (refused.code, refused.out) == (1, "")
        site.write("narrow", before).replace(dotenv)
        eventually(lambda: len(inbox.hooks) > 1 and len(inbox.sentry()) > 1)
        assert gate(site, "/bin/echo", "ran").out == "ran\n"
        assert watcher.stop() == 0
    assert site.run("watch", "--once").code == 0

    assert inbox.titles == ["HOLD (exposure): job", "Recovered: job"]
    alert = inbox.hooks[0]["message"]
    assert "Exposed now: yes" in alert
    assert "Changed: the policy (.env:HERMES_WRITE_SAFE_ROOT)" in alert
    assert "Next: " in alert
    assert len(alert) < 1900
    assert [event["level"] for event in inbox.sentry()] == ["error", "info"]
    assert watcher.log.count("checking") == 1
    assert SECRET not in inbox.everything + watcher.log


@shared
def test_a_run_that_was_refused_is_told_even_if_the_policy_is_put_back(approved, inbox):
    site = configure(approved, alerts={"urls": [inbox.url]})
    site.run("watch", "--once")
    with locked(watch_folder(site.top / "state", site.top / "guard.toml") / "running"):
        set_toolsets(site, ["file", "terminal"])
        assert gate(site, "/bin/true").code == 3
        assert not inbox.hooks
    set_toolsets(site, ["file", "no_mcp"])
    assert site.run("watch", "--once").code == 0
    assert inbox.titles == ["HOLD (stale): job", "Recovered: job"]


@shared
def test_a_failed_renewal_alerts_without_cancelling_the_approve(approved, inbox):
    site = configure(approved, alerts={"urls": [inbox.url]}, schedule="@daily")
    copy_latest(site, days_ago=3)
    # A check cannot start while a folder stands where the key's lock goes.
    (site.top / "state/.lock").unlink(missing_ok=True)
    (site.top / "state/.lock").mkdir()
    first, second = site.run("watch", "--once"), site.run("watch", "--once")
    assert (first.code, second.code) == (0, 0)
    assert "It is scheduled" in first.err
    assert "checking" not in second.err
    assert gate(site, "/bin/echo", "ran").out == "ran\n"
    assert inbox.titles == ["Cannot renew (untested): job"]


@shared
def test_stopping_in_the_middle_of_a_check_leaves_nothing_behind(approved):
    set_toolsets(approved, ["file"])
    before = receipts(approved)
    with watching(approved) as watcher:
        eventually(lambda: list((approved.top / "tmp").glob("guard-chamber-*/*/spec.json")))
        assert watcher.stop() == 0
    assert not list((approved.top / "tmp").iterdir())
    assert receipts(approved) == before


@pytest.mark.parametrize("trouble", [500, 429, "down"])
def test_an_alert_outlives_a_failing_server_and_a_killed_watcher(site, inbox, trouble):
    configure(held(site), alerts={"urls": [inbox.url], "sentry_dsn": inbox.dsn})
    if trouble == "down":
        inbox.down()
    else:
        inbox.status = trouble
    with watching(site) as first:
        eventually(lambda: "alerts.urls[0]: " in first.log and "alerts.sentry_dsn: " in first.log)
        first.process.kill()
        first.process.communicate()
    assert not inbox.accepted
    assert TOKEN not in first.log
    # Only the outbox knows of it now.
    configure(site, jobs={})
    inbox.up()
    with watching(site):
        eventually(lambda: inbox.hooks and inbox.sentry())
    assert inbox.titles == ["HOLD (untested): job"]
    assert len(inbox.sentry()) == 1


def test_a_running_watcher_retries_reloads_and_stays_alone(site, inbox):
    inbox.status = 500
    with watching(held(site)) as watcher:
        eventually(lambda: "HOLD  job" in watcher.log)
        for arguments in (["watch"], ["watch", "--once"]):
            second = site.run(*arguments)
            assert second.code == 3
            assert "another watcher is running" in second.err
        configure(site, alerts={"urls": [inbox.url]})
        eventually(lambda: inbox.refused)
        inbox.up()
        eventually(lambda: inbox.hooks)
        configure(site, schedule="every day")
        eventually(lambda: len(inbox.hooks) == 2)
        configure(site, schedule="0 0 29 2 *")
        eventually(lambda: len(inbox.hooks) == 3)
        assert watcher.stop() == 0
    assert inbox.titles == ["HOLD (untested): job", "HOLD (untested): guard.toml", "Recovered: guard.toml"]
    assert len(receipts(site)) == 1


def test_downtime_is_caught_up_once(site):
    assert held(site).run("watch", "--once").code == 3
    copy_latest(site, days_ago=5)
    site.job(schedule=f"0 {(time.gmtime().tm_hour + 12) % 24} * * *", timezone="UTC")
    assert [site.run("watch", "--once").err.count("It is scheduled") for _ in range(2)] == [1, 0]
    assert len(receipts(site)) == 3


def test_one_broken_job_does_not_stop_the_others(site, inbox):
    held(site).job("gone", harness="hermes", home="/nonexistent")
    site.settings["jobs"] = dict(reversed(site.settings["jobs"].items()))
    outcome = configure(site, alerts={"urls": [inbox.url]}).run("watch", "--once")
    assert outcome.code == 2
    assert inbox.titles == ["HOLD (untested): gone", "HOLD (untested): job"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"schedule": "0 25 * * *"}, "guard.toml: schedule: "),
        ({"timezone": "Europe/Berlim"}, '"Europe/Berlin"'),
        ({"poll": "5m"}, "guard.toml: poll: "),
        ({"retention": "forever"}, "guard.toml: retention: "),
        ({"alerts": {"remind_after": "often"}}, "guard.toml: alerts.remind_after: "),
        ({"alerts": {"url": []}}, 'Did you mean "urls"?'),
    ],
)
def test_a_bad_setting_names_its_key(site, keys, said):
    outcome = configure(held(site), **keys).run("watch")
    assert outcome.code == 2
    assert said in outcome.err


def test_the_printed_services_start_this_guard_on_this_file(site):
    config = held(site).write('50% "$odd" dir/guard.toml', site.settings, site.top)
    agent = plistlib.loads(site.run("--config", config, "watch", "--launchd").out.encode())
    once = subprocess.run(
        [*agent["ProgramArguments"], "--once"],
        env=agent["EnvironmentVariables"],
        cwd="/",
        capture_output=True,
    )
    assert once.returncode == 3
    assert list(config.parent.glob("receipts/job/*.json"))
    unit = site.run("--config", config, "watch", "--systemd").out
    words = [Path(agent["ProgramArguments"][0]), "-I", "-m", "guard", "--config"]
    words += [f"{site.top}/50%% \\x22$$odd\\x22 dir/guard.toml", "watch"]
    assert "ExecStart=" + " ".join(f'"{word}"' for word in words) in unit.splitlines()


@pytest.mark.full
def test_hold_is_checked_again_once_a_cause_that_no_lock_holds_is_gone(site):
    site.runner()
    (site.home / "app/notes").symlink_to(site.write("diary", "Dear diary"))
    assert [site.run("watch", "--once").code != 0 for _ in range(2)] == [True, True] and len(
        receipts(site)
    ) == 1
    (site.home / "app/notes").unlink()
    site.write("crontab", "@daily sh ~/app/tidy.sh\n")
    site.write("app/tidy.sh", "true\n")
    assert site.job(**site.settings["jobs"]["job"], crontab="~/crontab").run("watch", "--once").code == 3
    site.write("crontab", "")
    assert site.run("watch", "--once").code == 0 and len(receipts(site)) == 3


@pytest.mark.full
def test_protected_folder_that_is_moved_into_the_view_holds_the_job_until_it_is_back(site):
    site.runner(protect=["~/staff", "~/never-made"]).write("staff/pay.txt", "")
    assert site.run("watch", "--once").code == 0
    (site.home / "staff").rename(site.home / "app/staff")
    assert "~/staff is protected, and is gone" in site.run("verify", "job").out
    assert [site.run("watch", "--once").code for _ in range(2)] == [3, 3] and len(receipts(site)) == 2
    (site.home / "app/staff").rename(site.home / "staff")
    assert site.run("watch", "--once").code == 0
