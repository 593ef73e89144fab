import os
import re
import shutil
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support.forging import approve_without_a_run
from support.inbox import TOKEN, Inbox
from support.site import GUARD, SECRET, Site
from support.watching import configure, gate, held

from guard.app.pipeline.verify import Validity, live_lock
from guard.app.watch import inherited, notices
from guard.app.watch.alerts import Alerts
from guard.app.watch.due import Progress
from guard.app.watch.files import Stored, locked, watch_folder
from guard.app.watch.gate import tell_of_bad_usage
from guard.app.watch.outbox import Outbox
from guard.core.records import Kind, Reason
from guard.policy.file import load_config

SAMPLES = Path(__file__).parents[1] / "samples" / "unattended"
NOBODY = 65534
NAME = '@everyone <!channel> <at user_id="all"> *b* _i_ ~~s~~ `c` [x](https://example.com) \x1b[31m 日报'


def test_payloads_hold_no_secret_no_contents_and_no_variables(site, inbox):
    held(site, prompt="Private words of the prompt.")
    site.env |= {"GUARD_ALERT_URLS": inbox.url, "GUARD_SENTRY_DSN": inbox.dsn, "API_KEY": f"{SECRET}-e"}
    site.run("watch", "--once")
    site.write(".hermes/config.yaml", {"model": {"api_key": f"{SECRET}-f"}, "notes": "Private notes"})
    gate(site, "/bin/echo", f"--token={SECRET}-g")
    site.write(".hermes/config.yaml", f"model: *{SECRET}")
    outcome = site.run("watch", "--once")

    assert len(inbox.hooks) == len(inbox.sentry()) == 3
    assert "config.yaml:notes" in inbox.hooks[1]["message"]
    for unwanted in (SECRET, TOKEN, "Private"):
        assert unwanted not in inbox.everything
    assert TOKEN not in outcome.err
    allowed = {"event_id", "level", "logger", "message", "fingerprint", "tags", "timestamp", "release"}
    allowed |= {"environment", "server_name", "sdk", "platform"}
    assert {key for event in inbox.sentry() for key in event} <= allowed


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("n-1", Kind.JOB_BROKEN, "The job cannot write:~/wiki. write_file answered: PRIVATE"),
        ("r-1", Kind.UNTESTED, "The harness stopped early: line 3: PRIVATE"),
        ("stale", Kind.STALE, "The lock changed during the check: it can no longer be read (PRIVATE)."),
    ],
)
def test_what_a_tool_or_a_harness_said_is_not_passed_on(site, name, kind, message):
    config = load_config(held(site).top / "guard.toml")
    found = Validity([Reason(id=name, kind=kind, message=message, next="Mend it.")])
    notice = notices.verdict(config, "job", found, live_lock(config, config.job("job")))
    assert message[:20] in notice.body
    assert "PRIVATE" not in notice.model_dump_json()


def test_a_name_full_of_markup_arrives_as_text_and_its_command_still_runs(site, inbox):
    configure(held(site, NAME), alerts={"urls": [inbox.url], "sentry_dsn": inbox.dsn}).run("watch", "--once")
    (hook,), (event,) = inbox.hooks, inbox.sentry()
    for text in (hook["title"], hook["message"], event["message"], event["tags"]["job"]):
        assert "everyone" in text
        assert "日报" in text
        assert not re.search(r"[@<>*`\[\]\x1b]|~~|_i_|://", text)
    command = re.search(r"Details: (.*)", hook["message"])[1]
    env = site.env | {"PATH": str(GUARD.parent)}
    pasted = subprocess.run(["/bin/bash", "-c", command], env=env, capture_output=True, text=True)
    assert "script-only" in pasted.stdout


def test_sentry_groups_by_job_and_cause_and_hears_that_the_watcher_lives(site, inbox):
    configure(held(site), alerts={"sentry_dsn": inbox.dsn, "remind_after": "1s"})
    site.run("watch", "--once")
    while len(inbox.sentry()) < 2:
        assert site.run("watch", "--once").code == 3
    first, reminder = inbox.sentry()[:2]
    assert reminder["message"].startswith("Reminder: HOLD (untested): job")
    assert first["fingerprint"] == reminder["fingerprint"]
    assert first["fingerprint"][:3] == ["guard", "job", first["tags"]["cause"]]
    (check_in,) = inbox.sentry("check_in")
    assert check_in["status"] == "ok"
    assert re.fullmatch(r"[a-z0-9-]{1,50}", check_in["monitor_slug"])
    assert check_in["monitor_config"]["schedule"] == {"type": "interval", "value": 15, "unit": "minute"}


def test_each_time_that_a_job_is_stopped_is_a_new_error_in_sentry(site, inbox):
    configure(site.runner(), alerts={"sentry_dsn": inbox.dsn})
    approve_without_a_run(site)
    policy = (site.home / "runner.json").read_text()
    for text in ('{"root": "~"}', policy, '{"root": "~"}'):
        site.write("runner.json", text)
        site.run("gate", "job", "--no-strict", "--", "/bin/true")
    first, _, again = events = inbox.sentry()
    assert [each["level"] for each in events] == ["error", "info", "error"]
    assert first["tags"] == again["tags"] and first["fingerprint"] != again["fingerprint"]


@pytest.mark.parametrize(
    ("limits", "code"), [("60:error;default:organization", 3), ("60::key", 3), ("60:replay:project", 0)]
)
def test_an_event_that_sentry_answers_with_a_quota_is_not_delivered(site, inbox, limits, code):
    inbox.headers = {"X-Sentry-Rate-Limits": limits}
    assert configure(site, alerts={"sentry_dsn": inbox.dsn}).run("alert-test").code == code


def test_a_login_page_in_sentrys_place_is_no_delivery(site, inbox):
    inbox.headers = {"Content-Type": "text/html; charset=utf-8"}
    assert configure(site, alerts={"sentry_dsn": inbox.dsn}).run("alert-test").code == 3


@pytest.mark.full
def test_doctor_says_that_sentrys_monitor_is_not_confirmed(site, inbox):
    configure(held(site), alerts={"sentry_dsn": inbox.dsn}).run("watch", "--once")
    (check_in,) = inbox.sentry("check_in")
    assert (
        f"Not confirmed: that Sentry keeps the check-ins of {check_in['monitor_slug']}"
        in site.run("doctor").out
    )


@pytest.mark.parametrize("command", [["gate", "job", "--", "/bin/true"], ["watch", "--once"]])
@pytest.mark.parametrize(
    "mistake", [('state = "state"', 'state = "state'), ("[alerts]", "[alert]"), ("json://", "jsno://"), None]
)
def test_a_mistake_in_guard_toml_is_told_to_the_last_good_destinations(site, inbox, command, mistake):
    configure(held(site), alerts={"urls": [inbox.url]}).run("check", "job")
    config = site.top / "guard.toml"
    config.write_text(config.read_text().replace(*mistake)) if mistake else config.unlink()
    assert site.run(*command).code in (2, 3)
    [title] = inbox.titles
    assert title.startswith("HOLD (untested): ")
    kept = (path for folder in ("state", "operator") for path in (site.top / folder).rglob("*.json"))
    assert not [path for path in kept if TOKEN in path.read_text()]


def test_a_destination_that_was_taken_out_is_not_a_last_good_one(site, inbox):
    configure(held(site), alerts={"urls": [inbox.url]}).run("check", "job")
    configure(site, alerts={}).run("check", "job")
    site.write("guard.toml", 'version = "1', site.top)
    assert (gate(site, "/bin/true").code, inbox.accepted) == (2, [])


@pytest.mark.full
@pytest.mark.parametrize("home", ["own", "/nonexistent"])
def test_a_gate_under_another_user_alerts_once_with_no_watcher(inbox, home):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
        site = configure(held(Site(top)), alerts={"urls": [inbox.url]})
        site.run("check", "job")
        os.chmod(top, 0o755)
        (site.top / "own").mkdir()
        os.chown(site.top / "own", NOBODY, NOBODY)
        other = (
            f"/usr/bin/setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups {GUARD} gate job -- /bin/true"
        )
        script = f"/bin/mount -t tmpfs none /dev/shm; HOME={site.top / home}; {other}; {other}"
        apart = ["/usr/bin/unshare", "--mount", "/bin/sh", "-c", script]
        done = subprocess.run(apart, cwd=top, env=site.env, capture_output=True, text=True)
    assert (done.returncode, inbox.titles) == (3, ["HOLD (untested): job"]), done.stderr


def test_a_gate_does_not_leave_its_alert_to_a_watcher_that_lacks_the_destination(site, inbox):
    held(site).run("watch", "--once")
    site.write(".hermes/.env", "HERMES_YOLO_MODE=1\n")
    site.env["GUARD_ALERT_URLS"] = inbox.url
    with locked(watch_folder(site.top / "state", site.top / "guard.toml") / "running"):
        gate(site, "/bin/true")
    assert inbox.titles == ["HOLD (untested): job"]


def test_a_hold_is_told_once_then_again_after_the_set_time_or_when_its_cause_changes():
    outbox, start = Outbox(), datetime(2026, 1, 1, tzinfo=UTC)
    notice = notices.rehearsal(Path("guard.toml"))

    def told(hours, cause):
        now = start + timedelta(hours=hours)
        outbox.tell(notice.model_copy(update={"created": now, "cause": cause}), timedelta(hours=24))
        return outbox.waiting.pop().title if outbox.waiting else None

    said = [told(*each) for each in [(0, ""), (0, "a"), (23, "a"), (24, "a"), (25, "a"), (26, "b")]]
    assert said == [None, "Test alert", None, "Reminder: Test alert", None, "Test alert"]
    assert [told(27, ""), told(99, "")] == ["Test alert", None]


@pytest.mark.full
def test_a_destination_that_is_down_neither_delays_nor_repeats_another(site, inbox):
    other = Inbox()
    other.status = 500
    configure(held(site), alerts={"urls": [other.url, inbox.url]}).run("watch", "--once")
    assert (len(other.hooks), len(inbox.hooks)) == (0, 1)
    assert "alerts.urls[0] has 1 undelivered alert" in site.run("doctor").out
    other.up()
    site.run("watch", "--once")
    other.close()
    assert (len(other.hooks), len(inbox.hooks)) == (1, 1)


def test_with_nothing_configured_nothing_is_sent(site, inbox):
    held(site).env |= {"SENTRY_DSN": inbox.dsn, "APPRISE_URLS": inbox.url}
    assert site.run("watch", "--once").code == 3
    assert gate(site, "/bin/true").code == 3
    assert site.run("alert-test").code == 2
    assert (inbox.accepted, inbox.refused) == ([], 0)


@pytest.mark.parametrize("key", ["urls", "sentry_dsn"])
def test_alert_test_fails_if_delivery_fails(site, inbox, key):
    configure(site, alerts={key: [inbox.url] if key == "urls" else inbox.dsn})
    assert site.run("alert-test").code == 0
    assert "Test alert" in inbox.everything
    inbox.status = 429
    refused = site.run("alert-test")
    inbox.down()
    for outcome in (refused, site.run("alert-test")):
        assert outcome.code == 3
        assert f"FAILED     alerts.{key}" in outcome.out
        assert TOKEN not in outcome.out + outcome.err


@pytest.mark.parametrize("alerts", [{"urls": [f"nonsense://{TOKEN}"]}, {"sentry_dsn": TOKEN}])
def test_a_bad_address_is_named_but_not_shown(site, alerts):
    outcome = configure(site, alerts=alerts).run("alert-test")
    assert outcome.code == 2
    assert f"guard.toml: alerts.{next(iter(alerts))}" in outcome.err
    assert TOKEN not in outcome.err


def test_a_version_1_outbox_is_delivered_and_a_damaged_one_is_set_aside(site, inbox):
    configure(held(site), alerts={"urls": [inbox.url]})
    alerts = Alerts.of(load_config(site.top / "guard.toml"))
    path = alerts.outbox(alerts.destinations[0]).path
    path.parent.mkdir(parents=True)
    shutil.copyfile(SAMPLES / "outbox-v1.json", path)
    site.run("watch", "--once")
    assert inbox.titles == ["HOLD (untested): wiki-digest", "HOLD (untested): job"]
    assert inbox.hooks[0]["type"] == "failure"
    path.write_text('{"version": 1, "waiting": [')
    assert "set aside" in site.run("watch", "--once").err
    assert inbox.titles[2:] == ["HOLD (untested): job"]


def test_version_1_progress_is_read(tmp_path):
    progress = Stored(Path(shutil.copy(SAMPLES / "progress-v1.json", tmp_path)), Progress).read()
    assert progress.failures["wiki-digest"].count == 2
    assert progress.checked_in == datetime(2026, 3, 2, 9, 5, tzinfo=UTC)


def test_recovered_is_not_the_last_word_on_a_job_whose_command_is_still_refused():
    outbox, config, day = Outbox(), Path("guard.toml"), timedelta(days=1)
    held_notice = notices.unreadable(config, "job", ValueError())
    outbox.tell(notices.launch(config, "job", "its arguments differ"), day)
    outbox.tell(held_notice, day)
    outbox.tell(held_notice.model_copy(update={"cause": "", "title": "Recovered: job"}), day)
    outbox.tell(notices.launch(config, "job", "its arguments differ"), day)
    assert [each.title for each in outbox.waiting][2:] == ["Recovered: job", "HOLD (stale): job"]


def test_config_that_has_never_loaded_alerts_to_its_own_table(site, inbox):
    (site.top / "guard.toml").write_text(f'version = 1\n[alerts]\nurls = ["{inbox.url}"]\n[jobs\n')
    assert gate(site, "/bin/true").code == 2
    assert [each["title"] for each in inbox.hooks] == ["HOLD (untested): guard.toml"]


@pytest.mark.full
@pytest.mark.parametrize("name", ["gaurd.toml", "former.toml"])
def test_alert_that_waits_under_another_name_of_the_config_is_still_sent(site, inbox, name):
    configure(held(site), alerts={"urls": [inbox.url]})
    shutil.copy(site.top / "guard.toml", site.top / "former.toml")
    site.run("watch", "--once")
    inbox.status = 500
    assert site.run("--config", name, "gate", "job", "--", "/bin/true").code
    (site.top / "former.toml").unlink()
    inbox.up()
    assert name not in inbox.everything and "1 undelivered" in site.run("doctor").out
    site.run("watch", "--once")
    assert name in inbox.everything


def test_gate_without_a_config_keeps_a_moved_home_that_knows_the_destinations(site, inbox, monkeypatch):
    configure(held(site), alerts={"urls": [inbox.url]}).run("watch", "--once")
    monkeypatch.setattr(inherited, "_login_home", lambda: str(site.top / "login"))
    monkeypatch.setenv("HOME", site.env["HOME"])
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    tell_of_bad_usage([f"--config={site.top}/gaurd.toml", "gate", "job"])
    assert "gaurd.toml" in inbox.everything


def test_watcher_with_a_wrong_flag_is_heard_of_and_so_is_its_recovery(site, inbox):
    configure(held(site), alerts={"urls": [inbox.url]})
    assert [site.run("watch", "--once", "--quiet").code for _ in range(2)] == [2, 2]
    assert inbox.titles == ["Failed: the watcher"]
    site.run("watch", "--once")
    assert [title for title in inbox.titles if "watcher" in title][1:] == ["Recovered: the watcher"]


@pytest.mark.full
def test_watcher_that_may_not_write_its_state_folder_is_heard_of_once(open_site, inbox):
    site = configure(held(open_site), alerts={"urls": [inbox.url]})
    (site.top / "state").mkdir(mode=0o500)
    site.as_ordinary_user()
    assert [site.run("watch", "--once").code for _ in range(2)] == [3, 3]
    assert inbox.titles == ["Failed: the watcher"] and "state folder" in inbox.everything


@pytest.mark.parametrize("by_variable", [False, True])
def test_what_waits_for_a_mistyped_address_goes_to_the_one_in_its_place(site, inbox, by_variable):
    def address(url):
        site.env |= {"GUARD_ALERT_URLS": url} if by_variable else {}
        configure(site, alerts={"urls": [url] * (not by_variable)})

    held(site)
    wrong = Inbox()
    wrong.status = 404
    for url in (inbox.url, wrong.url):
        address(url)
        site.run("watch", "--once")
    site.run("watch", "--once", "--quiet")
    wrong.close()
    address(inbox.url)
    site.run("watch", "--once")
    assert inbox.titles[-2:] == ["Failed: the watcher", "Recovered: the watcher"]


def test_what_waits_for_an_address_in_a_gates_own_variables_goes_to_the_next_one(site, inbox):
    approve_without_a_run(site.runner())
    wrong = Inbox()
    wrong.status = 404
    for url, command in ((wrong.url, "/nonexistent"), (inbox.url, "true")):
        site.env["GUARD_ALERT_URLS"] = url
        gate(site, command)
    wrong.close()
    assert "its program cannot be found" in inbox.everything


@pytest.mark.parametrize("key", ["urls", "sentry_dsn"])
def test_alert_that_is_redirected_to_a_page_is_kept(site, inbox, key):
    page = Inbox()
    inbox.status, inbox.headers = 302, {"Location": f"http://127.0.0.1:{page.port}/login"}
    configure(held(site), alerts={key: [inbox.url] if key == "urls" else inbox.dsn}).run("watch", "--once")
    page.close()
    inbox.up()
    site.run("watch", "--once")
    assert "HOLD (untested): job" in inbox.everything


def test_gate_with_another_state_folder_than_the_checks_says_to_name_one(site):
    approve_without_a_run(site.runner())
    refused = gate(configure(site, state="elsewhere"), "true")
    assert f"key in {site.top}/elsewhere" in refused.err and "set `state`" in refused.err


@pytest.mark.full
def test_step_of_a_check_by_hand_names_the_config_in_an_alert_and_at_the_gate(site, inbox):
    configure(site.runner(confine_reads=False), alerts={"urls": [inbox.url]}).run("check", "job")
    refused = site.run("--config", site.top / "guard.toml", "gate", "job", "--", "true")
    for text in (refused.err, inbox.everything):
        assert f"guard --config {site.top}/guard.toml" in text.partition("Next: ")[2].partition("Details")[0]


def test_init_names_a_state_folder_that_cron_would_not_find(site):
    site.env["XDG_STATE_HOME"] = str(site.top / "xdg")
    assert site.run("init", "--home", site.home).code == 0
    assert load_config(site.top / "guard.toml").state == site.top / "xdg/guard"


def test_alert_that_waits_under_a_mistyped_state_folder_is_still_sent(site, inbox):
    configure(held(site), alerts={"urls": [inbox.url]}).run("watch", "--once")
    inbox.status = 503
    configure(site, state="stat").run("watch", "--once", "--quiet")
    inbox.up()
    configure(site, state="state").run("watch", "--once")
    assert "Failed: the watcher" in inbox.titles


def test_job_whose_workdir_is_gone_is_no_longer_approved(site):
    approve_without_a_run(site.runner())
    (site.home / "app").rename(site.home / "renamed")
    found = site.run("verify", "job")
    assert found.code == 3 and "~/app, is no folder" in found.out


def test_recovery_says_that_another_alert_about_its_job_is_open(tmp_path):
    outbox, config = Outbox(), tmp_path / "guard.toml"
    for fault, complaint in (("It is gone.", "It is late."), ("", "")):
        outbox.tell(notices.arrangement(config, "job", fault, ["gate"]), timedelta(days=1))
        outbox.tell(notices.missed(config, "job", complaint), timedelta(days=1))
    assert ["still open" in each.body for each in outbox.waiting[2:]] == [True, False]
