from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support.forging import copy_latest

from guard.app.watch.due import standing, why_due
from guard.app.watch.schedule import Schedule
from guard.policy.file import load_config

YORK = ZoneInfo("America/New_York")


def fires(text, start, number, zone=UTC):
    """As APScheduler asks a trigger."""
    trigger, now, times = Schedule(text, zone), datetime.fromisoformat(start).replace(tzinfo=zone), [None]
    for _ in range(number):
        times.append(trigger.get_next_fire_time(times[-1], times[-1] or now))
    return [f"{time.astimezone(zone):%a %d %H:%M %Z}" for time in times[1:]]


@pytest.mark.parametrize("text", ["0 9 * * 0", "0 9 * * 7", "0 9 * * sun"])
def test_weekday_0_and_7_are_sunday(text):
    assert fires(text, "2026-01-01", 2) == ["Sun 04 09:00 UTC", "Sun 11 09:00 UTC"]


def test_a_day_of_the_month_and_a_weekday_each_fire():
    days = [time[:6] for time in fires("0 9 13 * 5", "2026-01-01", 4)]
    assert days == ["Fri 02", "Fri 09", "Tue 13", "Fri 16"]


def test_daily_is_midnight_in_the_zone():
    assert fires("@daily", "2026-01-01 12:00", 2, YORK) == ["Fri 02 00:00 EST", "Sat 03 00:00 EST"]


def test_a_time_that_the_clock_skips_still_runs():
    assert fires("30 2 * * *", "2026-03-07", 3, YORK) == [
        "Sat 07 02:30 EST",
        "Sun 08 03:00 EDT",
        "Mon 09 02:30 EDT",
    ]


def test_a_time_that_the_clock_repeats_runs_once():
    assert fires("30 1 * * *", "2026-11-01", 2, YORK) == ["Sun 01 01:30 EDT", "Mon 02 01:30 EST"]
    # A receipt made during the hour's second pass must not make the first pass due again.
    second_pass = datetime(2026, 11, 1, 1, 10, fold=1, tzinfo=YORK)
    assert Schedule("30 1 * * *", YORK).after(second_pass) == datetime(2026, 11, 2, 6, 30, tzinfo=UTC)


def test_an_hourly_job_runs_in_every_real_hour():
    hours = [time[7:] for time in fires("@hourly", "2026-11-01 00:30", 3, YORK)]
    assert hours == ["01:00 EDT", "01:00 EST", "02:00 EST"]


@pytest.mark.parametrize("text", ["", "@reboot", "* * * *", "* * * * * *", "0 0 30 2 *", "61 * * * *"])
def test_what_is_not_a_schedule_is_refused(text):
    with pytest.raises(ValueError, match="is not a schedule"):
        Schedule(text, UTC)


def due(site, days):
    config, now = load_config(site.top / "guard.toml"), datetime.now(UTC) + timedelta(days=days)
    return why_due(config, standing(config, "job", now), Schedule("0 0 29 2 */7", UTC), now)


@pytest.mark.xdist_group("approved")
def test_a_receipt_is_renewed_a_day_before_it_expires(approved):
    assert due(approved, 5.5) == ""
    assert "about to expire" in due(approved, 6.5)
    assert "future" in due(approved, -1)
    assert "expired" in due(approved, 8)
    assert "set back" in due(approved, 0)


@pytest.mark.xdist_group("approved")
def test_a_receipt_that_an_acceptance_cuts_short_is_not_renewed_over_and_over(approved):
    copy_latest(approved, days_ago=0, expires=datetime.now(UTC) + timedelta(hours=3))
    assert due(approved, 0.1) == ""
    assert "expired" in due(approved, 0.2)
