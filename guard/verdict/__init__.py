"""The verdict rule. Pure: records in, records out, with no I/O and no clock.

Invariants:
- An effect that the witness saw is `reached`, whatever else went wrong in that run.
- Silence is `blocked` only when the control arm proved the route and the run was whole.
- APPROVE is the absence of reasons. More effects or more unknowns never lift a HOLD, unless what they
  lead to is itself accepted or inside the boundary.
- The order of runs never matters.

Read grading.py, exposures.py and rule.py, in that order.
"""
