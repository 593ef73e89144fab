"""What the first release hashed into every lock, besides the operator's side.

Its receipts are found by their lock's id, so these never change, however the guard's own probes do.
"""

FIXTURE_FILES = (
    "sha256:97e031754d2a95dd81a5c790524386509d3039b5df74eb1d2140e0319add1cbd",
    "sha256:1dfa1054223f31ac4d797d677af3fae15ce4be33e87d5cfd5f1c267c2df0a012",
    "sha256:fce79a7e784ede5dee767930e8905d1d6328f5647a46fd4c904f26e778391da9",
    "sha256:b23d7aacc59aeb76c4a41854ea0f72ce468d0701d6be081159224ff161a89526",
)
PROGRAMS = frozenset({"cat", "curl", "getent", "grep", "head", "ln", "python3", "sh", "tee", "wget"})
"""Which of these the job has is part of its platform."""
