"""Slow services and failing disks."""

import contextlib
import os
import socket
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from support.disks import with_disks
from support.watching import configure, held

from guard.app.watch import notices
from guard.app.watch.alerts import Alerts
from guard.app.watch.files import Stored
from guard.app.watch.outbox import Outbox, Spare
from guard.policy.unattended import AlertsTable
from guard.store.signing import ensure_key


def queued(folder, url, *topics):
    alerts = Alerts(AlertsTable(urls=[url]), folder)
    for topic in topics:
        alerts.report(
            notices.rehearsal(Path("guard.toml")).model_copy(update={"topic": topic, "title": topic})
        )
    return alerts, alerts.outbox(alerts.destinations[0])


def test_a_webhook_that_answers_after_five_seconds_gets_each_alert_once(tmp_path, inbox, caplog):
    inbox.delay = 5
    alerts, outbox = queued(tmp_path, inbox.url, "one", "two")
    alerts.deliver()
    assert (inbox.titles, outbox.read().waiting) == (["one", "two"], [])
    assert "did not answer" not in caplog.text


def test_an_alert_for_a_webhook_that_never_reads_is_kept_until_it_is_taken(tmp_path, inbox):
    inbox.hang()
    alerts, outbox = queued(tmp_path, f"{inbox.url}?rto=1", "one", "two")
    for _ in range(2):
        alerts.deliver(at_once=True)
    assert (inbox.titles, len(outbox.read().waiting)) == ([], 2)
    inbox.up()
    alerts.deliver(at_once=True)
    assert (inbox.titles, outbox.read().waiting) == (["one", "two"], [])


def test_a_service_that_trickles_its_answer_is_given_up_on(tmp_path):
    def trickle(server):
        with server.accept()[0] as connection, contextlib.suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not done.wait(0.05):
                connection.sendall(b"a")

    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, args=[server], daemon=True).start()
        alerts, outbox = queued(tmp_path, f"json://127.0.0.1:{server.getsockname()[1]}?rto=0.5", "one")
        alerts.deliver()
        done.set()
    assert len(outbox.read().waiting) == 1


def test_of_205_alerts_in_an_outage_each_arrives_or_is_counted(tmp_path, inbox, monkeypatch):
    monkeypatch.setattr("apprise.NotifyBase.request_rate_per_sec", 0)
    alerts, outbox = queued(tmp_path, inbox.url, "only once")
    notice = notices.rehearsal(Path("guard.toml"))
    with outbox.edit() as box:
        for number in range(204):
            box.tell(notice.model_copy(update={"id": str(number), "cause": str(number)}), timedelta(days=1))
    alerts.deliver()
    assert inbox.titles == ["Summary: 5 earlier alerts", "only once", *["Test alert"] * 199]
    assert "- Test alert (5 times)" in inbox.hooks[0]["message"]


def test_the_only_alert_on_a_topic_is_never_folded_away():
    outbox, notice = Outbox(), notices.rehearsal(Path("guard.toml"))
    for number in range(205):
        outbox.tell(notice.model_copy(update={"id": str(number), "topic": str(number)}), timedelta(days=1))
    assert [each.topic for each in outbox.waiting] == list(map(str, range(205)))


def long_alert(alerts, letters):
    notice = notices.rehearsal(Path("guard.toml"))
    alerts.report(notice.model_copy(update={"title": "long", "lines": ["x" * letters]}))


def test_an_alert_is_cut_to_the_length_that_its_service_is_known_to_take(tmp_path, inbox):
    alerts, _ = queued(tmp_path, inbox.url)
    long_alert(alerts, 40_000)
    alerts.deliver()
    assert (len(inbox.hooks[0]["message"]), inbox.refused) == (32768, 0)


def test_an_alert_that_is_refused_for_its_length_is_shortened_and_blocks_no_other(tmp_path, inbox):
    inbox.longest = 400
    long_alert(queued(tmp_path, inbox.url)[0], 1000)
    alerts, outbox = queued(tmp_path, inbox.url, "later")
    alerts.deliver()
    assert (inbox.titles, outbox.read().waiting) == (["long", "later"], [])
    assert "Cut to fit" in inbox.hooks[0]["message"]


def test_an_alert_that_is_refused_in_any_form_is_kept_and_blocks_no_other_topic(tmp_path, inbox):
    inbox.longest = 400
    alerts, outbox = queued(tmp_path, inbox.url, "\u65e5" * 70, "later")
    alerts.deliver()
    assert (inbox.titles, len(outbox.read().waiting)) == (["later"], 1)


BREAKS = {
    "full": ("fill state", "rm state/filler"),
    "read-only": ("mount -o remount,ro state", "mount -o remount,rw state"),
}
GATE, WATCH = "guard gate job -- /bin/true", "guard watch --once"


@pytest.mark.full
@pytest.mark.parametrize("problem", BREAKS)
def test_a_failing_state_disk_is_one_alert_that_names_it_and_one_on_recovery(site, inbox, problem):
    configure(held(site), alerts={"urls": [inbox.url]})
    spoil, mend = BREAKS[problem]
    said = with_disks(site, "\n".join(["disk state", WATCH, spoil, GATE, WATCH, GATE, mend, GATE, WATCH]))
    titles = [title.replace("\uff3f", "_") for title in inbox.titles]
    assert titles == [
        "HOLD (untested): job",
        f"Disk {problem}: {site.top}/state",
        "Recovered: the state disk",
    ]
    assert said.count("exit 3") == 6


@pytest.mark.full
@pytest.mark.parametrize("command", [GATE, WATCH])
def test_a_state_disk_that_was_never_writable_is_told_of_once(site, inbox, command):
    configure(held(site), alerts={"urls": [inbox.url]})
    with_disks(site, "\n".join(["disk state", BREAKS["read-only"][0], command, command]))
    assert inbox.titles[0].startswith("Disk read-only")
    assert inbox.titles[1:] == ["HOLD (untested): job"] * (command == GATE)


@pytest.mark.full
def test_a_spare_outbox_silences_nothing_while_the_disk_is_sound(site, inbox):
    configure(held(site), alerts={"urls": [inbox.url]})
    plant = "mkdir -m 700 /dev/shm/guard-alerts-0; mv state/watch/* /dev/shm/guard-alerts-0"
    with_disks(site, "\n".join([GATE, plant, GATE]))
    assert inbox.titles == ["HOLD (untested): job"] * 2


def test_a_named_pipe_in_place_of_an_outbox_is_set_aside(tmp_path):
    os.mkfifo(tmp_path / "outbox.json")
    assert Stored(tmp_path / "outbox.json", Outbox).read() == Outbox()
    assert (tmp_path / "outbox.unreadable").is_fifo()


COUNTED = "Summary: 1 earlier alert"


@pytest.fixture
def outboxes(tmp_path):
    """The usual outbox, and a spare one with an alert waiting in it."""
    ensure_key(tmp_path / "state")
    usual = Stored(tmp_path / "state/watch/config/hook.json", Outbox)
    spare = Spare(tmp_path / "spare", usual)
    with spare.edit() as outbox:
        outbox.tell(notices.rehearsal(Path("guard.toml")), timedelta(days=1))
    return usual, spare


def test_what_waits_in_a_spare_outbox_is_handed_back_only_once(outboxes):
    usual, spare = outboxes
    spare.hand_back()
    with usual.edit() as outbox:
        assert [each.title for each in outbox.waiting] == ["Test alert"] and "test" in outbox.told
        outbox.waiting, outbox.told = [], {}
    spare.hand_back()
    assert ([each.title for each in usual.read().waiting], usual.read().told) == ([COUNTED], {})


def test_a_spare_outbox_that_was_changed_is_not_believed(outboxes):
    usual, spare = outboxes
    spare.path.write_text(spare.path.read_text().replace("Test alert", "All is well"))
    assert spare.read().waiting == []
    spare.hand_back()
    assert [each.title for each in usual.read().waiting] == [COUNTED]


def test_a_spare_outbox_that_anyone_could_have_sealed_is_counted_and_not_quoted(tmp_path):
    usual = Stored(tmp_path / "state/watch/config/hook.json", Outbox)
    with (spare := Spare(tmp_path / "spare", usual)).edit() as outbox:
        outbox.tell(notices.rehearsal(Path("guard.toml")), timedelta(days=1))
    assert len(spare.read().waiting) == 1
    spare.hand_back()
    assert [each.title for each in usual.read().waiting] == [COUNTED]
