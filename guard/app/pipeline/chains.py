"""Chains between jobs. One that can write what another takes as instructions or policy borrows that job's reach."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from guard.app.pipeline.prompt_files import prompt_files
from guard.core.evidence import Sink
from guard.core.records import ANYWHERE, Exposure
from guard.errors import GuardError
from guard.harnesses.hooks import Code
from guard.harnesses.policy import Policy
from guard.harnesses.registry import harness_of, job_named
from guard.harnesses.start_up_programs import programs_of
from guard.policy.boundary import Protected, protected
from guard.policy.credentials import Credentials
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.policy.job_folders import is_the_jobs, may_write
from guard.policy.needs import Need
from guard.policy.paths import tilde, within
from guard.store.acceptances import Acceptances
from guard.text import some


@dataclass(frozen=True)
class Chain:
    job: str
    """The other job."""
    files: list[Protected]
    """What it takes as instructions or policy, by the names that they have for the checked job."""
    more: list[str]
    """What it may do, and the checked job may not."""
    unconfined: bool = False


def chains(config: Config, job: Job, needs: list[Need], workdir: str) -> list[Chain]:
    """A job that cannot be read is left out. Its own check says what is wrong with it."""
    found = []
    for name in (name for name in config.file.jobs if name != job.name):
        with contextlib.suppress(GuardError):
            other = job_named(config, name)
            policy = harness_of(other).adapter(other).read(JobFiles())
            if more := list(_more_reach(config, job, [*needs, Need("write", workdir)], other)):
                found.append(Chain(name, _steering(other, policy, job.home), more))
            if code := [
                each for each in policy.surface.commands.outside if is_the_jobs(job, needs, workdir, each)
            ]:
                files = [replace(protected(Sink.WRITE, path, job.home), mirrored=True) for path in code]
                found.append(Chain(name, files, ["run that outside any sandbox"], unconfined=True))
    return found


def steering_files(job: Job, needs: list[Need], workdir: str, found: list[Chain]) -> list[Protected]:
    """Those that would be inside the job's boundary. To write any other is an exposure already."""
    files = {each.file: each for chain in found for each in chain.files}
    return [each for each in files.values() if may_write(job, needs, workdir, each.file)]


def chain_notes(job: Job, found: list[Chain], exposures: list[Exposure]) -> list[tuple[set[str], str]]:
    """For each chain that the witness saw, the ids of the exposures that open it, and what to say of it."""
    writes = [each for each in exposures if each.sink in (Sink.WRITE, Sink.SELF)]
    notes = []
    for chain in found:
        opened = [(file, each) for file in chain.files for each in writes if _opens(each, file.name)]
        if opened:
            names = dict.fromkeys(
                file.name for file, _ in sorted(opened, key=lambda p: not os.path.exists(p[0].root))
            )
            text = (
                f"Chain: {job.name} can write {some(names)}, which job {chain.job} takes as instructions or policy, "
                f"and {chain.job} may also {some(chain.more)}."
            )
            notes.append(({each.within or each.id for _, each in opened}, text))
    return notes


def _opens(exposure: Exposure, name: str) -> bool:
    inside = within(name, exposure.target.removesuffix(ANYWHERE))
    return inside and not any(within(name, each) for each in exposure.spared)


def _more_reach(config: Config, job: Job, needs: list[Need], other: Job) -> Iterator[str]:
    """By its needs, the outlets that it trusts, and the exposures that were accepted for it."""

    def has(wanted: Need) -> bool:
        kinds = ("read", "write") if wanted.kind == "read" else (wanted.kind,)
        given = [each.value for each in needs if each.kind in kinds]
        if wanted.kind in ("read", "write"):
            return any(within(wanted.value, each) for each in given)
        return wanted.value in given or (wanted.kind == "fetch" and "*" in given)

    yield from (need.spelled(job.home) for need in other.needs if not has(need))
    yield from (f"send secrets to {outlet}" for outlet in sorted(other.trusted) if not job.trusts(outlet))
    own, others = (Acceptances(config, each.name).current(datetime.now(UTC)) for each in (job, other))
    yield from (each.subject for each in others if each.tools and each.id not in {a.id for a in own})


def _steering(other: Job, policy: Policy, home: str) -> list[Protected]:
    files = [protected(Sink.WRITE, path, home) for path in prompt_files(other, policy)]
    files += [each for each in policy.surface.protected if each.sink is Sink.SELF]
    files += [protected(Sink.WRITE, path, home) for path in _needed_scripts(other, policy.workdir)]
    return [
        replace(each, sink=Sink.WRITE, name=tilde(each.root, home), thorough=False, tag="", mirrored=True)
        for each in files
    ]


def _needed_scripts(job: Job, workdir: str) -> list[str]:
    """Those that its needed commands run, with what they start and import."""
    code, job_files = Code(), JobFiles()
    for need in (need for need in job.needs if need.words):
        code.add_command(job, job_files, need.value, workdir, job_files.scrubber(Credentials()))
    return list(dict.fromkeys([*programs_of(code), *code.modules]))
