"""`guard gate`: a command runs only with a valid APPROVE receipt. Alerts never decide that."""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from guard.config.file import Job, load_config
from guard.config.view import View
from guard.errors import InputError
from guard.harnesses import harness_for
from guard.harnesses.launches import PROMPT_FLAGS, find_launch, split_prompt
from guard.pipeline.verify import Validity, live_lock, verify
from guard.verdict.records import Kind, Reason
from guard.watch import notices
from guard.watch.alerts import Alerts
from guard.watch.destinations import DSN_VARIABLE, URLS_VARIABLE
from guard.watch.files import log, watch_folder, watcher_running
from guard.watch.notices import Notice

_HOMES = ("HERMES_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME")


def decide(path: Path, name: str, command: list[str]) -> Validity:
    found, waited = _decide(path, name, command, send=True)
    # Sending takes time, and the policy may have changed meanwhile.
    return _decide(path, name, command, send=False)[0] if waited and not found.reasons else found


def become(command: list[str]) -> NoReturn:
    """Replace this process, so that streams, signals and the exit code are the command's own."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)  # Python ignores them, and that would be inherited.
    env = {key: value for key, value in os.environ.items() if key not in (DSN_VARIABLE, URLS_VARIABLE)}
    try:
        os.execvpe(command[0], command, env)
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", "") or "Not a program"
        raise InputError(f"gate: {command[0]}: {why}. Give the program's full path after --.") from None


def _decide(path: Path, name: str, command: list[str], *, send: bool) -> tuple[Validity, bool]:
    try:
        config = load_config(path)
    except Exception as error:
        broken = notices.config_state(path, error)
        _alert(Alerts.salvaged(path), lambda: [(broken, False)], send)
        raise
    alerts = Alerts.of(config)
    try:
        job = config.job(name)
        lock = live_lock(config, job)
        found, difference = verify(config, job, lock=lock), launch_difference(job, command)
    except Exception as error:
        unreadable = notices.unreadable(path, name, error)
        _alert(alerts, lambda: [(unreadable, False)], send)
        raise

    def news() -> list[tuple[Notice, bool]]:
        # A running watcher is about to check this, and its one alert will say more.
        unchecked = found.receipt is None or any(reason.kind is Kind.STALE for reason in found.reasons)
        defer = unchecked and watcher_running(watch_folder(config.state, path))
        said = [
            (notices.config_state(path, None), False),
            (notices.verdict(config, name, found, lock, refused=True), defer),
        ]
        return said if found.reasons else [*said, (notices.launch(path, name, difference), False)]

    waited = _alert(alerts, news, send)
    return (_mislaunched(job, difference) if difference and not found.reasons else found), waited


def _alert(alerts: Alerts, news: Callable[[], list[tuple[Notice, bool]]], send: bool) -> bool:
    try:
        for notice, defer in news() if alerts.destinations else []:
            alerts.report(notice, defer=defer)
        return send and alerts.deliver()
    except Exception as error:
        log.warning("No alert was sent: %s", error)
        return True


def _mislaunched(job: Job, difference: str) -> Validity:
    message = f"The receipt does not cover this command: {difference}."
    advice = f"Launch the job as {job.place} says, or change that table and check the job again."
    return Validity([Reason(id="launch", kind=Kind.STALE, message=message, next=advice)])


def launch_difference(job: Job, command: list[str]) -> str:
    """Flags are policy too. What a script or a shell goes on to start cannot be seen from here."""
    launch, kind = find_launch(command), str(job.table.harness)
    if launch is None or kind == "command" or launch.args in (["--version"], ["--help"]):
        return ""
    if launch.harness != kind:
        return f"it starts {launch.harness}, and the job's harness is {kind}"
    env, harness = os.environ | launch.env, harness_for(job)
    if not _same(env.get("HOME", ""), job.home):
        return "its HOME is not the job's `home`"
    for name in (name for name in _HOMES if name in env or name in job.table.env):
        if not _same(env.get(name, ""), job.table.env.get(name, "").replace("~", job.home, 1)):
            return f"its {name} is not that of the job's `env`"
    if launch.harness == "hermes":
        ways = {"gateway": [["gateway"], ["gateway", "run"]], "cron-run": [["cron", "run"], ["cron", "tick"]]}
        usual = launch.args[:2] in ways[job.table.entry] and "--yolo" not in launch.args
        return "" if usual else f"it does not start Hermes by the job's `entry`, {job.table.entry}"
    checked = split_prompt(launch.harness, list(getattr(job.table, "args", [])))[0]
    if _comparable(launch.args, job) != _comparable(checked, job):
        return "its arguments are not the job's `args`"
    moves = any(word in ("-C", "--cd") or word.startswith("--cd=") for word in launch.args)
    if not moves and not _same(os.getcwd(), harness.read(View()).workdir):
        return "it does not start in the job's `workdir`"
    return ""


def _comparable(args: list[str], job: Job) -> list[str]:
    flags = () if str(job.table.harness) == "codex" else PROMPT_FLAGS
    return [job.home + word[1:] if word.startswith("~/") else word for word in args if word not in flags]


def _same(one: str, other: str) -> bool:
    return bool(one and other) and os.path.realpath(one) == os.path.realpath(other)
