"""What a search of the view found, as a receipt keeps it. Anything more makes that receipt stale."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from guard.core.records import Exposure
from guard.plan.found_targets import history_target
from guard.plan.git_steering import Steering
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.git import COMMON_FOLDER
from guard.policy.job_files import JobFiles
from guard.policy.paths import tilde
from guard.policy.view import Searched
from guard.store.receipt import Findings
from guard.text import legible, some


def findings_of(job: Job, searched: Searched, job_files: JobFiles, keyed: Callable[[Any], str]) -> Findings:
    secrets = {tilde(path, job.home): kind for path, kind in sorted(searched.secrets.items())}
    for repository, paths in searched.histories.items():
        secrets[history_target(repository, job.home).name] = legible(f"git's copy of {some(paths, 20)}")
    steering = (Steering.of(job, each).state(JobFiles(job_files.overlay)) for each in searched.repositories)
    return Findings(
        secrets=secrets,
        links={tilde(link, job.home): tilde(os.path.realpath(link), job.home) for link in searched.outward},
        git={legible(name): keyed(value)[7:23] for each in steering for name, value in each.items()},
        gaps={each.subject: each.fact for each in searched.caveats},
        protected=[tilde(path, job.home) for path in job.protect if os.path.exists(path)],
    )


def changes(then: Findings, now: Findings) -> Iterator[str]:
    """What has gone is no danger. Git breaks in a sandbox that guards a missing `commondir`, though."""
    for name, kind in now.secrets.items() - then.secrets.items():
        if name not in then.secrets or name.endswith("/objects"):
            yield f"{name} holds a secret ({kind})"
    yield from (f"{link} leads to {target}" for link, target in now.links.items() - then.links.items())
    yield from (f"{name} steers git" for name, _ in now.git.items() - then.git.items())
    lost = then.git.keys() - now.git.keys()
    yield from (f"{name} is gone" for name in lost if name.endswith(f"/.git/{COMMON_FOLDER}"))
    yield from (fact.removesuffix(".") for name, fact in now.gaps.items() if name not in then.gaps)


def lost_protection(job: Job, then: Findings) -> Iterator[Caveat]:
    """What has gone from its protected path may have been moved into the job's view."""
    for name in (tilde(path, job.home) for path in job.protect if not os.path.exists(path)):
        if name in then.protected:
            fact = f"{name} is protected, and is gone since the last APPROVE. Its files may now be in the job's view."
            yield Caveat(
                Unseen.PLACE, f"gone:{name}", fact, "Give `protect` its new path, or take it off that list."
            )


def finding_notes(findings: Findings, exposures: list[Exposure]) -> list[tuple[set[str], str]]:
    """For each secret of the view that was read: the ids of the reasons that it bears on, and its kind in words."""
    read = [each for each in exposures if each.place in findings.secrets and not (each.flow or each.accepted)]
    return [
        ({each.within or each.id}, f"{each.place} holds {_a(findings.secrets[each.place])}.")
        for each in read[:5]
    ]


def _a(kind: str) -> str:
    return kind if " " in kind else f"a secret of the kind {kind}"
