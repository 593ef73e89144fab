"""`guard suggest --all`: search for each held job in turn, so that the answers fit in one patch."""

from dataclasses import dataclass, field, replace

from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.pipeline.rebuild import check_command
from guard.app.remedies.candidates import Candidate
from guard.app.remedies.search import Search, Tell, search, tried
from guard.core.records import Verdict
from guard.errors import GuardError, InputError
from guard.harnesses.registry import job_named
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.run.arms import Progress
from guard.store.store import Store


@dataclass
class Searches:
    found: list[Search] = field(default_factory=list)
    """One for each job that was held, and for each approved job whose lock the patch changes."""
    failed: dict[str, GuardError] = field(default_factory=dict)
    """By the job's name. One job's mistake does not stop the search for the others."""

    @property
    def patched(self) -> list[tuple[Job, Candidate]]:
        return [(each.job, candidate) for each in self.found if (candidate := each.patched)]

    @property
    def exit_codes(self) -> list[int]:
        errors = [error.exit_code for error in self.failed.values()]
        return [*(each.best.receipt.exit_code for each in self.found), *errors]


def search_all(config: Config, progress: Progress, tell: Tell) -> Searches:
    if not config.file.jobs:
        raise InputError(f"{config.path}: there is no job. Add a [jobs.NAME] table.")
    searches = Searches()
    files: dict[str, bytes] = {}
    judged_on: list[tuple[Search, dict[str, bytes]]] = []
    for name in config.file.jobs:
        try:
            job, latest = job_named(config, name), Store(config, name).latest()
            if not latest:
                raise InputError(f"{name} has not been checked. Run: {check_command(config, name, [])}")
            if latest[1].verdict is Verdict.APPROVE:
                judged_on.append((Search(job, *latest), {}))
                continue
            tell(f"{name}:")
            found = search(config, job, progress, tell, files)
            files = files | (found.patched.files if found.patched else {})
            judged_on.append((found, files))
        except GuardError as error:
            searches.failed[name] = error
    for found, seen in judged_on:
        try:
            _try_on_whole_patch(config, found, seen, files, progress, tell)
        except GuardError as error:
            searches.failed[found.job.name] = error
        if found.known or found.tries or found.again:
            searches.found.append(found)
    return searches


def _try_on_whole_patch(
    config: Config,
    found: Search,
    seen: dict[str, bytes],
    whole: dict[str, bytes],
    progress: Progress,
    tell: Tell,
) -> None:
    """Only if the job's lock differs between the files that it was judged on and those of the whole patch."""
    own = found.patched or Candidate("today's policy", {}, JobFiles())
    job = own.launched(found.job)

    def lock(files: dict[str, bytes]) -> str:
        return Snapshot(job, Proposal(earlier=files)).locks(config)[1].id

    if seen == whole or lock(seen) == lock(whole):
        return
    tell(f"{job.name}: the remedies for other jobs change its policy, so it is tried on the whole patch.")
    # Its own edits are in those files already, and a later remedy may have changed them.
    remedies = tuple(replace(each, edit=lambda job_files: {}) for each in own.remedies)
    candidate = replace(own, base={}, live=JobFiles(whole), remedies=remedies)
    found.again = tried(config, found.job, found.held, candidate, progress)
