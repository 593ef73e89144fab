"""One try at giving an alert to a service. It has been delivered only when the service says so."""

import threading
import time
from dataclasses import dataclass

from guard.app.watch.destinations import Destination
from guard.app.watch.notices import Notice
from guard.errors import GuardError

_PROMPT_SECONDS = 4
_WAITS = 4
"""A socket's limit is for each wait, so a service that trickles its answer could otherwise hold us for ever."""


@dataclass(frozen=True)
class Attempt:
    problem: str = ""
    """Empty when the service took the alert."""
    silent: bool = False
    """The service kept us waiting, so another try at once would only wait again."""


def attempt(destination: Destination, notice: Notice) -> Attempt:
    """Not every service's limit is known, so an alert that is refused outright is offered again in a few words."""
    whole = _once(destination, notice)
    if whole.problem and not whole.silent and not _once(destination, notice.shortened()).problem:
        return Attempt()
    return whole


def _once(destination: Destination, notice: Notice) -> Attempt:
    began, problems = time.monotonic(), []
    sender = threading.Thread(target=lambda: problems.append(_problem(destination, notice)), daemon=True)
    try:
        sender.start()
        sender.join(_WAITS * destination.seconds)
    except RuntimeError:
        # The job's limit on memory or processes is the gate's too, and may leave no room for a thread.
        problems.append(_problem(destination, notice))
    problem = problems[0] if problems else "the service did not finish its answer"
    silent = time.monotonic() - began >= min(destination.seconds, _PROMPT_SECONDS)
    return Attempt(f"{destination.place}: {problem}.", silent) if problem else Attempt()


def _problem(destination: Destination, notice: Notice) -> str:
    try:
        destination.send(notice)
    except GuardError as error:
        return str(error).removeprefix(f"{destination.place}: ").rstrip(".")
    except Exception as error:
        # An SDK's message may quote the address.
        return f"sending failed with {type(error).__name__}"
    return ""
