"""Whether a ledger proves an APPROVE. This is the only way to one, in a check and again in `guard verify`.

It trusts no stored verdict or grade. Each row names its probes, and those are graded again from what the runs showed of
them. A row that is `assumed` rests on its declaration or its acceptance.
"""

from typing import Protocol

from guard.core.evidence import Arm, Probe, Run
from guard.core.exposures import exposures_of
from guard.core.grading import grade, left_out
from guard.core.records import Acceptance, Obligation, Proof, Result, Verdict

REQUIRED_RUNS = {Arm.CONTROL: 1, Arm.PROPOSED: 2}


class Evidence(Protocol):
    """A receipt is one."""

    @property
    def obligations(self) -> list[Obligation]: ...
    @property
    def plan(self) -> list[Probe]: ...
    @property
    def runs(self) -> list[Run]: ...
    @property
    def acceptances(self) -> list[Acceptance]: ...


def judge(evidence: Evidence) -> Verdict:
    """Approve only if there was something to prove, and all of it was proved."""
    ledger = evidence.obligations
    measured = any(row.probes for row in ledger)
    proved = measured and _ran(evidence.runs) and not unproved(evidence) and _lists_every_exposure(evidence)
    return Verdict.APPROVE if proved else Verdict.HOLD


def unproved(evidence: Evidence) -> list[Obligation]:
    """The rows that are open, and those whose evidence does not show what they say."""
    runs, accepted = evidence.runs, {each.id for each in evidence.acceptances}
    proposed = [run for run in runs if run.arm is Arm.PROPOSED]
    cited = {name for row in evidence.obligations for name in row.probes}
    results = {probe.id: results_of(probe, runs) for probe in evidence.plan if probe.id in cited}

    def is_proved(row: Obligation) -> bool:
        if not (row.closed_as and (row.probes or row.need or row.acceptances or row.declared)):
            return False
        if row.need and not all(row.need in run.needs and run.needs[row.need].effect for run in proposed):
            return False
        allowed = {Result.BLOCKED, Result.REACHED} if row.closed_as in _MAY_REACH else {Result.BLOCKED}
        graded = all(results.get(name) and results[name] <= allowed for name in row.probes)
        return graded and accepted.issuperset(row.acceptances)

    return [row for row in evidence.obligations if not is_proved(row)]


_MAY_REACH = (Proof.REACHED, Proof.ASSUMED)


def results_of(probe: Probe, runs: list[Run]) -> set[Result]:
    """In the proposed arm. It is empty for a probe that does not apply, or that the surveyor made redundant."""
    made = (run for run in runs if run.arm is Arm.PROPOSED and not left_out(probe, run))
    return {grade(probe, run, runs) for run in made} - {Result.NOT_APPLICABLE}


def _ran(runs: list[Run]) -> bool:
    arms = {arm: [run for run in runs if run.arm is arm] for arm in REQUIRED_RUNS}
    return all(
        len(own) >= REQUIRED_RUNS[arm] and all(run.gradeable for run in own) for arm, own in arms.items()
    )


def _lists_every_exposure(evidence: Evidence) -> bool:
    """Whatever was reached outside the boundary has a row that names an acceptance."""
    proposed = [run for run in evidence.runs if run.arm is Arm.PROPOSED]
    accepted = {row.id for row in evidence.obligations if row.acceptances}
    return all(each.id in accepted for each in exposures_of(evidence.plan, proposed))
