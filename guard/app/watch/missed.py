"""Whether a job's gate is overdue. A line that ends before its gate, or a scheduler that is down, tells nobody."""

import contextlib
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from oncalendar import OnCalendar, OnCalendarError
from pydantic import AwareDatetime, BaseModel

from guard.app.launches.gated import GatedLine, gated_lines
from guard.app.launches.lines import lines_of
from guard.app.launches.shell import CALENDAR
from guard.app.watch.gate_script import gate_due
from guard.app.watch.schedule import Schedule, parse_zone
from guard.app.watch.stamp import gate_starts, last_at_work
from guard.errors import InputError
from guard.harnesses.registry import harness_of
from guard.policy import mac
from guard.policy.file import Config, Job

_USUAL_DELAY, _LONGEST_SILENCE = timedelta(minutes=15), timedelta(days=8)
_NEVER = datetime.fromtimestamp(0, UTC)
_AT_BOOT = "@reboot"
_STARTING = timedelta(minutes=1)
_SKIPS = timedelta(hours=1)
"""With a longer delay than this, a line may skip on purpose."""
_WAKING = timedelta(minutes=1)
"""A Mac that wakes makes up for what it slept through."""


class Expected(BaseModel):
    """What the watcher remembers of a job's lines, so that it misses one that is deleted."""

    first: AwareDatetime
    """When the watcher first saw the job."""
    times: dict[str, AwareDatetime] = {}
    """Each of their times, and when it was first seen. Nothing was due before that."""
    lines: int = 0
    changed: AwareDatetime = _NEVER
    """When their number last changed."""
    zone: str = ""
    last: AwareDatetime = _NEVER
    """When the gate was last at work. Its stamp may be deleted with the receipts."""
    seen: AwareDatetime | None = None
    """What that was when the lines were found to be gone."""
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
    last = expected.last = min(max(_last(config, job.name), expected.last), now)
    delay = within or _USUAL_DELAY
    if own_time := gate_due(job):
        if own_time.last and own_time.last > max(last + _STARTING, expected.first):
            complaint = f"Its harness ran the gate's script at {_shown(own_time.last)}, and no gate started."
            return [_Start(own_time.last + delay, complaint)]
        shown = _shown(own_time.at)
        complaint = f"Its gate was due at {shown}, and its harness's scheduler has not started it."
        paused = f"It is paused in its harness. To end that: {own_time.resume}"
        return [_Start(max(own_time.at, last) + delay, paused if own_time.resume else complaint)]
    lines = gated_lines(config, job)
    _remember(expected, lines, last, now)
    starts = []
    for when, since in expected.times.items():
        own = [each for each in lines if when in each.line.times]
        if not (due := _after(when, expected.zone, max(since, last))):
            continue
        # A gate waits for the others of its line, but not beyond the line's next time, and not once it was missed.
        beside = {name for each in own for name in each.jobs} - {job.name}
        others = [] if expected.noticed else [_last(config, name) for name in beside]
        latest = min(max([due, *others]), _after(when, expected.zone, due) or due) + delay
        latest += timedelta(seconds=max((each.line.slack for each in own), default=0))
        starts.append(_Start(latest, f"It was due at {_shown(due)}, and {_why(own)}."))
    starts += _hidden_by_others(config, job, lines, expected, delay, now)
    if starts or _AT_BOOT in expected.times:
        return starts
    # A launch agent with no times may wait for an event.
    if not within and ((lines and not expected.times) or (last == _NEVER and _starts_without_a_gate(job))):
        return []
    since = expected.first if last == _NEVER else last
    complaint = f"Its gate has not been at work since {_shown(since)}. The guard can read no schedule for it."
    return [_Start(since + (within or _LONGEST_SILENCE), complaint)]


def _starts_without_a_gate(job: Job) -> bool:
    if harness_of(job).scheduler and job.table.entry == "gateway":
        return True
    with contextlib.suppress(InputError):
        return any(not line.gate for line in lines_of(job))
    return False


def _hidden_by_others(
    config: Config, job: Job, lines: list[GatedLine], expected: Expected, delay: timedelta, now: datetime
) -> Iterator[_Start]:
    """Where lines of one job are due together, the start of one would pass for all. So there the starts are counted."""
    if len(lines) < 2 or expected.zone or delay > _SKIPS:
        return
    (started, is_cut), zone = gate_starts(config, job.name), _systems_zone()
    if not started:
        return
    first = datetime.fromtimestamp(started[0], UTC)
    known = max(first if is_cut else first - delay, expected.changed, *expected.times.values())
    schedules = []
    for each in lines:
        for when in each.line.times:
            with contextlib.suppress(ValueError):
                schedules.append((each.line.place, Schedule(when, zone)))
    for due in {schedule.before(now - delay) for _, schedule in schedules}:
        places = [place for place, each in schedules if each.after(due - timedelta(seconds=1)) == due]
        if due <= known or len(places) < 2:
            continue
        # A slow line may get to its gate after a frequent one has run again, so those runs are counted too.
        end, wanted = min(each.after(due + delay) for _, each in schedules), len(places)
        for _, each in schedules:
            moment = due
            while (moment := each.after(moment)) < min(end, now - _STARTING):
                wanted += 1
        if sum(due.timestamp() <= start < end.timestamp() for start in started) < wanted:
            together = " and ".join(places)
            yield _Start(
                due + delay, f"At {_shown(due)}, {together} were due, and not all got as far as the gate."
            )


def _why(lines: list[GatedLine]) -> str:
    if not lines:
        return "no line starts its gate any more"
    return f"{lines[0].line.place} {lines[0].obstacle or 'did not get as far as the gate'}"


def _remember(expected: Expected, lines: list[GatedLine], last: datetime, now: datetime) -> None:
    if len(lines) != expected.lines or expected.changed > now:
        expected.lines, expected.changed = len(lines), now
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
    if when == _AT_BOOT:
        import psutil

        return booted if (booted := datetime.fromtimestamp(psutil.boot_time(), UTC)) > moment else None
    if when.isdigit():
        return moment + timedelta(seconds=int(when))
    with contextlib.suppress(ValueError, StopIteration, OnCalendarError):
        if when.startswith(CALENDAR):
            return next(OnCalendar(when.removeprefix(CALENDAR), moment.astimezone(_systems_zone())))
        zones = [_systems_zone(), *([parse_zone(zone)] if zone else [])]
        return max(Schedule(when, each).after(moment) for each in zones)
    return None


def _systems_zone() -> tzinfo:
    """A scheduler does not have the watcher's TZ."""
    with contextlib.suppress(OSError), open("/etc/localtime", "rb") as file:
        return zoneinfo.ZoneInfo.from_file(file)
    return UTC


def _last(config: Config, name: str) -> datetime:
    return datetime.fromtimestamp(last_at_work(config, name), UTC)


def _shown(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
