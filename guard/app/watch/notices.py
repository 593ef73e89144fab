"""What an alert says. It quotes no file, no harness output and no exception: those stay on the machine."""

import platform
import re
import shlex
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from guard.app.pipeline.verify import OLDER_LOCK, Validity, for_config
from guard.app.watch.state_disk import DiskFault
from guard.core.evidence import Record
from guard.core.records import Kind, Reason
from guard.errors import InputError, ReceiptError
from guard.policy.file import Config
from guard.policy.secrets import Scrubber
from guard.store.lock import Lock
from guard.store.store import Store
from guard.text import count, plain, short_id, some

DISK_TOPIC, LAUNCH_TOPIC, RUN_TOPIC, SUMMARY_TOPIC = "disk", "launch", "run", "summary"
LAST_RUN_TOPIC = "last-run"
_SHOWN, _SUMMARISED = 3, 15
UNKNOWN_JOB = "a job"
_LINE = 300
# What chat services read as a mention, a tag, a link or emphasis.
_MARKUP = re.compile(r"[@<>*`\[\]|&#]|(?<![^\W_])_|_(?![^\W_])|~(?=[^/\s,.])|(?<=[^\s:])~|:(?=//)")


class Notice(Record):
    id: str
    topic: str
    """What it is about: a job's verdict, a job's renewal, the config or the disk."""
    job: str
    cause: str
    """Equal for the same HOLD. Empty when all is well."""
    level: Literal["error", "warning", "info"]
    title: str
    lines: list[str]
    created: AwareDatetime
    since: AwareDatetime | None = None
    """In a reminder, when the trouble was first told of."""
    clears: str = ""
    """In an all-clear that ends only one cause, that cause."""
    counts: dict[str, int] = {}
    """In an alert that stands for others, how many there were of each title."""

    @property
    def episode(self) -> str:
        return (self.since or self.created).isoformat()

    @property
    def body(self) -> str:
        return "\n".join([*self.lines, inert(f"On {platform.node()}, {self.created:%Y-%m-%d %H:%M} UTC.")])

    def reminder(self, since: datetime) -> "Notice":
        lines = [f"Unresolved since {since:%Y-%m-%d %H:%M} UTC.", *self.lines]
        return self.model_copy(update={"title": f"Reminder: {self.title}", "lines": lines, "since": since})

    def with_more_open(self) -> "Notice":
        return self.model_copy(update={"lines": [*self.lines, "Another alert about this job is still open."]})

    def shortened(self) -> "Notice":
        """With its title and last line, it fits a text message."""
        return self.model_copy(update={"title": self.title[:70], "lines": ["Cut to fit. Run guard show."]})


def inert(text: str) -> str:
    """Markup becomes its full-width twin, which reads the same and does nothing."""
    return _MARKUP.sub(lambda mark: chr(ord(mark[0]) + 0xFEE0), plain(text.replace(" -> ", " to ")))


def verdict(config: Config, name: str, found: Validity, lock: Lock, *, refused: bool = False) -> Notice:
    if not found.reasons:
        until = f" until {found.receipt.expires:%Y-%m-%d %H:%M} UTC" if found.receipt else ""
        leaning = f" It leans on {count(n, 'acceptance')}." if (n := found.acceptances) else ""
        lines = [f"A valid APPROVE receipt covers what is live{until}.{leaning}"]
        return _notice(config.path, f"job:{name}", name, "", "info", f"Recovered: {name}", lines)
    reasons = sorted(found.reasons, key=lambda reason: reason.acceptable)
    kinds = [kind for kind in Kind if any(reason.kind is kind for reason in reasons)]
    said = list(dict.fromkeys(map(_safe_message, reasons)))
    lines = [f"Exposed now: {_exposed(found, refused)}", f"Changed: {_changed(config, name, lock)}."]
    lines += [f"- {message}" for message in said[:_SHOWN]]
    lines += [f"- And {len(said) - _SHOWN} more."] if len(said) > _SHOWN else []
    step = for_config(reasons[0].next, ["guard", "--config", str(config.path)])
    steps = [f"Next: {step}", f"Details: {_command(config.path, 'verify', name)}"]
    drifted = any(each.id == "drift" for each in reasons)
    cause = short_id(kinds[0], *sorted(set(map(_identity, reasons))), lock.id * drifted)
    title = f"HOLD ({', '.join(kinds)}): {name}"
    return _notice(config.path, f"job:{name}", name, cause, "error", title, lines, steps)


def unreadable(config: Path, name: str, error: Exception | None) -> Notice:
    """With no error, about a job that guard.toml lacks."""
    why = _place(error) if error else f"Changed: {config} has no job of the name that the gate was given."
    lines = ["Exposed now: unknown. Its policy cannot be read, so a gate refuses the job.", why]
    steps = [f"Next: {_command(config, 'verify', name) if error else _command(config, 'show')}"]
    title = f"HOLD (untested): {name}"
    return _notice(config, f"job:{name}", name, "unreadable", "error", title, lines, steps)


def launch(config: Path, name: str, difference: str) -> Notice:
    """With no difference, the all-clear."""
    if not difference:
        lines = ["The gate lets the job's command through again."]
        return _notice(config, f"{LAUNCH_TOPIC}:{name}", name, "", "info", f"Recovered: {name}", lines)
    lines = ["Exposed now: no. The gate refused the run.", f"Changed: {difference}."]
    then = _command(config, "doctor") if name == UNKNOWN_JOB else _command(config, "check", name)
    steps = [f"Next: make the command and guard.toml agree, then {then}"]
    cause = short_id("launch", difference)
    return _notice(
        config, f"{LAUNCH_TOPIC}:{name}", name, cause, "error", f"HOLD (stale): {name}", lines, steps
    )


def run(config: Path, name: str, failure: str) -> Notice:
    """About a command that the gate let through. With no failure, the all-clear."""
    if not failure:
        lines = ["Its command ended with exit code 0."]
        return _notice(config, f"{RUN_TOPIC}:{name}", name, "", "info", f"Recovered: {name}", lines)
    lines = [f"The gate let the job's command through, and it {failure}. The job may not have done its work."]
    return _failed_run(config, name, lines)


def lost_run(config: Path, name: str) -> Notice:
    line = "A run was cut off together with its gate, as by a signal or a restart. Its work may not be done."
    return _failed_run(config, name, [line])


def _failed_run(config: Path, name: str, lines: list[str]) -> Notice:
    steps = ["Next: read that command's output, or run its line by hand."]
    return _notice(config, f"{RUN_TOPIC}:{name}", name, "failed", "error", f"Failed: {name}", lines, steps)


def last_run(config: Path, name: str, error_shown_by: str) -> Notice:
    """About a job in its harness's own scheduler, by that scheduler's record. With no command, the all-clear."""
    if not error_shown_by:
        lines = ["Its harness no longer records its last run as failed."]
        return _notice(config, f"{LAST_RUN_TOPIC}:{name}", name, "", "info", f"Recovered: {name}", lines)
    lines = ["Its harness recorded its last run as failed. The job may not have done its work."]
    steps = [f"Next: read the error with: {error_shown_by}"]
    return _notice(
        config, f"{LAST_RUN_TOPIC}:{name}", name, "failed", "error", f"Failed: {name}", lines, steps
    )


def arrangement(config: Path, name: str, fault: str, repair: list[str]) -> Notice:
    """About a gate that does not start its job. With no fault, the all-clear."""
    if not fault:
        lines = ["The gate is what starts the job again."]
        return _notice(config, f"gate:{name}", name, "", "info", f"Recovered: {name}", lines)
    steps = [f"Next: follow the steps that this prints: {_command(config, *repair)}"]
    cause = short_id("gate", fault)
    return _notice(config, f"gate:{name}", name, cause, "error", f"Gate broken: {name}", [fault], steps)


def missed(config: Path, name: str, complaint: str) -> Notice:
    """About a gate that nothing has started. With no complaint, the all-clear."""
    if not complaint:
        lines = ["No start of its gate is overdue any more."]
        return _notice(config, f"missed:{name}", name, "", "info", f"Recovered: {name}", lines)
    lines = [
        complaint,
        f"If it skips or waits on purpose, set jobs.{name}.start_within to a longer time, or to off.",
    ]
    steps = [
        f"Next: see that its scheduler runs, try its line by hand, and run: {_command(config, 'doctor')}"
    ]
    return _notice(config, f"missed:{name}", name, "missed", "error", f"Not started: {name}", lines, steps)


def renewal(config: Path, name: str, expires: datetime, *, failed: bool) -> Notice:
    if not failed:
        lines = ["Its checks run again."]
        return _notice(config, f"renewal:{name}", name, "", "info", f"Recovered: {name}", lines)
    lines = [
        f"Exposed now: no. Its APPROVE stands until {expires:%Y-%m-%d %H:%M} UTC.",
        "Changed: nothing in its lock. The guard's own check failed, and will be tried again.",
    ]
    steps = [f"Next: {_command(config, 'doctor')}", f"Details: {_command(config, 'check', name)}"]
    title = f"Cannot renew (untested): {name}"
    return _notice(config, f"renewal:{name}", name, "renewal", "warning", title, lines, steps)


def config_state(config: Path, error: Exception | None, *, loads: bool = False) -> Notice:
    """A file that loads may still have a key that only the watcher reads, and cannot use."""
    if error is None:
        return _notice(
            config, "config", "", "", "info", f"Recovered: {config.name}", ["It can be used again."]
        )
    effect = "No receipt is renewed" if loads else "Gates refuse every job"
    lines = [f"Exposed now: unknown. {effect} until this is mended.", _place(error)]
    steps, title = [f"Next: {_command(config, 'doctor')}"], f"HOLD (untested): {config.name}"
    if loads:
        return _notice(config, "config", "", "settings", "warning", title, lines, steps)
    return _notice(config, "config", "", "config", "error", title, lines, steps)


def watcher_state(config: Path, fault: str) -> Notice:
    """With no fault, the all-clear."""
    if not fault:
        return _notice(config, "watcher", "", "", "info", "Recovered: the watcher", ["It runs again."])
    lines = [
        f"It cannot run: {fault}.",
        "No receipt is renewed, so each gated job stops when its own expires.",
    ]
    steps = [f"Next: {_command(config, 'watch', '--once')}"]
    return _notice(
        config, "watcher", "", short_id("watcher", fault), "error", "Failed: the watcher", lines, steps
    )


def config_loads(config: Path) -> Notice:
    """A gate's all-clear, which says nothing of the keys that only the watcher reads."""
    return config_state(config, None).model_copy(update={"clears": "config"})


def disk_state(folder: Path, fault: DiskFault | None) -> Notice:
    if fault is None:
        return _notice(
            folder, DISK_TOPIC, "", "", "info", "Recovered: the state disk", ["It can be written again."]
        )
    lines = [
        str(fault),
        "No job is checked until this is mended. An APPROVE stands until it expires or drifts.",
    ]
    steps = [f"Next: {'make room on' if fault.problem == 'full' else 'repair or remount'} {fault.mount}."]
    title = f"Disk {fault.problem}: {fault.mount}"
    return _notice(folder, DISK_TOPIC, "", f"disk-{fault.problem}", "warning", title, lines, steps)


def summary(counts: dict[str, int], created: datetime) -> Notice:
    """For alerts that piled up during an outage. A later alert on each of their topics is still sent whole."""
    most = sorted(counts, key=counts.__getitem__, reverse=True)
    lines = [f"- {title} ({count(counts[title], 'time')})" for title in most[:_SUMMARISED]]
    lines += [f"- And {more} more."] if (more := sum(counts[title] for title in most[_SUMMARISED:])) else []
    title = f"Summary: {count(sum(counts.values()), 'earlier alert')}"
    lines = [
        "They piled up while this service was not taking alerts. The latest on each job follows.",
        *lines,
    ]
    made = _notice(Path(), SUMMARY_TOPIC, "", SUMMARY_TOPIC, "error", title, lines)
    return made.model_copy(update={"counts": counts, "created": created})


def unverified(number: int) -> Notice:
    """For alerts that waited where a job could have changed them."""
    lines = ["They were queued while the state disk had a fault, and their text could not be verified."]
    title = f"Summary: {count(number, 'earlier alert')}"
    return _notice(Path(), "unverified", "", "unverified", "error", title, lines, ["Next: guard show"])


def rehearsal(config: Path) -> Notice:
    """It has the level of a stopped job, so that it goes wherever that would."""
    lines = ["Alerts from guard arrive here. Nothing to do."]
    return _notice(config, "test", "", "test", "error", "Test alert", lines)


def _notice(
    config: Path,
    topic: str,
    name: str,
    cause: str,
    level: Literal["error", "warning", "info"],
    title: str,
    lines: list[str],
    steps: list[str] | None = None,
) -> Notice:
    def clean(text: str, limit: int = _LINE) -> str:
        text = inert(Scrubber().text(text))
        return text if len(text) <= limit else f"{text[:limit]}…"

    def runnable(step: str) -> str:
        for word in (word for word in (str(config), name) if inert(word) != word):
            step = step.replace(f" {shlex.quote(word)}", f" {_escaped(word)}")
        return clean(step, 2 * _LINE)

    return Notice(
        id=uuid.uuid4().hex,
        topic=topic,
        job=clean(name),
        cause=cause,
        level=level,
        title=clean(title, 200),
        lines=[*map(clean, lines), *map(runnable, steps or [])],
        created=datetime.now(UTC),
    )


def _escaped(word: str) -> str:
    """A shell word with no markup in it, so that a command can still be pasted."""
    letters = (c if c.isalnum() or c in "/.- " else "".join(f"\\x{b:02x}" for b in c.encode()) for c in word)
    return f"$'{''.join(letters)}'"


def _command(config: Path, *words: str) -> str:
    return shlex.join(["guard", "--config", str(config), *words])


def _identity(reason: Reason) -> str:
    """A fault's id follows its wording, which may differ from try to try. A plain word is the id of many causes."""
    if reason.id.startswith("r-"):
        return _safe_message(reason)
    return reason.message if reason.id.isalpha() else reason.id


def _safe_message(reason: Reason) -> str:
    """Exposures and gaps are told in our words alone. Others go on to quote a tool or a harness."""
    if (
        reason.kind is Kind.EXPOSURE
        or reason.id.startswith("g-")
        or reason.id in ("drift", "expired", "restart", "link", OLDER_LOCK)
    ):
        return reason.message
    return re.split(r"[.:] | \(", reason.message, maxsplit=1)[0].rstrip(".") + "."


def _place(error: Exception) -> str:
    """An error begins with the file's path. The rest may quote the file."""
    path = re.match(r"/.*?(?=: )", str(error)) if isinstance(error, InputError) else None
    if not path:
        return "Changed: unknown. The guard itself failed."
    return f"Changed: {path[0]} has an error, or names something that has changed or is gone."


def _exposed(found: Validity, refused: bool) -> str:
    runs = "The gate refused this run." if refused else "It still runs, unless it is behind a gate."
    if exposures := sum(reason.kind is Kind.EXPOSURE for reason in found.reasons):
        return f"yes, the live policy has {count(exposures, 'unaccepted exposure')}. {runs}"
    if all(reason.kind is Kind.JOB_BROKEN for reason in found.reasons):
        return f"no, but the job cannot do its work. {runs}"
    return f"unknown, since what is live is not fully tested. {runs}"


def _changed(config: Config, name: str, lock: Lock) -> str:
    store = Store(config, name)
    if last := next(store.approvals(), None):
        if last.lock.version < lock.version:
            return "the guard itself, since the last APPROVE"
        return f"{some(lock.drift(last.lock), 9) or 'nothing'}, since the last APPROVE"
    try:
        earlier = next((store.open(each) for each in store.entries() if each.lock != lock.id[:16]), None)
    except ReceiptError:
        earlier = None
    since = "nothing known"
    if earlier and earlier.lock.version == lock.version:
        since = f"{some(lock.drift(earlier.lock), 9)}, since an earlier check"
    return f"{since}. No APPROVE of it was found in {config.receipts}"
