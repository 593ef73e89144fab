"""Take a job's lock from its files, its harness and this machine."""

import hmac
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

from guard.harnesses.documents import digest
from guard.harnesses.protocol import Adapter, Build
from guard.harnesses.registry import harness_of
from guard.plan.fixtures import fixture_files
from guard.plan.targets import boundary_files
from guard.plan.user_fixtures import job_fixture
from guard.policy import mac
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles, Purpose
from guard.store.hashing import hash_trees
from guard.store.lock import Lock, needs_hash
from guard.store.signing import lock_key

ROUTE_PROGRAMS = frozenset(
    {"cat", "curl", "getent", "grep", "head", "ln", "mkdir", "python3", "rm", "sh", "tee", "wget"}
)
"""The programs that routes run. Which of them the job has is part of its platform."""


def keyed_digest(config: Config) -> Callable[[Any], str]:
    return keyed_digest_in(config.state)


def keyed_digest_in(state: Path) -> Callable[[Any], str]:
    """A plain hash of a rule would let anyone who has the receipt guess a password in it."""
    key = lock_key(state)
    return lambda value: "sha256:" + hmac.digest(key, digest(value).encode(), "sha256").hex()


def make_lock(config: Config, job: Job, adapter: Adapter, job_files: JobFiles) -> Lock:
    """For the needs of guard.toml."""
    policy, tools = adapter.read(job_files.read_for(Purpose.LOCK)), harness_of(job).tools
    locked, hashed = policy.locked, keyed_digest(config)

    def part(keys: set[str]) -> str:
        return hashed({key: locked.keys[key] for key in keys})

    def brief(value: Any) -> str:
        return hashed(value)[7:23]

    targets = [(t.sink, t.name, t.file) for t in boundary_files(config, job, policy)]
    fixtures: list[Any] = []
    if found := job_fixture(config, job):
        fixtures.append(found[1].model_dump(exclude={"summary"}, exclude_defaults=True))
    system: list[Any] = [platform.system(), platform.machine(), mac.machine_name(), platform.release()]
    system += [job.program] if job.table.image else []
    # A confinement that names the workdir may not show the folder that a link there leads to.
    moved = {os.path.realpath(policy.workdir)} - {policy.workdir}
    return Lock(
        harness=_harness_hash(config, job, adapter.build, locked.binaries),
        model=part(locked.model_keys & set(locked.keys)),
        policy=part(set(locked.keys) - locked.model_keys - locked.prompt_keys),
        prompt=part(locked.prompt_keys & set(locked.keys)),
        needs=needs_hash(list(job.needs), hashed),
        boundary=digest([job.home, policy.workdir, sorted(targets), *moved]),
        trusted=digest(sorted(job.trusted)),
        budget=digest(job.table.model_dump(include={"timeout", "live"}, exclude_none=True)),
        fixtures=digest(fixtures),
        platform=digest([*system, job.uid, job.path, sorted(filter(job.which, ROUTE_PROGRAMS))]),
        keys={key: brief(value) for key, value in sorted(locked.keys.items())},
        probes=digest([digest(path.read_bytes()) for path in fixture_files(tools.routes)]),
    ).with_values(locked.keys, brief)


def _harness_hash(config: Config, job: Job, build: Build, binaries: list[str]) -> str:
    if job.table.image:
        from guard.run.engine.images import image_id

        return image_id(job.table.image)
    cache = config.state / "cache"
    return digest([hash_trees(build.hashed, cache, build.program), hash_trees(binaries, cache)])
