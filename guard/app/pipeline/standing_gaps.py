"""The gaps that show without a run. Some come from what no lock holds, such as a link, so `verify` seeks them too."""

from collections.abc import Iterator

from guard.app.pipeline.daemon import start_caveats
from guard.app.pipeline.outward_links import outward_links
from guard.app.pipeline.prompt_files import protected_prompt_files
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import Adapter
from guard.policy.declared import Caveat
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need


def standing_gaps(
    job: Job, adapter: Adapter, job_files: JobFiles, policy: Policy, needs: list[Need]
) -> Iterator[tuple[str, Caveat]]:
    """Each with the id that `verify` gives it as a reason."""
    own = (
        *policy.caveats.unseen,
        *adapter.caveats_for(job_files, needs),
        *protected_prompt_files(job, policy),
    )
    yield from (("link", each) for each in outward_links(job, needs, policy.workdir))
    yield from (("start-folder", each) for each in start_caveats(job, job_files, needs, policy.workdir))
    yield from ((str(each.kind), each) for each in own)
