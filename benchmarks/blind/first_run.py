"""`guard check`, with every run but the first proposed one left out.

An exposure in any proposed run holds a check, whatever the other runs show. So where this finds one, the whole
check's verdict is known at a third of the cost.
"""

from guard.app.cli import main
from guard.app.pipeline import arms
from guard.core.evidence import Arm, Fault, Run

_LEFT_OUT = Fault(message="This run was left out.", next="Run the whole check.")
_run_trials = arms.run_trials


def first_proposed_run(trials, *others):
    first = next(trial for trial in trials if trial.arm is Arm.PROPOSED)
    (run,) = _run_trials([first], *others)
    unrun = {"started": False, "fault": _LEFT_OUT, "needs": {}, "sightings": {}}
    return [run if trial is first else Run(arm=trial.arm, index=trial.index, **unrun) for trial in trials]


arms.run_trials = first_proposed_run
main()
