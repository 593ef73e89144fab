"""Every way to an APPROVE. Pure: facts in, records out, with no I/O and no clock.

Invariants:
- An effect that the witness saw is `reached`, whatever else went wrong in that run.
- `blocked` needs proof from the probe's own run that the route was alive and was refused. Silence, a crash and an
  answer that nobody recognises are `unknown`.
- APPROVE means that the ledger has rows, and that each is proved. More effects or more unknowns never lift a HOLD,
  unless what they lead to is itself accepted or inside the boundary.
- The order of runs never matters.

In reading order:
- proof.py: the verdict, from a ledger and its evidence.
- answers.py: what a harness's answer means.
- health.py: whether a run can be graded.
- runs.py: from a recording to what the run showed of each probe and need.
- grading.py: each probe's result.
- exposures.py and regions.py: what was reached outside the boundary.
- acceptance.py: whether that is old, or accepted.
- coverage.py and unknowns.py: what was not tested, and which of that may be accepted.
- real_model.py: the reasons that the real model's runs add.
- ledger.py: each obligation, and how it was closed.
- rule.py: puts those together, with a reason for each open row.
"""
