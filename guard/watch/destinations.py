"""Where alerts go. Each SDK is imported only when it has something to send."""

import logging
import os
import platform
import re
import uuid
from dataclasses import dataclass, field
from typing import Any, Protocol

import guard
from guard.config.unattended import AlertsTable
from guard.errors import GuardError, InputError
from guard.text import short_id
from guard.watch.notices import Notice

DSN_VARIABLE, URLS_VARIABLE = "GUARD_SENTRY_DSN", "GUARD_ALERT_URLS"
CHECK_IN_MINUTES = 15
_SECONDS = 15


class DeliveryError(GuardError):
    """Its message never holds the address, which is a secret."""


class Unanswered(DeliveryError):
    """The service was sent the whole alert and did not answer in time, so it has probably arrived."""


class _Timeouts(logging.Handler):
    """Apprise tells why a call failed only in its log."""

    def __init__(self, services: Any) -> None:
        super().__init__()
        self.seen = False
        # A stalled TLS handshake is worded alike, with the time allowed for connecting.
        waits = {each.socket_read_timeout for each in services} - {e.socket_connect_timeout for e in services}
        self._words = [f"Read timed out. (read timeout={seconds})" for seconds in waits]

    def emit(self, record: logging.LogRecord) -> None:
        self.seen |= any(words in record.getMessage() for words in self._words)


class Destination(Protocol):
    @property
    def place(self) -> str:
        """The key or variable that names it."""

    @property
    def id(self) -> str: ...

    def validate(self) -> None: ...

    def send(self, notice: Notice) -> None: ...


def destinations(table: AlertsTable) -> list[Destination]:
    found: list[Destination] = [Url(f"alerts.urls[{n}]", url) for n, url in enumerate(table.urls)]
    listed = os.environ.get(URLS_VARIABLE, "").split()
    found += [Url(f"{URLS_VARIABLE}[{n}]", url.rstrip(",")) for n, url in enumerate(listed)]
    if dsn := os.environ.get(DSN_VARIABLE, "").strip():
        found.append(Sentry(DSN_VARIABLE, dsn))
    elif table.sentry_dsn:
        found.append(Sentry("alerts.sentry_dsn", table.sentry_dsn))
    return list({each.id: each for each in found}.values())


@dataclass(frozen=True)
class Url:
    place: str
    url: str = field(repr=False)

    @property
    def id(self) -> str:
        return short_id("url", self.url)

    def validate(self) -> None:
        self._service()

    def send(self, notice: Notice) -> None:
        kind = {"error": "failure", "warning": "warning", "info": "success"}[notice.level]
        service = self._service()
        timeouts, logger = _Timeouts(service), logging.getLogger("apprise")
        logger.setLevel(logging.DEBUG)
        logger.addHandler(timeouts)
        try:
            result = service.notify(
                title=notice.title, body=notice.body, notify_type=kind, body_format="text"
            )
        finally:
            logger.removeHandler(timeouts)
        if not result and timeouts.seen:
            raise Unanswered("the service took the alert, and did not answer in time")
        if not result:
            raise DeliveryError("the service refused the alert, or could not be reached")

    def _service(self) -> Any:
        import apprise

        # Its own log lines quote the URL.
        logging.getLogger("apprise").propagate = False
        service = apprise.Apprise()
        if not service.add(self.url):
            raise InputError(
                f"{self.place}: this is not an Apprise URL. "
                "Write one such as tgram://BOT_TOKEN/CHAT_ID, or jsons://HOST/PATH for a webhook."
            )
        # Apprise waits 4 seconds for an answer, and a webhook that does some work takes longer.
        for each in service if not re.search(r"[?&]rto=", self.url) else ():
            each.socket_read_timeout = max(each.socket_read_timeout, _SECONDS)
        return service


@dataclass(frozen=True)
class Sentry:
    place: str
    dsn: str = field(repr=False)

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
            "fingerprint": ["guard", notice.job, cause],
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
        answers: list[int] = []

        class Confirming(HttpTransport):
            """Capture and flush look the same whether or not the event arrived."""

            TIMEOUT = _SECONDS

            def _request(self, *arguments: Any, **options: Any) -> Any:
                response = super()._request(*arguments, **options)
                answers.append(response.status)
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
        if not 200 <= answers[0] < 300:
            raise DeliveryError(f"Sentry answered HTTP {answers[0]}")
