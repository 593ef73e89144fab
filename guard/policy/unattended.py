"""The keys of guard.toml that concern running unattended.

Their values are parsed where they are used, so that a mistyped schedule cannot stop a check.
"""

from pydantic import Field

from guard.policy.table import Table

WATCHER_LABEL = "agent-policy-guard.watch"
"""The watcher's name in launchd."""


class AlertsTable(Table):
    sentry_dsn: str | None = None
    urls: list[str] = []
    remind_after: str = "24h"


class UnattendedJob(Table):
    schedule: str | None = None
    timezone: str | None = None
    start_within: str | None = None


class UnattendedFile(Table):
    schedule: str = "@daily"
    timezone: str | None = None
    poll: str = "30s"
    retention: str | None = None
    alerts: AlertsTable = Field(default_factory=AlertsTable)
