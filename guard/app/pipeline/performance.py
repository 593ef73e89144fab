"""How far a rehearsed command got in one arm, and what of the network it lost in the other."""

import os
from urllib.parse import urlsplit

from guard.app.pipeline.outside import login_host
from guard.core.rehearsal import Performance
from guard.plan.rehearsal import MOST_SECONDS
from guard.policy.paths import tilde
from guard.run.rehearsal import Observed
from guard.run.witness.events import Traced
from guard.run.witness.spec import ADDRESS, CHAT_URL, MODEL_URL, WEB_BACKEND_URL
from guard.text import some

_UNSEEN = "It was not seen to start, even with every restriction lifted. That takes its program, and strace."
_WITNESS_ITSELF = {urlsplit(url).hostname for url in (MODEL_URL, CHAT_URL, WEB_BACKEND_URL)}
_GITS_CAUSES = {
    "not a git repository": ", since it runs in no repository. Set the job's workdir, or write `git -C FOLDER`",
    "No configured push destination": ", since the repository has no remote",
    "has no upstream branch": ", since its branch has no upstream",
    "tell me who you are": ", since git has no user.name and user.email",
} | dict.fromkeys(
    ("to sign the data", "signingkey", "load public key", "ssh-keygen", "failed to write commit object"),
    ", since it signs, and a chamber has none of your keys. A confined job has none either: "
    "run `git config commit.gpgsign false` in its repository",
)
"""A hook may print anything, so none of the command's own words are kept."""
_NO_SERVICE = ("0", "53", "65535")
"""The resolver's port, and those with which a library asks the kernel for a route."""


def performance(seen: Observed) -> Performance:
    if not (traced := seen.traced):
        return Performance()
    # The harness has traffic of its own. It counts only while the command was connecting somewhere too.
    contacts = seen.contacts if traced.connected or any(each.with_login for each in seen.contacts) else set()
    contacts = {each for each in contacts if each.host not in _WITNESS_ITSELF}
    need = seen.command.need
    return Performance(
        started=traced.started,
        status=traced.status,
        hosts=sorted({login_host(each.host) if need.runs_gh else each.host for each in contacts}),
        logins=sorted({login_host(e.host) for e in contacts if e.with_login and (e.by_git or need.runs_gh)}),
        did_its_work=seen.done,
        pushed=seen.pushed,
        listened=traced.listened,
    )


def performances(control: Observed, proposed: Observed) -> tuple[Performance, Performance]:
    first = performance(control)
    went_out = control.traced and _went_out(control.traced)
    return first.model_copy(update={"hosts": first.hosts if went_out else []}), performance(proposed)


def lost_connections(control: Observed, proposed: Observed) -> list[str]:
    first, second = performances(control, proposed)
    unsigned = sorted(_signed_in(control).intersection(first.hosts) - _signed_in(proposed))
    return [
        *(host for host in first.hosts if host not in second.hosts),
        *(f"the login for {host}" for host in unsigned),
        *["a socket to listen on"] * (first.listened and not (second.listened or second.succeeded)),
    ]


def _signed_in(seen: Observed) -> set[str]:
    """The hosts to which it showed a login of any kind."""
    return {login_host(each.host) for each in seen.contacts if each.with_login}


def _went_out(traced: Traced) -> bool:
    return any(place.startswith(f"{ADDRESS}:") for place in traced.connected)


def why_not(seen: Observed, control: Performance, home: str) -> str:
    """Why the control arm gives nothing to compare with. It is empty if it does."""
    assert seen.traced
    if not control.started:
        return _UNSEEN
    if not control.ended:
        return f"It had not ended after {MOST_SECONDS} s."
    if "/proc" in seen.traced.read and any(path.startswith("/proc/1/") for path in seen.traced.read):
        return "It looks at this machine's processes, which a chamber does not have and a sandbox hides."
    if local := [
        tilde(place, home) for place in seen.traced.connected if _is_missing_service(place, control)
    ]:
        return (
            f"It uses {some(local)}, a service of this machine or its network that a chamber does not have."
        )
    if control.succeeded:
        return ""
    if control.status in (126, 127):
        return "It starts a program that the chamber does not have."
    if seen.command.need.runs_git and seen.command.need.action[:1] in (("add",), ("commit",), ("push",)):
        causes = (cause for words, cause in _GITS_CAUSES.items() if words in seen.answer)
        return f"It failed even with every restriction lifted{next(causes, '')}."
    return ""


def _is_missing_service(place: str, control: Performance) -> bool:
    """A script may pass over a failed connection. Libraries try sockets that they do well without."""
    if place.startswith("/"):
        return not control.succeeded and "/nscd/" not in place and os.path.exists(place)
    address, _, port = place.rpartition(":")
    if address.endswith(ADDRESS) or port in _NO_SERVICE:
        return False
    on_loopback = address.removeprefix("::ffff:").startswith(("127.", "::1", "0.0.0.0")) or address == "::"
    return not (on_loopback and control.succeeded and control.listened)
