"""Hermes's own cron: its jobs, its gate script and its gateway."""

import itertools
import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from guard.harnesses.hermes import knowledge, overview, prerun, starter
from guard.harnesses.hermes.build import environments_python, find_install
from guard.harnesses.hermes.job_scripts import starts_python_in_workdir
from guard.harnesses.hermes.keys import ALLOWLIST
from guard.harnesses.hermes.layers import Layers, name_of, read_jobs, read_layers
from guard.harnesses.hermes.policy import describe
from guard.harnesses.hermes.process import checked_start, gained_variables, scripts_starter
from guard.harnesses.hermes.service import service_variables
from guard.harnesses.hermes.skills import skill_folders, skills_text
from guard.harnesses.history_files import database
from guard.harnesses.scheduler import Daemon, GateDue, GateFault, GateScript, Means, ScheduledJob
from guard.harnesses.services import service_folder
from guard.harnesses.start_variables import CheckedStart, variables_of
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.paths import expand, tilde

if TYPE_CHECKING:
    import psutil

_ENTRIES = {"gateway": [["gateway"], ["gateway", "run"]], "cron-run": [["cron", "run"], ["cron", "tick"]]}
_FAILURES = ("error", "blocked_config", "delivery_failed")
_LAST_END = (
    "SELECT status FROM executions WHERE job_id = ? AND status NOT IN ('claimed', 'running') "
    "ORDER BY claimed_at DESC LIMIT 1"
)
_HARMLESS_FLAGS = {"-q", "--quiet", "-v", "-vv", "--verbose", "--replace"}


class Cron:
    folder = ".hermes"
    script_flag = "--hermes-script"
    subcommands: tuple[str, ...] = ("cron", "gateway")
    launch_agents = "ai.hermes.gateway*.plist"
    installed_at = ".hermes/hermes-agent/venv/bin/hermes"

    def jobs(self, home: str) -> list[ScheduledJob]:
        found = []
        for root in overview.profiles(home):
            for entry in itertools.filterfalse(starter.is_starter, read_jobs(JobFiles(), root)[1]):
                name, number = (
                    str(entry.get(a) or entry.get(b) or "") for a, b in (("name", "id"), ("id", "name"))
                )
                found.append(
                    ScheduledJob(
                        name=name_of(entry) or name,
                        origin=tilde(f"{root}/cron/jobs.json", home),
                        id=number,
                        env={"HERMES_HOME": root} if root != f"{home}/{self.folder}" else {},
                        cron_lines=(["cron", "tick"], ["cron", "run", number], ["cron", "run", name]),
                        cron_keys={"entry": "cron-run"},
                    )
                )
        return found

    def service_path(self, job: Job) -> str:
        return "" if job.table.image else service_variables(job, JobFiles()).get("PATH", "")

    def task(self, job: Job, job_files: JobFiles) -> tuple[str, Means]:
        layers = _layers(job, job_files)
        if layers.script_only:
            # Hermes gives such a job's prompt to nobody.
            return "", Means(job.home, layers.workdir)
        surface = describe(job, job_files, layers, find_install(job)).surface
        shell, included = overview.has_toolset(layers, "terminal"), overview.included_tools(layers)
        roots = "" if shell else layers.variables.get("HERMES_WRITE_SAFE_ROOT", "")
        means = Means(
            home=job.home,
            workdir=layers.workdir,
            files=shell or overview.has_toolset(layers, "file"),
            shell=shell,
            skills=skills_text(job_files, layers),
            skill_folders=tuple(skill_folders(job_files, layers)),
            web=shell or (overview.has_toolset(layers, "web") and surface.can_fetch),
            write_roots=tuple(expand(root, job.home, layers.workdir) for root in roots.split(":") if root),
            servers=tuple(
                replace(server, tools=tuple(included[server.name]))
                for server in surface.servers
                if server.enabled and server.name in included
            ),
        )
        return layers.scrubber.text(str(layers.entry.get("prompt") or "")), means

    def permissions(self, job: Job, job_files: JobFiles, guard_toml: str) -> list[tuple[str, Any, str]]:
        return [
            ("entry", job.table.entry, guard_toml),
            *overview.permissions(_layers(job, job_files), guard_toml),
        ]

    def launch_difference(self, job: Job, args: list[str]) -> str:
        usual = args[:2] in _ENTRIES[job.table.entry] and "--yolo" not in args
        if not usual:
            return f"it does not start Hermes by the job's `entry`, {job.table.entry}"
        entry, named = _layers(job, JobFiles()).entry, [word for word in args[2:] if not word.startswith("-")]
        own = len(named) == 1 and (
            named[0] == entry["id"] or named[0].lower() == str(entry.get("name")).lower()
        )
        return "" if own or args[:2] != ["cron", "run"] else "it starts another job of Hermes"

    def launch_excess(self, job: Job, args: list[str]) -> str:
        if any(word.startswith("-") and word not in _HARMLESS_FLAGS for word in args):
            return "it gives Hermes a flag that no check ran with"
        others = [] if args[:2] == ["cron", "run"] else _layers(job, JobFiles()).others
        if any(starter.is_active(e) and not (starter.is_parked(e) or starter.is_starter(e)) for e in others):
            return "it also starts the profile's other jobs"
        return ""

    def process_difference(self, job: Job, env: Mapping[str, str]) -> str:
        layers = _layers(job, JobFiles())
        if layers.entry.get("manual_run_prompt"):
            return "this run was asked for with more words in its prompt"
        hermes = scripts_starter(layers)
        found = checked_start(job, layers).difference(job, variables_of(hermes) or {}) if hermes else ""
        found = found or gained_variables(layers, env)
        return found and f"the Hermes that runs it {found}"

    def scripts_starter(self, job: Job) -> "psutil.Process | None":
        return scripts_starter(_layers(job, JobFiles()))

    def checked_start(self, job: Job) -> CheckedStart:
        return checked_start(job, _layers(job, JobFiles()))

    def last_run_failed(self, job: Job) -> bool:
        """A run whose gateway was killed shows only in the list of runs, once another gateway has started."""
        layers = _layers(job, JobFiles())
        ended = database(f"{layers.root}/cron/executions.db", [])(_LAST_END, layers.entry["id"])
        # Hermes 0.19.0 records a run whose reply was not delivered as a good one.
        failed = str(layers.entry.get("last_status")) in _FAILURES or layers.entry.get("last_delivery_error")
        return bool(failed) or ended == [("unknown",)]

    def runs_command(self, job: Job) -> str:
        return f"{self._command(job, _layers(job, JobFiles()))} cron list"

    def _command(self, job: Job, layers: Layers) -> str:
        return (
            f"HERMES_HOME={shlex.quote(layers.root)} " * (layers.root != f"{job.home}/{self.folder}")
            + "hermes"
        )

    def gate_fault(self, job: Job, job_files: JobFiles, name: str) -> GateFault | None:
        layers = _layers(job, job_files)
        if layers.script_only or not starter.is_active(layers.entry):
            return None
        if job.table.entry == "gateway":
            return starter.fault(job_files, layers, name)
        message = "Its own schedule lets any gateway start it, whatever its crontab line says."
        return None if starter.is_parked(layers.entry) else GateFault(message, broke=False)

    def gate_due(self, job: Job, job_files: JobFiles, name: str) -> GateDue | None:
        if job.table.entry != "gateway":
            return None
        layers = _layers(job, job_files)
        return starter.due(self._command(job, layers), job_files, layers, name)

    def gate_script(self, job: Job, name: str, gate: list[str], environment: dict[str, str]) -> GateScript:
        job_files = JobFiles()
        layers, program = _layers(job, job_files), find_install(job).build.program or "hermes"
        hermes = f"HERMES_HOME={shlex.quote(layers.root)} {shlex.quote(program)}"
        edit = ["cron", "edit", layers.entry["id"], "--script", name]
        if starts_python_in_workdir(layers) and (python := environments_python(find_install(job))):
            edit += ["--interpreter", python]
        steps = [f"{hermes} {shlex.join(edit)}"]
        if job.table.entry != "gateway":
            line = shlex.join([*gate, "--", program, "cron", "run", layers.entry["id"]])
            steps += [
                starter.park(hermes, layers),
                f"# From then on only this starts it, as from a crontab: {line}",
            ]
        elif not layers.script_only:  # With its script gone, such a job has nothing to run.
            steps += starter.steps(hermes, layers, name)
        source = prerun.gate_script(job_files, layers, gate, environment)
        return GateScript(source, f"{layers.root}/scripts", steps)

    def installed_gate(self, job: Job, job_files: JobFiles) -> list[str] | None:
        return (
            prerun.gate_command(job_files, _layers(job, job_files)) if job.table.entry == "gateway" else None
        )

    def daemon(self, job: Job, job_files: JobFiles) -> Daemon | None:
        if job.table.entry != "gateway":
            return None
        layers = _layers(job, job_files)
        files = [*layers.configs, *layers.envs, *layers.service_files, f"{layers.root}/{ALLOWLIST}"]
        files += list(layers.code.files)
        named = os.path.basename(os.path.dirname(layers.gateway)) == "profiles"
        restart = [
            "hermes",
            *(["-p", os.path.basename(layers.gateway)] if named else []),
            "gateway",
            "restart",
        ]
        folder = service_folder(job.home, job_files, layers.service_files, "hermes gateway install")
        return Daemon(
            f"{layers.gateway}/gateway.pid",
            knowledge.READ_AT_START,
            tuple(files),
            shlex.join(restart),
            folder,
        )


def _layers(job: Job, job_files: JobFiles) -> Layers:
    return read_layers(job, job_files, find_install(job))
