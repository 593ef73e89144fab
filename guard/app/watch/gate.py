"""`guard gate`: a command runs only with a valid APPROVE receipt. Alerts never decide that."""

import contextlib
import itertools
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from guard.app.pipeline.verify import Validity, live_lock, verify
from guard.app.watch import notices
from guard.app.watch.alerts import Alerts
from guard.app.watch.child import OVERDUE_HOURS, Ending, blank_variables, run_child
from guard.app.watch.command_line import compare_launch
from guard.app.watch.destinations import DSN_VARIABLE, URLS_VARIABLE
from guard.app.watch.files import Stored, log, watch_folder, watcher_running
from guard.app.watch.gate_script import last_run_notices
from guard.app.watch.inherited import Inherited, drop_routing, return_home, set_aside
from guard.app.watch.last_good import every_table, has_loaded, last_receipts
from guard.app.watch.locate import config_among, config_path, users_config
from guard.app.watch.notices import Notice
from guard.app.watch.running import marked_as_running, take_lost_runs
from guard.app.watch.sending import attempt
from guard.app.watch.stamp import ensure_stamp, stamped
from guard.core.records import Kind, Reason
from guard.errors import GuardError, InputError
from guard.harnesses.registry import adapter_for, harness_of, job_named
from guard.policy.file import Job, load_config
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_replaceable

_TELL_OF_KILL = "import sys, guard.app.watch.gate as gate; gate.tell_of_kill(*sys.argv[1:])"
_News = list[tuple[Notice, list[str]]]
"""Each notice, with the destinations for which it is left to the watcher."""


def gate_config(given: Path | None, name: str) -> Path:
    """A job must not be able to choose its own config, by writing a guard.toml where its gate starts."""
    found = _located(given)
    if not given and found != (usual := users_config()):
        with contextlib.suppress(GuardError):
            job = job_named(load_config(usual), name)
            if is_replaceable(job, list(job.needs), adapter_for(job).read(JobFiles()).workdir, str(found)):
                return usual
    return found


def _located(given: Path | None) -> Path:
    """With no such file and no record of it, the gate may have been given the job's HOME in place of the guard's."""

    def is_known() -> bool:
        return os.path.exists(config_path(given)) or has_loaded(config_path(given))

    if not is_known():
        moved = os.environ["HOME"]
        return_home()
        if not (is_known() or every_table()):
            os.environ["HOME"] = moved
    return config_path(given)


@contextlib.contextmanager
def at_work(path: Path, name: str) -> Iterator[None]:
    """A gate that is ended inside this is told of later. A fault here is met again, and told, when it decides."""
    with contextlib.ExitStack() as marks:
        receipts = None
        with contextlib.suppress(Exception):
            receipts = last_receipts(path)
            if (alerts := Alerts.at(path)).destinations:
                marks.enter_context(marked_as_running(alerts.folder, name))
                alerts.follow_addresses(name)
        with contextlib.suppress(Exception):
            ensure_stamp(config := load_config(path), name)
            receipts = config.receipts
        if receipts:
            marks.enter_context(stamped(receipts, name))
        yield


def decide(path: Path, name: str, command: list[str], env: dict[str, str], strict: bool) -> Validity:
    found, waited = _decide(path, name, command, env, strict, first=True)
    # Sending takes time, and the policy may have changed meanwhile.
    return (
        _decide(path, name, command, env, strict, first=False)[0] if waited and not found.reasons else found
    )


def tell_of_bad_usage(words: list[str], fault: str = "") -> None:
    """A gate whose own arguments are wrong stops its job like any other refusal. `words` come before the `--`."""
    parts, named = [part for word in words for part in word.split("=", 1)], config_among(words)
    set_aside()
    path = _located(named)
    # The words could not be parsed, and any of them may be a password. So a job is named
    # only if guard.toml has it, or if that does not load and the word stands in the job's own place.
    try:
        names = list(filter(load_config(path).file.jobs.__contains__, parts))
    except GuardError:
        placed = (word for before, word in itertools.pairwise(words) if before == "gate")
        names = [word for word in placed if _as_name(word) == word]
    difference = "the gate's own arguments are wrong. Write: guard [--config FILE] gate JOB -- COMMAND"
    alerts = Alerts.at(path)
    if not names:
        alerts.remind_soon()
    _tell(alerts, notices.launch(path, [*names, notices.UNKNOWN_JOB][0], fault or difference))


def _as_name(word: str) -> str:
    """A quoted command or a variable may stand in the place of the job's name, with a password in it."""
    return word if re.fullmatch(r"\w[\w.-]*", word) else notices.UNKNOWN_JOB


def run_job(path: Path, name: str, command: list[str], inherited: Inherited) -> Ending:
    """Run the command, and tell of its failure.

    Much can fail between the gate and the harness's first turn: a wrapper, a script or an interpreter. So the gate
    does not try to foresee that, and waits for the end.
    """
    blank_variables(DSN_VARIABLE, URLS_VARIABLE)
    if_killed = [sys.executable, "-I", "-c", _TELL_OF_KILL, str(path), name]
    started = time.time()
    try:
        ending = run_child(command, inherited, if_killed, lambda: _tell_of_stall(path, name))
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", "") or "Not a program"
        _tell(Alerts.at(path), notices.run(path, name, f"could not be started ({why})"))
        raise InputError(f"gate: {command[0]}: {why}. Mend that program, or its first line.") from None
    # Whoever pressed Ctrl-C knows already. No fault of an alert changes the command's exit code.
    with contextlib.suppress(Exception):
        if not ending.by_keyboard:
            _alert(Alerts.at(path), lambda: _news_of_run(path, name, ending.failure, started), send=True)
    return ending


def _news_of_run(path: Path, name: str, failure: str, started: float) -> _News:
    """Behind a scheduler's own gate script, the run that its record tells of is the one before."""
    recorded: list[Notice] = []
    if not failure:
        with contextlib.suppress(GuardError):
            config = load_config(path)
            job = job_named(config, name)
            failure, recorded = harness_of(job).cut_short(job, started), last_run_notices(config, job)
    return [(notice, []) for notice in (notices.run(path, name, failure), *recorded)]


def _tell_of_stall(path: Path, name: str) -> None:
    """The command goes on. A gateway is meant to."""
    with contextlib.suppress(GuardError):
        job = job_named(load_config(path), name)
        if harness_of(job).scheduler and job.table.entry == "gateway":
            return
    _tell(Alerts.at(path), notices.run(path, name, f"has not ended after {OVERDUE_HOURS:g} hours"))


def tell_of_kill(config: str, name: str) -> None:
    alerts = Alerts.at(Path(config))
    _tell(alerts, notices.run(Path(config), name, "was stopped by SIGKILL"))
    take_lost_runs(alerts.folder, name, lambda: None)


def _decide(
    path: Path, name: str, command: list[str], env: dict[str, str], strict: bool, *, first: bool
) -> tuple[Validity, bool]:
    try:
        config = load_config(path)
    except Exception as error:
        _tell(Alerts.salvaged(path), notices.config_state(path, error))
        raise
    alerts = Alerts.of(config)
    try:
        job = job_named(config, name)
        lock = live_lock(config, job)
        found, compared = (
            verify(config, job, lock=lock),
            compare_launch(job, command, env, os.getcwd()),
        )
    except Exception as error:
        if not (known := name in config.file.jobs):
            alerts.remind_soon()
        _tell(alerts, notices.unreadable(path, name if known else _as_name(name), error if known else None))
        raise

    missing = "" if shutil.which(command[0]) else "its program cannot be found"
    difference = missing or compared.difference or (compared.unchecked if strict else "")
    if compared.unchecked and first and not (difference or found.reasons):
        log.warning("%s: --no-strict runs a command that was not checked: %s.", name, compared.unchecked)

    def news() -> _News:
        # A running watcher is about to check this, and its one alert will say more.
        unchecked = found.receipt is None or any(reason.kind is Kind.STALE for reason in found.reasons)
        left = _watched(alerts, watch_folder(config.state, path)) if unchecked else []
        said: _News = [(notices.config_loads(path), [])]
        # A job that is refused for its launch has not recovered, whatever its receipt says.
        if found.reasons or not difference:
            said.append((notices.verdict(config, name, found, lock, refused=True), left))
        return said if found.reasons else [*said, (notices.launch(path, name, difference), [])]

    def tell_of_lost_runs() -> None:
        take_lost_runs(alerts.folder, name, lambda: alerts.report(notices.lost_run(path, name)))

    waited = _alert(alerts, news, send=first or bool(found.reasons or difference), also=tell_of_lost_runs)
    if found.reasons or not difference:
        return found, waited
    if missing and re.search(r"[\s|;&]", command[0]):
        raise InputError(
            "gate: the word after -- is no program. Do not quote the command as a whole, or give it to `sh -c`."
        )
    if missing and "=" in command[0]:
        raise InputError(f"gate: {command[0].partition('=')[0]} is a variable. Put `env` before it.")
    if missing:
        raise InputError(
            f"gate: {command[0]}: No such program. Give its full path after --, and make it executable."
        )
    return _mislaunched(job, difference, bool(compared.difference)), waited


def _watched(alerts: Alerts, folder: Path) -> list[str]:
    """The destinations for which a running watcher reads the same outbox."""
    if alerts.folder != folder or not watcher_running(folder):
        return []
    from guard.app.watch.due import Progress

    return Stored(folder / "progress.json", Progress).read().destinations


def _tell(alerts: Alerts, notice: Notice) -> None:
    _alert(alerts, lambda: [(notice, [])], send=True)


def _alert(
    alerts: Alerts, news: Callable[[], _News], *, send: bool, also: Callable[[], None] = lambda: None
) -> bool:
    """Returns whether it waited for a service. `also` may queue more."""
    if not alerts.destinations:
        return False
    said: _News = []
    try:
        said = news()
        alerts.check_disk()
        for notice, left in said:
            alerts.report(notice, defer_for=left)
        also()
        waited = send and alerts.deliver()
        if waited and drop_routing():
            alerts.deliver(at_once=True)
        return waited
    except Exception as error:
        log.warning("No alert could be queued: %s", error)
    for notice in (notice for notice, _ in said if notice.cause):
        for destination in alerts.destinations:
            if problem := attempt(destination, notice).problem:
                log.warning("%s", problem)
    return True


def _mislaunched(job: Job, difference: str, whatever_the_flags: bool) -> Validity:
    message = f"The receipt does not cover this command: {difference}."
    advice = f"Launch the job as {job.place} says, or change that table and check the job again."
    if not whatever_the_flags:
        advice += " Put the gate directly before the harness. To run it unchecked, give the gate --no-strict."
    if not whatever_the_flags and os.isatty(2):
        advice += (
            ' To try it with no more variables than cron gives, start with: env -i HOME="$HOME" PATH="$PATH"'
        )
    return Validity([Reason(id="launch", kind=Kind.STALE, message=message, next=advice)])
