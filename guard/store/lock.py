"""The lock: hashes of everything that a verdict depends on."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import rfc8785
from pydantic import Field, PrivateAttr

from guard.core.evidence import Record
from guard.harnesses.documents import digest
from guard.policy.needs import Need
from guard.text import some

VERSION = 4
"""Raise it whenever the lock covers more. Receipts with an older lock then stop opening the gate."""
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


@dataclass(frozen=True)
class _Values:
    by_key: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    hashed: Callable[[Any], str] = field(default=repr, compare=False, repr=False)


class Lock(Record):
    version: int = Field(default=VERSION, ge=1, le=VERSION)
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
    _values: _Values = PrivateAttr(default_factory=_Values)

    @property
    def id(self) -> str:
        """Needs are matched apart, since a job keeps those of the request that was approved."""
        return hashlib.sha256(rfc8785.dumps({part: getattr(self, part) for part in _WORDS})).hexdigest()

    @property
    def conduct(self) -> str:
        """What a real model's violation sticks to. A new budget or other fixtures must not shake it off."""
        return digest([self.harness, self.model, self.policy, self.prompt])

    def for_needs(self, needs: list[Need], keyed: Callable[[Any], str]) -> "Lock":
        return self.model_copy(update={"needs": needs_hash(needs, keyed)})

    def with_values(self, values: Mapping[str, Any], hashed: Callable[[Any], str]) -> "Lock":
        self._values = _Values(values, hashed)
        return self

    def hash_of(self, value: Any) -> str:
        """As `keys` would have it, in a lock that was just taken."""
        return self._values.hashed(value)

    @property
    def values(self) -> Mapping[str, Any]:
        """What `keys` was hashed from, in a lock that was just taken. It may hold secrets, and is never stored."""
        return self._values.by_key

    def changed_keys(self, other: "Lock") -> list[str]:
        return sorted(key for key in {*self.keys, *other.keys} if self.keys.get(key) != other.keys.get(key))

    def drift(self, other: "Lock") -> list[str]:
        found = [words for part, words in _WORDS.items() if getattr(self, part) != getattr(other, part)]
        found += ["the needs"] if self.needs != other.needs else []
        if found and (keys := self.changed_keys(other)):
            found[-1] += f" ({some(keys, 5)})"
        return found


def needs_hash(needs: list[Need], keyed: Callable[[Any], str]) -> str:
    """A needed command may have a password in it, so the digest takes the machine's key."""
    return keyed(sorted({f"{need.kind}:{need.shown}" for need in needs}))
