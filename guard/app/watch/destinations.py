"""Where alerts go. Each SDK is imported only when it has something to send."""

import logging
import os
import platform
import re
import uuid
from dataclasses import dataclass, field
from typing import Any, Protocol

import guard
from guard.app.watch.notices import Notice
from guard.errors import GuardError, InputError
from guard.policy.unattended import AlertsTable
from guard.text import short_id

DSN_VARIABLE, URLS_VARIABLE = "GUARD_SENTRY_DSN", "GUARD_ALERT_URLS"
CHECK_IN_MINUTES = 15
_SECONDS = 15
_MOVED = (301, 302, 303)
"""The redirects that may lead to a page, and not to a service that takes the same request."""


class DeliveryError(GuardError):
    """Its message never holds the address, which is a secret."""


class Destination(Protocol):
    @property
    def place(self) -> str:
        """The key or variable that names it."""

    @property
    def id(self) -> str: ...

    @property
    def seconds(self) -> float:
        """How long the service may stay silent."""

    def validate(self) -> None: ...

    def send(self, notice: Notice) -> None: ...


def table_of_variables() -> AlertsTable:
    urls = [url.rstrip(",") for url in os.environ.get(URLS_VARIABLE, "").split()]
    return AlertsTable(urls=urls, sentry_dsn=os.environ.get(DSN_VARIABLE, "").strip() or None)


def ids_in(table: AlertsTable) -> set[str]:
    """Of its own destinations, whatever the variables hold."""
    ids = {Url("", url).id for url in table.urls}
    return ids | {Sentry("", table.sentry_dsn).id} if table.sentry_dsn else ids


def destinations(table: AlertsTable, place: str = "alerts.") -> list[Destination]:
    """Those of the table, and those of the variables."""
    found: list[Destination] = [Url(f"{place}urls[{n}]", url) for n, url in enumerate(table.urls)]
    given = table_of_variables()
    found += [Url(f"{URLS_VARIABLE}[{n}]", url) for n, url in enumerate(given.urls)]
    if given.sentry_dsn:
        found.append(Sentry(DSN_VARIABLE, given.sentry_dsn))
    elif table.sentry_dsn:
        found.append(Sentry(f"{place}sentry_dsn", table.sentry_dsn))
    return list({each.id: each for each in found}.values())


@dataclass(frozen=True)
class Url:
    place: str
    url: str = field(repr=False)

    @property
    def id(self) -> str:
        return short_id("url", self.url)

    @property
    def seconds(self) -> float:
        chosen = re.search(r"[?&]rto=(\d+\.?\d*)", self.url)
        return float(chosen[1]) if chosen else _SECONDS

    def validate(self) -> None:
        self._service()

    def send(self, notice: Notice) -> None:
        kind = {"error": "failure", "warning": "warning", "info": "success"}[notice.level]
        if not self._service().notify(
            title=notice.title, body=notice.body, notify_type=kind, body_format="text"
        ):
            raise DeliveryError(
                "the service refused or redirected the alert, did not answer, or could not be reached"
            )

    def _service(self) -> Any:
        import apprise

        # Its own log lines quote the URL.
        logging.getLogger("apprise").propagate = False
        # A page that an alert is redirected to, such as a login's, would answer with success.
        service = apprise.Apprise(asset=apprise.AppriseAsset(http_redirects=False))
        if not service.add(self.url):
            raise InputError(
                f"{self.place}: this is not an Apprise URL. "
                "Write one such as tgram://BOT_TOKEN/CHAT_ID, or jsons://HOST/PATH for a webhook."
            )
        for each in service:
            # Apprise waits 4 seconds for an answer, and a webhook that does some work takes longer.
            each.socket_read_timeout = self.seconds
            # By default it sends a text of any length, and leaves the service to refuse it.
            if each.overflow_mode == apprise.OverflowMode.UPSTREAM:
                each.overflow_mode = apprise.OverflowMode.TRUNCATE
        return service


@dataclass(frozen=True)
class Sentry:
    place: str
    dsn: str = field(repr=False)
    seconds: float = _SECONDS

    @property
    def id(self) -> str:
        return short_id("sentry", self.dsn)

    def validate(self) -> None:
        from sentry_sdk.utils import Dsn

        try:
            Dsn(self.dsn)
        except ValueError:
            raise InputError(
                f"{self.place}: this is not a Sentry DSN. Copy one of the form https://KEY@HOST/PROJECT."
            ) from None

    def send(self, notice: Notice) -> None:
        cause = notice.cause or "recovered"
        event = {
            # Sentry drops a second event with the same id, so a retry cannot double it.
            "event_id": notice.id,
            "level": notice.level,
            "logger": "guard",
            "message": f"{notice.title}\n{notice.body}",
            # Sentry's default rule sends mail for a new issue alone, so each episode is an issue of its own.
            "fingerprint": ["guard", notice.job, cause, *([notice.episode] if notice.cause else [])],
            "tags": {"job": notice.job[:200] or "none", "cause": cause},
        }
        self._capture(event)

    def check_in(self, monitor: str, *, healthy: bool) -> None:
        schedule = {"type": "interval", "value": CHECK_IN_MINUTES, "unit": "minute"}
        event = {
            "type": "check_in",
            "check_in_id": uuid.uuid4().hex,
            "monitor_slug": monitor,
            "status": "ok" if healthy else "error",
            "monitor_config": {"schedule": schedule, "checkin_margin": CHECK_IN_MINUTES},
        }
        self._capture(event)

    def _capture(self, event: Any) -> None:
        import sentry_sdk
        from sentry_sdk.transport import HttpTransport

        self.validate()
        answers: list[tuple[Any, Any]] = []

        class Confirming(HttpTransport):
            """Capture and flush look the same whether or not the event arrived."""

            TIMEOUT = _SECONDS

            def _request(self, *arguments: Any, **options: Any) -> Any:
                response = super()._request(*arguments, **options)
                earlier = response.retries.history if response.retries else ()
                status = next((each.status for each in earlier if each.status in _MOVED), response.status)
                answers.append((status, response.headers))
                return response

        client = sentry_sdk.Client(
            dsn=self.dsn,
            transport=Confirming,
            default_integrations=False,
            auto_enabling_integrations=False,
            attach_stacktrace=False,
            data_collection={"stack_frame_variables": False, "frame_context_lines": 0},
            send_client_reports=False,
            enable_backpressure_handling=False,
            spotlight=False,
            server_name=platform.node(),
            release=f"guard@{guard.__version__}",
        )
        client.capture_event(event)
        client.close(timeout=_SECONDS)
        if not answers:
            raise DeliveryError("Sentry could not be reached")
        status, headers = answers[0]
        limits = headers.get("X-Sentry-Rate-Limits", "")
        if not 200 <= status < 300:
            raise DeliveryError(f"Sentry answered HTTP {status}")
        if "html" in headers.get("Content-Type", ""):
            raise DeliveryError("A web page answered in Sentry's place")
        # Each limit reads SECONDS:CATEGORIES:SCOPE, and one with no category is for everything.
        limited = {
            name for each in limits.split(",") if ":" in each for name in each.split(":")[1].split(";")
        }
        if limited & {"", *(["monitor"] if event.get("type") else ["error", "default"])}:
            raise DeliveryError("Sentry says that the project is over its quota")
