"""guard.toml, with everything that the watcher reads from it parsed."""

from dataclasses import dataclass
from datetime import timedelta

from guard.app.watch.schedule import Schedule, schedule_of
from guard.errors import InputError
from guard.policy.file import Config, parse_duration, parsed


@dataclass(frozen=True)
class Settings:
    config: Config
    schedules: dict[str, Schedule]
    poll: timedelta
    retention: timedelta | None
    start_within: dict[str, timedelta | None]
    """For each job whose starts are watched. None is the default."""


def read_settings(config: Config) -> Settings:
    def duration(key: str, text: str) -> timedelta:
        return parsed(f"{config.path}: {key}", parse_duration, text)

    file = config.file
    duration("alerts.remind_after", file.alerts.remind_after)
    poll = duration("poll", file.poll)
    if poll > timedelta(minutes=1):
        raise InputError(f'{config.path}: poll: drift must be seen within a minute. Write "60s" or less.')
    return Settings(
        config=config,
        schedules={name: schedule_of(config, name) for name in file.jobs},
        poll=poll,
        retention=duration("retention", file.retention) if file.retention is not None else None,
        start_within={
            name: duration(f"jobs.{name}.start_within", job.start_within)
            if job.start_within is not None
            else None
            for name, job in file.jobs.items()
            if job.start_within != "off"
        },
    )
