"""An adapter that adds one more layer of policy to a harness's own."""

from guard.core.evidence import Probe
from guard.harnesses.protocol import Adapter
from guard.policy.declared import Caveat, Expected
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need


class Layered:
    """A subclass reads and stages its layer. All else is the inner adapter's answer."""

    def __init__(self, inner: Adapter, job: Job) -> None:
        self._inner, self._job, self.build = inner, job, inner.build

    def caveats_for(self, job_files: JobFiles, needs: list[Need]) -> list[Caveat]:
        return self._inner.caveats_for(job_files, needs)

    def expected(self, job_files: JobFiles, probes: list[Probe]) -> Expected:
        return self._inner.expected(job_files, probes)
