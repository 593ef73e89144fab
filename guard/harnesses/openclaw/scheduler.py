"""OpenClaw's own cron: its jobs, its gate and its gateway."""

import ast
import glob
import os
import re
import shlex
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from guard.errors import InputError
from guard.harnesses.coding.build import find_build
from guard.harnesses.documents import dig, flatten, names
from guard.harnesses.openclaw.layers import Home, process_variables, read_home, servers, service_files
from guard.harnesses.openclaw.store import FILE, read_store, run_state
from guard.harnesses.scheduler import (
    LOST_SCHEDULE,
    PARKED_DAYS,
    Daemon,
    GateDue,
    GateFault,
    GateScript,
    Means,
    ScheduledJob,
    parked_every,
)
from guard.harnesses.services import service_command, service_folder
from guard.harnesses.start_variables import CheckedStart, stands_for
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import tilde
from guard.policy.secrets import DUMMY

_CRON = ("cron", "automations")
_READ_AT_START = ("env", "contents", "OPENCLAW_*", "PATH", "SHELL")
_OF_LAUNCHERS = re.compile(
    r"OPENCLAW_(CLI|NO_RESPAWN|\w+_RESPAWNED|NODE_\w+_READY)|NODE_((DISABLE_)?COMPILE_CACHE|NO_WARNINGS|USE_SYSTEM_CA)"
)
_RELOADED = ("tools", "agents.defaults", "agents.entries", "agents.list", "mcp", "models")
_SCRIPT = '''"""guard's gate. It starts one job of OpenClaw if a valid APPROVE receipt covers it."""

import os

GATE = {gate!a}
START = {start!a}
ENVIRONMENT = {environment!a}

os.execve(GATE[0], [*GATE, "--", *START], ENVIRONMENT)
'''


class Cron:
    folder = ".openclaw"
    script_flag = "--openclaw-script"
    subcommands: tuple[str, ...] = (*_CRON, "gateway")
    launch_agents = "ai.openclaw.*.plist"
    installed_at = ".openclaw/bin/openclaw"

    def jobs(self, home: str) -> list[ScheduledJob]:
        usual = f"{home}/{self.folder}"
        return [
            ScheduledJob(
                name=str(entry.get("name") or entry["id"]),
                origin=tilde(f"{root}/{FILE}", home),
                id=str(entry["id"]),
                env={"OPENCLAW_PROFILE": root[len(usual) + 1 :]} if root != usual else {},
                cron_lines=tuple([word, "run", str(entry["id"])] for word in _CRON),
                cron_keys={"entry": "cron-run"},
            )
            for root in (usual, *sorted(glob.glob(f"{glob.escape(usual)}-*")))
            for entry in read_store(root).operators_jobs
            if entry.get("id") and not _gate_of(entry)
        ]

    def service_path(self, job: Job) -> str:
        return "" if job.table.image else process_variables(job, JobFiles()).get("PATH", "")

    def task(self, job: Job, job_files: JobFiles) -> tuple[str, Means]:
        home = read_home(job, job_files)

        def has(*tools: str) -> bool:
            return bool({"*", *tools} & set(home.tools))

        shell, workdir = has("exec", "group:runtime"), home.layers.workdir
        means = Means(
            home=job.home,
            workdir=workdir,
            files=shell or has("read", "write", "edit", "group:fs"),
            writes=shell or has("write", "edit", "group:fs"),
            shell=shell,
            web=shell or has("web_fetch", "group:web"),
            write_roots=(workdir,) if home.setting("tools", "fs", "workspaceOnly") and not shell else (),
            servers=tuple(server for server in servers(home) if server.enabled),
        )
        return str(dig(home.entry.data, "payload", "message") or ""), means

    def permissions(self, job: Job, job_files: JobFiles, guard_toml: str) -> list[tuple[str, Any, str]]:
        home = read_home(job, job_files)
        store, config = tilde(f"{home.root}/{FILE}", job.home), home.config
        scopes = ("tools.", f"agents.entries.{home.agent}.tools.")
        return [
            ("entry", job.table.entry, guard_toml),
            ("agent", home.agent, store),
            ("payload.toolsAllow", home.tools, store),
            ("delivery.mode", dig(home.entry.data, "delivery", "mode") or "none", store),
            ("workspace", tilde(home.layers.workdir, job.home), config.name),
            *((k, v, config.name) for k, v in flatten(config.settings, "").items() if k.startswith(scopes)),
            *((k, v, store) for k, v in flatten(home.approvals.data, "approvals.").items()),
        ]

    def launch_difference(self, job: Job, args: list[str]) -> str:
        if job.table.entry == "gateway":
            usual = args[:2] in (["gateway"], ["gateway", "run"])
        else:
            usual = args[:3] in ([word, "run", read_home(job, JobFiles()).stored["id"]] for word in _CRON)
        return "" if usual else f"it does not start this job of OpenClaw by its `entry`, {job.table.entry}"

    def launch_excess(self, job: Job, args: list[str]) -> str:
        home = read_home(job, JobFiles())
        others = (each for each in home.store.operators_jobs if each.get("id") != home.stored["id"])
        due = any(each.get("enabled") and not (_parked(each) or _gate_of(each)) for each in others)
        return "it also starts the gateway's other jobs" if due and job.table.entry == "gateway" else ""

    def process_difference(self, job: Job, env: Mapping[str, str]) -> str:
        return "its gate script does not start the job"

    def scripts_starter(self, job: Job) -> None:
        return None

    def checked_start(self, job: Job) -> CheckedStart:
        home = read_home(job, JobFiles())
        return CheckedStart(
            process_variables(job, JobFiles()),
            {*home.store.variables},
            lambda name, value: bool(_OF_LAUNCHERS.fullmatch(name)) or _is_as_filed(home, name, value),
        )

    def last_run_failed(self, job: Job) -> bool:
        """It skips a run whose local model does not answer."""
        home = read_home(job, JobFiles())
        return run_state(home.root, home.stored["id"], "lastRunStatus") in ("error", "skipped")

    def runs_command(self, job: Job) -> str:
        """`cron list` leaves out a disabled job, as a gated one is."""
        words = ["openclaw", "cron", "runs", "--id", str(read_home(job, JobFiles()).stored["id"])]
        return " ".join([*_own_variables(job), shlex.join(words)])

    def gate_fault(self, job: Job, job_files: JobFiles, name: str) -> GateFault | None:
        home = read_home(job, job_files)
        starter = _starter(home, name)
        if starter and not _starts(job_files.read(_gate_of(starter)) or b"", home):
            return GateFault(f"Nothing starts it, since {name} is missing or damaged.")
        if starter and (python := _python_of(starter)) and not os.access(python, os.X_OK):
            return GateFault(f"The job that starts it runs {tilde(python, job.home)}, which is gone.")
        if starter and not starter.get("enabled"):
            return GateFault("Nothing starts it, since the job that does is disabled.")
        if not starter and _parked(home.stored) and job_files.read(f"{home.root}/scripts/{name}"):
            return GateFault("Its schedule is years away, and the job that starts it is gone.")
        if _parked(home.stored) or not (starter or job.table.entry == "cron-run"):
            return None
        if home.stored.get("enabled"):
            return GateFault("Its own schedule starts it, past the gate.", broke=bool(starter))
        return GateFault("If it is enabled again, its own schedule starts it, past the gate.", broke=False)

    def gate_due(self, job: Job, job_files: JobFiles, name: str) -> GateDue | None:
        home = read_home(job, job_files)
        if not (starter := _starter(home, name)):
            return None
        times = (run_state(home.root, starter["id"], key) for key in ("nextRunAtMs", "lastRunAtMs"))
        due, last = (
            datetime.fromtimestamp(each / 1000, UTC) if isinstance(each, int) else None for each in times
        )
        return GateDue(due, last=last) if due else None

    def gate_script(self, job: Job, name: str, gate: list[str], environment: dict[str, str]) -> GateScript:
        """OpenClaw runs nothing before a job that is outside the job's own tools. So a second job starts the first.

        The first is parked as well as disabled, so that enabling it again starts nothing.
        """
        if job.table.entry != "cron-run":
            raise InputError(
                f'{job.place}.entry: the gate starts this job by `openclaw cron run`. Set this key to "cron-run".'
            )
        home, program = read_home(job, JobFiles()), find_build(job, "openclaw").program or "openclaw"
        number, folder = home.stored["id"], f"{home.root}/scripts"
        environment = environment | job.table.env | {"HOME": job.home, "PATH": ":".join(job.path)}
        source = _SCRIPT.format(gate=gate, start=[program, "cron", "run", number], environment=environment)
        cron = [*_own_variables(job), shlex.quote(program), "cron"]
        command = shlex.join([sys.executable, f"{folder}/{name}"])
        steps = [["edit", number, "--every", f"{PARKED_DAYS}d", "--disable"]]
        notes = [LOST_SCHEDULE] * (_parked(home.stored) and not _starter(home, name))
        if starter := _starter(home, name):
            steps.insert(0, ["edit", str(starter["id"]), "--command", command, "--enable"])
        else:
            add = ["add", "--name", name.removesuffix(".py"), *_schedule(job, home), "--command", command]
            steps.insert(0, [*add, "--no-deliver"])
        line = " && ".join(" ".join([*cron, shlex.join(words)]) for words in steps)
        return GateScript(source, folder, [*notes, line])

    def installed_gate(self, job: Job, job_files: JobFiles) -> list[str] | None:
        home = read_home(job, job_files)
        if home.stored.get("enabled") and not _parked(home.stored):
            return []
        scripts = (job_files.read(path) or b"" for each in home.store.jobs if (path := _gate_of(each)))
        own = (script for script in scripts if _starts(script, home))
        line = re.search(rb"(?m)^GATE = (\[('[^'\\]*'(, )?)+\])$", next(own, b""))
        return names(ast.literal_eval(line[1].decode())) if line else None

    def daemon(self, job: Job, job_files: JobFiles) -> Daemon | None:
        home = read_home(job, job_files)
        files, keys = [*service_files(job), *home.layers.code.files], list(_READ_AT_START)
        if dig(home.config.data, "gateway", "reload", "mode") == "off":
            files, keys = [*files, home.config.path], [*keys, *_RELOADED]
        lock = f"{home.root}/tmp/openclaw-{job.uid}/gateway.state.lock"
        service = (job.home, job_files, service_files(job), "openclaw gateway install")
        folder, command = service_folder(*service), service_command(*service)
        return Daemon(lock, tuple(keys), tuple(files), "openclaw gateway restart", folder, command)


def _own_variables(job: Job) -> list[str]:
    """As words before a command. They choose the job's profile and gateway."""
    return [
        f"{name}={shlex.quote(value)}"
        for name, value in job.table.env.items()
        if "OPENCLAW_" in name and DUMMY not in value
    ]


def _is_as_filed(home: Home, name: str, value: str) -> bool:
    """A variable of OpenClaw's start wins over its files, so it must have their value."""
    filed = name in home.variables and name not in home.layers.job.table.env
    return filed and bool(value) and stands_for(home.variables[name], value)


def _starter(home: Home, name: str) -> dict[str, Any] | None:
    return next((each for each in home.store.jobs if os.path.basename(_gate_of(each)) == name), None)


def _starts(script: bytes, home: Home) -> bool:
    try:
        ast.parse(script)
    except (SyntaxError, ValueError):
        return False
    return ascii(home.stored["id"]).encode() in script and b"os.execve(GATE[0]" in script


def _parked(entry: dict[str, Any]) -> bool:
    every = dig(entry, "schedule", "everyMs")
    return isinstance(every, int) and parked_every(every / 1000)


def _gate_of(entry: dict[str, Any]) -> str:
    """The gate script that a command job runs, if it does."""
    found = re.search(r"'(/[^']*/guard-gate-[^/']+\.py)'$|(/\S*/guard-gate-\S+\.py)$", _command(entry))
    return os.path.normpath(found[1] or found[2]) if found else ""


def _python_of(entry: dict[str, Any]) -> str:
    """The program that runs its gate script, if that is named by its path."""
    found = re.match(r"'(/[^']*)' |(/\S*) ", _command(entry))
    return found[1] or found[2] if found else ""


def _command(entry: dict[str, Any]) -> str:
    return ["", *names(dig(entry, "payload", "argv"))][-1]


def _schedule(job: Job, home: Home) -> list[str]:
    schedule = home.stored.get("schedule")
    if _parked(home.stored):
        return ["--cron", "SCHEDULE"]  # It has lost its own, which the operator then fills in.
    if dig(schedule, "kind") == "cron":
        zone = names(dig(schedule, "tz"))
        return ["--cron", str(dig(schedule, "expr")), *["--tz"] * len(zone), *zone]
    if dig(schedule, "kind") == "every":
        return ["--every", f"{dig(schedule, 'everyMs')}ms"]
    raise InputError(
        f"{job.place}: only a job that repeats by the clock can be gated. Give it --cron or --every."
    )
