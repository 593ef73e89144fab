"""From a check's evidence to its ledger, with a reason and a next step for each open row. It has no I/O and no clock.

Nothing here can approve a job: `guard.core.proof` judges the ledger that is made here.
"""
