"""Whether a job's gate is overdue. A line that ends before its gate, or a scheduler that is down, tells nobody."""

import contextlib
import zoneinfo
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from pydantic import AwareDatetime, BaseModel

from guard.app.launches.gated import GatedLine, gated_lines
from guard.app.watch.gate_script import gate_due
from guard.app.watch.schedule import Schedule, parse_zone
from guard.app.watch.stamp import last_at_work
from guard.policy import mac
from guard.policy.file import Config, Job

_USUAL_DELAY, _LONGEST_SILENCE = timedelta(minutes=15), timedelta(days=8)
_WAKING = timedelta(minutes=1)
"""A Mac that wakes makes up for what it slept through."""


class Expected(BaseModel):
    """What the watcher remembers of a job's lines, so that it misses one that is deleted."""

    times: dict[str, AwareDatetime] = {}
    """Each of their times, and when it was first seen. Nothing was due before that."""
    zone: str = ""
    seen: AwareDatetime | None = None
    """When the gate had last been at work, while the lines were still there."""
    noticed: AwareDatetime | None = None
    """When a start was first found to be overdue."""


class _Start(NamedTuple):
    latest: datetime
    complaint: str


def missed_start(
    config: Config, job: Job, expected: Expected, within: timedelta | None, now: datetime
) -> str:
    """Says what is overdue, if anything is. `expected` is brought up to date."""
    try:
        starts = _starts(config, job, expected, within, now)
    except OSError:
        return ""
    if not (overdue := [start for start in starts if start.latest < now]):
        expected.noticed = None
        return ""
    expected.noticed = min(expected.noticed or now, now)
    return "" if mac.is_mac() and now - expected.noticed < _WAKING else min(overdue).complaint


def _starts(
    config: Config, job: Job, expected: Expected, within: timedelta | None, now: datetime
) -> list[_Start]:
    last, delay = _last(config, job.name), within or _USUAL_DELAY
    if due := gate_due(job):
        complaint = f"Its gate was due at {_shown(due)}, and its harness's scheduler has not started it."
        return [_Start(max(due, last) + delay, complaint)]
    lines = gated_lines(config, job)
    _remember(expected, lines, last, now)
    starts = []
    for when, since in expected.times.items():
        own = [each for each in lines if when in each.line.times]
        beside = max([last, *(_last(config, name) for each in own for name in each.jobs)])
        # Where several lines start one script, its text does not show which gate each of them gets to.
        alike = any(
            len(each.jobs) > 1 and [other.jobs for other in lines].count(each.jobs) > 1 for each in own
        )
        if due := _after(when, expected.zone, max(since, beside if alike else last)):
            # A gate waits for those before it in its line, but not beyond the line's next time.
            latest = max(due, min(beside, _after(when, expected.zone, due) or due)) + delay
            why = (
                f"{own[0].line.place} did not get as far as the gate"
                if own
                else "no line starts its gate any more"
            )
            starts.append(_Start(latest, f"It was due at {_shown(due)}, and {why}."))
    untimed = bool(lines) and not any(each.line.times for each in lines)
    if starts or untimed or not last.timestamp():
        return starts
    complaint = f"Its gate was last at work at {_shown(last)}. The guard can read no schedule that starts it."
    return [_Start(last + (within or _LONGEST_SILENCE), complaint)]


def _remember(expected: Expected, lines: list[GatedLine], last: datetime, now: datetime) -> None:
    if lines:
        times = (when for each in lines for when in each.line.times)
        expected.times = {when: min(expected.times.get(when, now), now) for when in times}
        expected.zone, expected.seen = lines[0].line.start.env.get("CRON_TZ", ""), None
    elif expected.times:
        expected.seen = expected.seen or last
        if last > expected.seen:  # Something else starts the gate now.
            expected.times, expected.seen = {}, None


def _after(when: str, zone: str, moment: datetime) -> datetime | None:
    """Only some crons heed CRON_TZ, so a start is due once it is in both zones."""
    if when.isdigit():
        return moment + timedelta(seconds=int(when))
    with contextlib.suppress(ValueError, StopIteration):
        zones = [_systems_zone(), *([parse_zone(zone)] if zone else [])]
        return max(Schedule(when, each).after(moment) for each in zones)
    return None


def _systems_zone() -> tzinfo:
    """Cron and launchd do not have the watcher's TZ."""
    with contextlib.suppress(OSError), open("/etc/localtime", "rb") as file:
        return zoneinfo.ZoneInfo.from_file(file)
    return UTC


def _last(config: Config, name: str) -> datetime:
    return datetime.fromtimestamp(last_at_work(config, name), UTC)


def _shown(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
