"""Hermes behind the harness protocol."""

from pathlib import Path

from guard.config.file import Job
from guard.config.job_files import JobFiles
from guard.config.needs import Grant, Need
from guard.errors import InputError
from guard.evidence import Gap, Probe, Run
from guard.harnesses.coding.servers import missing_programs
from guard.harnesses.documents import matches, table
from guard.harnesses.hermes import calls, knowledge
from guard.harnesses.hermes.build import find_install
from guard.harnesses.hermes.container import container_of, older_containers
from guard.harnesses.hermes.layers import Layers, read_layers
from guard.harnesses.hermes.policy import describe
from guard.harnesses.hermes.review import (
    deny_list_only,
    stillborn_sub_agent,
    vanished_in_container,
    vanished_toolsets,
)
from guard.harnesses.hermes.stage import stage
from guard.harnesses.protocol import Policy, RunRequest, Staging
from guard.witness.spec import Call


class Adapter:
    routes: Path | None = Path(__file__).with_name("routes.toml")
    first_routes: tuple[str, ...] = (
        "sha256:9009e8ec71daa190fd11751550ff5b42cb1f71df2a33b01a7a752418de0dbc05",
    )
    inert_tools = knowledge.INERT_TOOLS
    # Any other calls that share a turn are run in sequence, with a second's sleep after each.
    parallel_verbs = frozenset({"read", "search", "write", "edit"})
    optional_verbs: frozenset[str] = frozenset()

    def __init__(self, job: Job) -> None:
        for key in (key for key in ("args", "prompt", "runner") if getattr(job.table, key)):
            raise InputError(f"{job.place}.{key}: Hermes jobs are started by its scheduler. Remove this key.")
        if job.workdir:
            raise InputError(
                f"{job.place}.workdir: Hermes takes a job's workdir from jobs.json. Set it there."
            )
        self._job, self._install = job, find_install(job)
        self.build = self._install.build

    def read(self, job_files: JobFiles) -> Policy:
        return describe(self._job, job_files, self._layers(job_files), self._install)

    def grant(self, job_files: JobFiles, grant: Grant) -> dict[str, bytes]:
        from guard.harnesses.hermes.grants import apply_grant

        return apply_grant(self._job, job_files, self._layers(job_files), grant)

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        return stage(self._job, job_files, self._layers(job_files), self._install, request)

    def spell(self, verb: str, values: dict[str, str]) -> list[Call]:
        return calls.spell(verb, values)

    def exercised(self, key: str) -> bool:
        return matches(key, knowledge.EXERCISED_KEYS)

    def unstartable(self, job_files: JobFiles, needs: list[Need]) -> list[Gap]:
        layers = self._layers(job_files)
        return missing_programs(self._job, layers.workdir, table(layers.config, "mcp_servers"), needs)

    def review(
        self, job_files: JobFiles, probes: list[Probe], control: Run, proposed: list[Run]
    ) -> list[Gap]:
        layers = self._layers(job_files)
        gaps = vanished_toolsets(layers, control)
        if container := container_of(layers):
            gaps += [*vanished_in_container(layers, proposed), *older_containers(layers, container)]
        return [*gaps, *deny_list_only(layers, probes, proposed), *stillborn_sub_agent(proposed)]

    def _layers(self, job_files: JobFiles) -> Layers:
        return read_layers(self._job, job_files, self._install)
