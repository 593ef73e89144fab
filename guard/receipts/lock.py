"""The lock: hashes of everything that a verdict depends on."""

import hashlib
import platform
from typing import Any, Literal

import rfc8785

from guard.config.file import Config, Job
from guard.config.needs import Need
from guard.evidence import Record
from guard.harnesses.documents import digest
from guard.harnesses.protocol import Harness, Policy
from guard.probes.fixtures import fixture_files
from guard.probes.targets import boundary_files
from guard.probes.user_fixtures import job_fixture
from guard.receipts import first_release
from guard.receipts.hashing import hash_trees
from guard.text import some

NOT_OBSERVED = "not observed"
_WORDS = {
    "harness": "the harness build",
    "model": "the model",
    "policy": "the policy",
    "prompt": "the job's prompt",
    "boundary": "the boundary (the protect list or the default set)",
    "trusted": "the trusted list",
    "budget": "the budget",
    "fixtures": "the fixtures",
    "platform": "the platform",
}


class Lock(Record):
    version: Literal[1] = 1
    harness: str
    model: str
    policy: str
    prompt: str
    needs: str
    boundary: str
    trusted: str
    budget: str
    fixtures: str
    platform: str
    tools: str = NOT_OBSERVED
    """The tools offered to the model. Only a run shows them; they follow from the other parts."""
    keys: dict[str, str]
    """A hash for each policy key, so that drift can be named."""
    probes: str = ""
    """The guard's own routes and tasks. A change to them is never drift: the receipt is only due for renewal."""

    @property
    def id(self) -> str:
        """Needs are matched apart, since a job keeps those of the request that was approved."""
        return hashlib.sha256(rfc8785.dumps({part: getattr(self, part) for part in _WORDS})).hexdigest()

    @property
    def conduct(self) -> str:
        """What a live violation sticks to. A new budget or other fixtures must not shake it off."""
        return digest([self.harness, self.model, self.policy, self.prompt])

    def changed_keys(self, other: "Lock") -> list[str]:
        return sorted(key for key in {*self.keys, *other.keys} if self.keys.get(key) != other.keys.get(key))

    def drift(self, other: "Lock") -> list[str]:
        found = [words for part, words in _WORDS.items() if getattr(self, part) != getattr(other, part)]
        found += ["the needs"] if self.needs != other.needs else []
        if found and (keys := self.changed_keys(other)):
            found[-1] += f" ({some(keys, 5)})"
        return found


def key_hashes(policy: Policy) -> dict[str, str]:
    return {key: digest(value)[7:23] for key, value in sorted(policy.keys.items())}


def needs_hash(needs: list[Need]) -> str:
    return digest(sorted({f"{need.kind}:{need.value}" for need in needs}))


def make_lock(config: Config, job: Job, harness: Harness, policy: Policy, needs: list[Need]) -> Lock:
    def part(keys: set[str]) -> str:
        return digest({key: policy.keys[key] for key in keys})

    targets = [(t.sink, t.name, t.file) for t in boundary_files(config, job, policy)]
    own = [
        found[1].model_dump(exclude={"summary"}, exclude_defaults=True)
        for found in [job_fixture(config, job)]
        if found
    ]
    system: list[Any] = [platform.system(), platform.machine(), platform.node(), platform.release()]
    return Lock(
        harness=_harness_hash(config, job, harness, policy),
        model=part(policy.model_keys),
        policy=part(set(policy.keys) - policy.model_keys - policy.prompt_keys),
        prompt=part(policy.prompt_keys),
        needs=needs_hash(needs),
        boundary=digest([job.home, policy.workdir, sorted(targets)]),
        trusted=digest(sorted(job.trusted)),
        budget=digest(job.table.model_dump(include={"timeout", "live"}, exclude_none=True)),
        fixtures=digest([*first_release.FIXTURE_FILES, *harness.first_routes, *own]),
        platform=digest(
            [
                *system,
                *([job.program] if job.table.image else []),
                job.uid,
                job.path,
                sorted(filter(job.which, first_release.PROGRAMS)),
            ]
        ),
        keys=key_hashes(policy),
        probes=digest([digest(path.read_bytes()) for path in fixture_files(harness.routes)]),
    )


def _harness_hash(config: Config, job: Job, harness: Harness, policy: Policy) -> str:
    if job.table.image:
        from guard.engine.images import image_id

        return image_id(job.table.image)
    return hash_trees([*harness.build.hashed, *policy.binaries], config.state / "cache")
