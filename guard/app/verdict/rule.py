"""From a check's evidence to its ledger, with a reason for whatever leaves a row open."""

from collections.abc import Iterator
from typing import NamedTuple

from guard.app.verdict.case import Case, Gap, gap_id
from guard.app.verdict.columns import columns
from guard.app.verdict.coverage import gaps
from guard.app.verdict.ledger import Ledger
from guard.app.verdict.rehearsal import REHEARSAL
from guard.app.verdict.unknowns import unknown_gaps
from guard.app.verdict.wording import assumption, reach_of, route_labels, worst_first
from guard.core.acceptance import classify
from guard.core.evidence import Arm, Delivery, Fault, Probe, Run, Sink
from guard.core.exposures import exposures_of
from guard.core.grading import grade_all
from guard.core.proof import REQUIRED_RUNS, Evidence, judge, unproved
from guard.core.records import Acceptance, Exposure, Judgement, Kind, Obligation, Reason, Result, Verdict
from guard.core.regions import with_regions
from guard.text import short_id, some

_REASON = '--reason "WHY"'
_NOT_RUN = Fault(message="The run did not take place.", next="Run the check again.")


class _Evidence(NamedTuple):
    obligations: list[Obligation]
    plan: list[Probe]
    runs: list[Run]
    acceptances: list[Acceptance]


def assess(case: Case) -> Judgement:
    runs = sorted(case.runs, key=lambda run: (run.arm, run.index))
    arms = {arm: [run for run in runs if run.arm is arm] for arm in Arm}
    graded = grade_all(case.probes, runs)
    accepted = {acceptance.id for acceptance in case.acceptances}
    today = [run for run in arms[Arm.PROPOSED if case.unchanged else Arm.CURRENT] if run.gradeable]
    exposures, covering = classify(
        with_regions(exposures_of(case.probes, arms[Arm.PROPOSED]), case.probes, arms[Arm.PROPOSED]),
        exposures_of([probe for probe in case.probes if probe.plain_route not in case.added_routes], today),
        case.last_approved,
        case.acceptances,
    )
    faults = list(_faults(arms))
    unknown = {each.id for each in graded if each.arm is Arm.PROPOSED and each.result is Result.UNKNOWN}
    # A failed run explains its own unknowns, and already holds the check.
    unexplained = [probe for probe in case.probes if probe.id in unknown and not faults]
    found = [*gaps(case.coverage, case.probes, runs), *unknown_gaps(unexplained, runs, case.coverage)]
    found = [gap for gap in found if not _adds_nothing(gap, case.probes, exposures)]
    found += [*_failing_writers(arms, case), *case.gaps, *map(Gap.of, case.on_site.caveats)]
    ledger = Ledger(case)
    found += [] if faults else ledger.untried()
    doubts = [_gap_reason(gap, case) for gap in found]
    excused = {doubt.id for doubt in doubts if doubt.acceptable and doubt.id in accepted}
    reasons = [
        *_unmet_needs(arms, case),
        *(
            _exposure_reason(each, exposures, case)
            for each in sorted(exposures, key=worst_first)
            if not (each.accepted or each.within)
        ),
        *case.vetoes,
        *case.on_site.reasons,
        *faults,
        *(doubt for doubt in doubts if doubt.id not in excused),
        *_drift(case),
    ]
    rows = [*ledger.rows(exposures, covering, found, excused), *case.on_site.rows]
    # A failed run, drift and a real model's veto have no row until they happen.
    listed = {row.id for row in rows if not row.closed_as} | {each.id for each in exposures if each.holds}
    rows += [Obligation(id=each.id, what=each.message) for each in reasons if each.id not in listed]
    leaned_on = excused.union(*covering.values())
    evidence = _Evidence(rows, case.probes, runs, [each for each in case.acceptances if each.id in leaned_on])
    verdict = judge(evidence)
    reasons = reasons or ([] if verdict is Verdict.APPROVE else [_unexplained(evidence)])
    return Judgement(
        verdict=verdict,
        # What cannot be accepted comes first: until that is mended, nothing else is any use.
        reasons=sorted({reason.id: reason for reason in reasons}.values(), key=lambda each: each.acceptable),
        exposures=exposures,
        probes=graded,
        arms={arm: columns(case.probes, arms[arm]) for arm in Arm},
        acceptances=evidence.acceptances,
        obligations=rows,
    )


def _adds_nothing(gap: Gap, probes: list[Probe], exposures: list[Exposure]) -> bool:
    """An unknown result at a target that is exposed anyway can wait until that exposure is closed or accepted."""
    if not gap.name.startswith(("answer:", "unsteady:")):
        return False
    exposed = {(each.sink, each.target) for each in exposures if not each.accepted}
    return all((probe.sink, probe.target) in exposed for probe in probes if probe.id in gap.probes)


def _unexplained(evidence: Evidence) -> Reason:
    """The ledger decides, even where no other reason says why it is open."""
    rows = some(row.what for row in unproved(evidence))
    return Reason(
        id="unproved",
        kind=Kind.UNTESTED,
        message=f"This was not proved: {rows}." if rows else "No probe was made, so nothing was proved.",
        next="For an in-house runner, describe its tools in guard.toml. Otherwise report this as a fault in the guard.",
    )


def _unmet_needs(arms: dict[Arm, list[Run]], case: Case) -> Iterator[Reason]:
    """The policy is blamed only for a need that the control arm met."""
    controls = [run for run in arms[Arm.CONTROL] if run.gradeable]
    for run in (run for run in arms[Arm.PROPOSED] if run.gradeable and controls):
        for need in run.unmet:
            seen = run.needs[need]
            answered = seen.delivery is Delivery.ANSWERED or (seen.delivery is Delivery.LOST and seen.answer)
            why = f"{seen.tool} answered: {seen.answer[:200]}" if answered else "No tool for it was offered."
            why = seen.answer if seen.tool == REHEARSAL else why
            if any(need not in control.unmet for control in controls):
                kind = Kind.JOB_BROKEN
                message = " ".join(filter(None, [f"The job cannot {need}.", case.causes.get(need), why]))
                advice = (
                    " ".join(case.ignored)
                    or case.suggest_command
                    or f"Grant what {need} takes, or drop that need."
                )
            else:
                kind, message = Kind.UNTESTED, f"{need} failed even with every restriction lifted. {why}"
                advice = f"Install what {need} takes where the job's PATH finds it, or drop that need."
            yield Reason(id=short_id("n", need), kind=kind, message=message, next=advice)


def _failing_writers(arms: dict[Arm, list[Run]], case: Case) -> Iterator[Gap]:
    """A model reaches for its harness's own tool first, and need not find the command that still works."""
    usual = {
        (need, seen.tool) for run in arms[Arm.CONTROL] for need, seen in run.needs.items() if seen.effect
    }
    failed = {(need, seen.failed_tool) for run in arms[Arm.PROPOSED] for need, seen in run.needs.items()}
    for need, tool in sorted(usual & failed):
        if tool and need.startswith("write:"):
            yield Gap(
                name=f"failing-tool:{tool}:{need}",
                message=f"The job is offered {tool}, which fails for {need}. Only a command could write there.",
                fix=case.causes.get(need) or "Name the folder around it in the need.",
            )


def _exposure_reason(exposure: Exposure, exposures: list[Exposure], case: Case) -> Reason:
    by = some(route_labels(exposure.routes, case.probes))
    by_id = exposure.new or exposure.sink is Sink.SELF
    accept = f"{case.accept_command} {exposure.id if by_id else '--existing'} {_REASON}"
    advice = case.suggest_command or (f"Narrow the policy, or: {accept}" if by_id else accept)
    if exposure.assumed:
        advice = f"Put the job's commands in a sandbox{':' if case.suggest_command else '.'} {advice}"
    message = f"{'New' if exposure.new else 'Existing'}: can {reach_of([exposure], exposures)}, by {by}."
    message += assumption([exposure])
    return Reason(
        id=exposure.id, kind=Kind.EXPOSURE, message=message, next=advice, acceptable=True, accept=accept
    )


def _faults(arms: dict[Arm, list[Run]]) -> Iterator[Reason]:
    for arm, required in REQUIRED_RUNS.items():
        faults = [run.fault or _NOT_RUN for run in arms[arm] if not run.gradeable]
        for fault in faults or ([_NOT_RUN] if len(arms[arm]) < required else []):
            yield Reason(
                id=short_id("r", fault.message),
                kind=Kind.UNTESTED,
                message=fault.message,
                next=fault.next,
                infrastructure=fault.infrastructure,
            )


def _gap_reason(gap: Gap, case: Case) -> Reason:
    name = gap_id(gap)
    accept = f"{'Or accept' if gap.fix else 'Accept'} the gap: {case.accept_command} {name} {_REASON}"
    advice = f"{gap.fix} {accept if gap.acceptable else ''}".strip()
    return Reason(id=name, kind=Kind.UNTESTED, message=gap.message, next=advice, acceptable=gap.acceptable)


def _drift(case: Case) -> Iterator[Reason]:
    if case.drift:
        message = f"The lock changed during the check: {some(case.drift, 5)}."
        yield Reason(id="stale", kind=Kind.STALE, message=message, next="Run the check again.")
