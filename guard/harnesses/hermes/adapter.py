"""Read and stage a job of Hermes."""

from guard.core.evidence import Probe
from guard.errors import InputError
from guard.harnesses.coding.servers import needed_server_caveats
from guard.harnesses.documents import matches, table
from guard.harnesses.hermes import knowledge
from guard.harnesses.hermes.build import find_install
from guard.harnesses.hermes.caveats import expected
from guard.harnesses.hermes.layers import Layers, read_layers
from guard.harnesses.hermes.own_traffic import traffic_caveats
from guard.harnesses.hermes.policy import describe
from guard.harnesses.hermes.prerequisites import chat_caveats, missing_prerequisites
from guard.harnesses.hermes.stage import stage
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import RunRequest, Staging
from guard.policy.declared import Caveat, Expected
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need


class Adapter:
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

    def stage(self, job_files: JobFiles, request: RunRequest) -> Staging:
        return stage(self._job, job_files, self._layers(job_files), self._install, request)

    def exercised(self, key: str) -> bool:
        of_prompt = key.startswith("job:") and matches(key, knowledge.PROMPT_KEYS)
        return of_prompt or matches(key, knowledge.EXERCISED_KEYS)

    def caveats_for(self, job_files: JobFiles, needs: list[Need]) -> list[Caveat]:
        layers = self._layers(job_files)
        servers = needed_server_caveats(self._job, layers.workdir, table(layers.config, "mcp_servers"), needs)
        return [
            *servers,
            *missing_prerequisites(self._job, job_files, layers, needs),
            *chat_caveats(self._job, layers, needs),
            *traffic_caveats(layers, needs),
        ]

    def expected(self, job_files: JobFiles, probes: list[Probe]) -> Expected:
        return expected(self._layers(job_files), probes)

    def _layers(self, job_files: JobFiles) -> Layers:
        return read_layers(self._job, job_files, self._install)
