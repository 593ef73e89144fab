"""The gaps that show without a run. Some come from what no lock holds, such as a link, so `verify` seeks them too."""

import contextlib
import glob
import itertools
import os
from collections.abc import Iterator

from guard.app.launches.scheduled import scheduled_code
from guard.app.pipeline.daemon import start_caveats
from guard.app.pipeline.outward_links import outward_links
from guard.app.pipeline.prompt_files import protected_prompt_files, secrets_in_prompts, unnamed_memories
from guard.app.pipeline.start_up_path import other_programs
from guard.core.places import outermost
from guard.harnesses.logins.remotes import relay_caveats
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import Adapter
from guard.harnesses.registry import harness_of
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import may_write
from guard.policy.needs import Need
from guard.policy.outside_files import one_outside
from guard.policy.paths import file_for, tilde, within
from guard.policy.view import Searched


def standing_gaps(
    job: Job, adapter: Adapter, job_files: JobFiles, policy: Policy, needs: list[Need], searched: Searched
) -> Iterator[tuple[str, Caveat]]:
    """Each with the id that `verify` gives it as a reason."""
    own = (
        *policy.caveats.unseen,
        *adapter.caveats_for(job_files, needs),
        *relay_caveats(job, job_files, needs, policy.workdir),
        *protected_prompt_files(job, policy),
        *secrets_in_prompts(job, searched),
        *unnamed_memories(job, policy, searched),
        *dict.fromkeys(scheduled_code(job, job_files, policy.workdir)),
        *_unconfined_instructions(job, policy, searched),
        *_missing_workdir(job, policy.workdir),
    )
    own += (*_own_harness(job, adapter, needs),) if harness_of(job).package else ()
    yield from (("link", each) for each in outward_links(job, needs, policy.workdir, searched.listing.links))
    yield from (("start-folder", each) for each in start_caveats(job, job_files, needs, policy.workdir))
    yield from ((str(each.kind), each) for each in own)


def _missing_workdir(job: Job, workdir: str) -> Iterator[Caveat]:
    """A chamber makes it. A harness with a scheduler has its own way with one that is missing."""
    if not (harness_of(job).scheduler or job.table.image or os.path.isdir(workdir)):
        name = tilde(workdir, job.home)
        fact = f"The job's workdir, {name}, is no folder. A line that enters it would stop before the gate."
        yield Caveat(
            Unseen.PLACE, f"workdir:{name}", fact, "Restore that folder, or correct the job's workdir."
        )


def sandbox_gaps(job: Job, job_files: JobFiles, policy: Policy, needs: list[Need]) -> Iterator[Caveat]:
    """Gaps for a job that runs in a sandbox. A chamber makes each needed path, and a sandbox can grant only such."""
    workdir = policy.workdir
    yield from other_programs(job, policy.surface.start_up_path, needs)
    # A sandbox grants the workdir whole, unless that is the home.
    granted = ["/tmp", *([] if within(job.home, workdir) else [workdir])]
    wanted = outermost([*granted, *(need.value for need in needs if need.kind == "write")])
    for path in (each for each in wanted if each not in granted and not os.path.exists(each)):
        if not any(within(each, path) for each in job_files.overlay):
            name, is_file = tilde(path, job.home), file_for(path, "any") == path
            fact = f"{name} does not exist. The job's sandbox cannot grant a path that is not there."
            fix = f"Create it. {'Or name its folder in the need, and create that.' * is_file}".strip()
            yield Caveat(Unseen.PLACE, f"missing:{name}", fact, fix)
    yield from _databases(job, workdir, needs)


def _databases(job: Job, workdir: str, needs: list[Need]) -> Iterator[Caveat]:
    """SQLite makes files beside a database to write it, and in WAL mode even to read it."""
    for need in (need for need in needs if need.kind in ("read", "write")):
        inside = (glob.glob(f"{glob.escape(need.value)}/*.{ending}") for ending in ("db", "sqlite*"))
        for path in filter(os.path.isfile, sorted([need.value, *itertools.chain(*inside)])):
            folder, start = os.path.dirname(path), b""
            with contextlib.suppress(OSError), open(path, "rb") as file:
                start = file.read(19)
            makes_files = start.startswith(b"SQLite format 3\0") and (
                need.kind == "write" or start[18:] == b"\2"
            )
            if makes_files and not may_write(job, needs, workdir, folder):
                name = tilde(path, job.home)
                fact = f"SQLite makes files beside {name} when it opens it, and the job's sandbox lets it make none."
                fix = f"Add the need write:{tilde(folder, job.home)}, or give the job a copy of the database."
                yield Caveat(Unseen.PLACE, f"database:{name}", fact, fix)


def _unconfined_instructions(job: Job, policy: Policy, searched: Searched) -> Iterator[Caveat]:
    if not (endings := policy.surface.loaded_unconfined):
        return
    protected = (path for path in job.protect if within(path, policy.workdir))
    inside = (
        f"{folder}/{name}" for path in protected for folder, _, names in os.walk(path) for name in names
    )
    fix = "Move that file, or the folder that it is in."
    if not (found := next((path for path in inside if path.lower().endswith(endings)), "")):
        found, fix = one_outside(searched.view, endings, policy.workdir), "Give the job a workdir of its own."
    if found:
        example = "any in " * os.path.isdir(found) + tilde(found, job.home)
        fact = (
            "When a call names a folder below the job's workdir, its harness loads the instructions there from outside "
            f"the job's shell, such as {example}."
        )
        yield Caveat(Unseen.PLACE, "folder-instructions", fact, fix)


def _own_harness(job: Job, adapter: Adapter, needs: list[Need]) -> Iterator[Caveat]:
    for program in dict.fromkeys(need.words[0] for need in needs if need.words):
        if (found := job.which(program)) and os.path.realpath(found) == os.path.realpath(
            adapter.build.program
        ):
            fact = f"The job runs {program}, its own harness. That takes the harness's settings and logins."
            yield Caveat(
                Unseen.PROGRAM, f"own-harness:{program}", fact, "Do that in a script outside the job."
            )
