"""Schedules with cron's meaning. APScheduler's own `from_crontab` numbers and joins the days otherwise."""

import difflib
import zoneinfo
from datetime import UTC, datetime, tzinfo

import tzlocal
from apscheduler.triggers.base import BaseTrigger
from cronsim import CronSim, CronSimError

from guard.policy.file import Config, parsed

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Schedule(BaseTrigger):  # type: ignore[misc]
    def __init__(self, text: str, zone: tzinfo) -> None:
        self._fields, self._zone = (
            _NICKNAMES.get(text.strip().lower(), text).lower().replace("-sun", "-7"),
            zone,
        )
        try:
            if len(self._fields.split()) != 5:
                raise CronSimError("It needs five fields")
            self.after(datetime.now(UTC))
        except (CronSimError, StopIteration) as error:
            raise ValueError(
                f'"{text}" is not a schedule. {str(error) or "It never fires"}. '
                'Write one such as "0 9 * * 1-5" or "@daily".'
            ) from None

    def after(self, moment: datetime) -> datetime:
        """The first time strictly after a moment, in UTC."""
        times = (time.astimezone(UTC) for time in CronSim(self._fields, moment.astimezone(self._zone)))
        # Asked within a repeated hour, cronsim 2.9 answers with that hour's first pass, which is over.
        return next(time for time in times if time > moment)

    def before(self, moment: datetime) -> datetime:
        """The last time before a moment, in UTC."""
        found: datetime = next(CronSim(self._fields, moment.astimezone(self._zone), reverse=True))
        return found.astimezone(UTC)

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return self.after(previous_fire_time or now)


def schedule_of(config: Config, name: str) -> Schedule:
    def setting(key: str) -> tuple[str, str]:
        own = getattr(config.file.jobs[name], key)
        if own is not None:
            return f"{config.path}: jobs.{name}.{key}", own
        return f"{config.path}: {key}", getattr(config.file, key) or ""

    place, zone_name = setting("timezone")
    zone = parsed(place, parse_zone, zone_name)
    place, text = setting("schedule")
    return parsed(place, lambda: Schedule(text, zone))


def parse_zone(name: str) -> tzinfo:
    """With no name, the machine's zone."""
    try:
        return zoneinfo.ZoneInfo(name) if name else tzlocal.get_localzone()
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        close = difflib.get_close_matches(name, zoneinfo.available_timezones(), n=1, cutoff=0.5)
        problem = f'"{name}" is not a time zone' if name else "this machine's time zone is unknown"
        raise ValueError(f'{problem}. Write one such as "{[*close, "Europe/Berlin"][0]}".') from None
