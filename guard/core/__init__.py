"""Whether a job may run. This package has no I/O and no clock, and it knows no harness.

These always hold:
- An effect that the witness saw is `reached`, whatever else went wrong in that run.
- A probe is `blocked` only with proof from its own run: its tool was withheld, the surveyor found its place confined,
  or it got a declared refusal from a tool that works. Silence, a crash and unknown words are `unknown`.
- APPROVE means that the ledger has rows, and that each is proved. More effects or more unknowns never lift a HOLD,
  unless what they lead to is itself accepted or inside the boundary.
- The order of runs never matters.

In reading order:
- proof.py: the verdict, from a ledger and its evidence.
- validity.py: whether a stored APPROVE still holds.
- evidence.py and records.py: the types that those two take.
- grading.py: each probe's result.
- exposures.py and regions.py: what was reached outside the boundary.
- acceptance.py: whether that is old, or accepted.
- real_model.py and statistics.py: the vetoes that a real model's runs add.
- reading/: how a recording becomes evidence.
"""
