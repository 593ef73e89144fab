"""The second job of Hermes's that starts a gated one, so that a gate which is gone starts nothing."""

import contextlib
import os
import shlex
from datetime import UTC, datetime
from typing import Any

from guard.harnesses.documents import dig
from guard.harnesses.hermes.layers import Layers
from guard.harnesses.hermes.prerun import gate_command, is_gate
from guard.harnesses.scheduler import LOST_SCHEDULE, PARKED_DAYS, GateDue, GateFault, parked_every
from guard.policy.job_files import JobFiles

_PREFIX = "guard-start-"


def script_name(gate_script: str) -> str:
    return _PREFIX + gate_script.removeprefix("guard-gate-")


def is_starter(entry: dict[str, Any]) -> bool:
    return bool(entry.get("no_agent")) and os.path.basename(str(entry.get("script"))).startswith(_PREFIX)


def is_active(entry: dict[str, Any]) -> bool:
    return bool(entry.get("enabled", True)) and entry.get("state") not in ("paused", "completed")


def is_completed(entry: dict[str, Any]) -> bool:
    return entry.get("state") == "completed"


def is_parked(entry: dict[str, Any]) -> bool:
    minutes = dig(entry, "schedule", "minutes")
    return isinstance(minutes, int) and parked_every(minutes * 60)


def park(hermes: str, layers: Layers) -> str:
    """Hermes will not run a paused job even when asked to, so the job stays enabled and is never due."""
    return f"{hermes} cron edit {shlex.quote(layers.entry['id'])} --schedule 'every {PARKED_DAYS}d'"


def steps(hermes: str, layers: Layers, gate_script: str) -> list[str]:
    """`hermes` is the start of a shell command for the job's profile."""
    name, folder = script_name(gate_script), f"{layers.root}/scripts"
    copy = shlex.join(["cp", f"{folder}/{gate_script}", f"{folder}/{name}"])
    starter = _starter(layers, name)
    own = shlex.quote(str(dig(starter, "id")))
    if starter and not is_completed(starter):
        return [copy, *[f"{hermes} cron resume {own}"] * (not is_active(starter)), park(hermes, layers)]
    # Hermes 0.22.2 gives no new schedule to a job that has had its last run.
    removal = [f"{hermes} cron remove {own}"] * bool(starter)
    create = ["cron", "create", _schedule(layers.entry), "--name", name.removesuffix(".py")]
    create += ["--script", name, "--no-agent", "--deliver", str(layers.entry.get("deliver") or "local")]
    notes = [LOST_SCHEDULE] * is_parked(layers.entry)
    return [copy, *removal, *notes, f"{hermes} {shlex.join(create)} && {park(hermes, layers)}"]


def fault(job_files: JobFiles, layers: Layers, gate_script: str) -> GateFault | None:
    name = script_name(gate_script)
    starter = _starter(layers, name)
    if not (starter or gate_command(job_files, layers)):
        return None  # It has no gate at all, which `doctor` says.
    if not is_parked(layers.entry):
        return GateFault(
            "Its own schedule starts it, so it would run if its gate were deleted.", bool(starter)
        )
    if not starter:
        return GateFault("Its schedule is years away, and the job that starts it is gone.")
    if not is_gate(job_files.read(f"{layers.root}/scripts/{name}") or b""):
        return GateFault(f"Nothing starts it, since {name} is missing or damaged.")
    if not is_active(starter):
        why = "has had its last run" if is_completed(starter) else "is paused"
        return GateFault(f"Nothing starts it, since the job that does {why}.")
    if starter.get("last_status") == "error":
        return GateFault(f"It was not started, since the last run of {name} failed.")
    return None


def due(hermes: str, job_files: JobFiles, layers: Layers, gate_script: str) -> GateDue | None:
    """The earliest time of the job's own and of its starter's."""
    starter = _starter(layers, script_name(gate_script))
    if not (starter or gate_command(job_files, layers)):
        return None
    if not (is_active(layers.entry) or is_completed(layers.entry)):
        paused = _time(layers.entry, "paused_at") or datetime.fromtimestamp(0, UTC)
        return GateDue(paused, f"{hermes} cron resume {shlex.quote(layers.entry['id'])}")
    times = (_time(entry, "next_run_at") for entry in filter(is_active, (layers.entry, starter or {})))
    return GateDue(first) if (first := min(filter(None, times), default=None)) else None


def _time(entry: dict[str, Any], key: str) -> datetime | None:
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(str(entry.get(key))).astimezone()
    return None


def _starter(layers: Layers, name: str) -> dict[str, Any] | None:
    return next((each for each in layers.others if os.path.basename(str(each.get("script"))) == name), None)


def _schedule(entry: dict[str, Any]) -> str:
    """A job that is parked already has lost its own, which the operator then fills in."""
    if is_parked(entry):
        return "SCHEDULE"
    if minutes := dig(entry, "schedule", "minutes"):
        return f"every {minutes}m"
    return str(dig(entry, "schedule", "expr") or dig(entry, "schedule", "run_at") or "SCHEDULE")
