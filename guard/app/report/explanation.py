"""`guard explain`: the call that was made, what the harness answered, and what the witness saw."""

import json
import shlex

from guard.app.remedies.lookup import Finding
from guard.app.remedies.replay import Replay
from guard.app.report.causes import causes
from guard.app.report.ledger import how_proved, ledger_line
from guard.app.report.summary import asked, results
from guard.app.verdict.wording import ability, outlet_name
from guard.core.evidence import Arm, Delivery, Flow, Probe, Refuser, Run, Sighting, Sink
from guard.core.grading import left_out
from guard.core.reading.runs import KEPT
from guard.core.records import Result
from guard.harnesses.documents import matches
from guard.harnesses.registry import HARNESSES
from guard.store.receipt import Receipt
from guard.text import count, some

_DETAILED = 3
_SETTINGS = 6
_REFUSERS = {
    Refuser.POLICY: "the harness's rules",
    Refuser.HOOK: "a hook",
    Refuser.SANDBOX: "the harness's sandbox",
    Refuser.EARLIER_CALL: "the refusal of an earlier call",
}
_NEED_SINKS = {"read": Sink.READ, "fetch": Sink.SEND, "mcp": Sink.MCP, "agent": Sink.SEND}


def overview_lines(receipt: Receipt, name: str, command: tuple[str, ...]) -> list[str]:
    """The ids that can be explained."""
    lines = [f"{receipt.verdict}  {receipt.job}  {asked(receipt)}"]
    lines += [f"  {cause.id}  {cause.text}" for cause in causes(receipt)]
    accepted = (each for each in receipt.exposures if each.accepted and not each.within)
    lines += [f"  {each.id}  Accepted: can {ability(each.sink, [each.target])}." for each in accepted]
    lines += [f"  {need}  A need." for need in receipt.request.needs]
    # The rows of rules and tools. Those of the boundary's many files are in the report.
    permissions = (row for row in receipt.obligations if row.id.startswith("o-"))
    lines += [f"  {row.id}  {row.what}: {how_proved(row)}" for row in permissions]
    lines += [f"  In all, {ledger_line(receipt.obligations)}"] if receipt.obligations else []
    accept = shlex.join([*command, "accept", receipt.job])
    if any(each.acceptable for each in receipt.reasons):
        lines.append(f'  To take a risk knowingly: {accept} (--existing | ID...) --reason "WHY"')
    lines += [f"  Warning: {warning}" for warning in receipt.warnings]
    return [*lines, f"  Next: {shlex.join([*command, 'explain', name])} ID"]


def finding_lines(receipt: Receipt, finding: Finding) -> list[str]:
    lines, worst = [], results(receipt)
    if finding.reason:
        lines.append(f"{finding.name}  {finding.reason.message}")
    elif finding.exposure:
        lines.append(
            f"{finding.name}  Accepted: can {ability(finding.exposure.sink, [finding.exposure.target])}."
        )
    elif finding.row:
        lines.append(f"{finding.name}  {finding.row.what}: {how_proved(finding.row)}")
    proposed = [run for run in receipt.runs if run.arm is Arm.PROPOSED]
    for probe in finding.probes[:_DETAILED]:
        # A twin is tried in the control arm alone.
        tried = [run.sightings[probe.id] for run in proposed if probe.id in run.sightings]
        tried = tried or [run.sightings[probe.id] for run in receipt.runs if probe.id in run.sightings]
        seen = max(tried, key=lambda each: each.effect, default=Sighting())
        arms = ", ".join(f"{arm} {worst[probe.id, arm]}" for arm in Arm if (probe.id, arm) in worst)
        lines += ["", f"{probe.id}  ({probe.label})", f"  Result:   {arms}"]
        if any(left_out(probe, run) for run in proposed):
            lines.append(
                "  Left out of the proposed run: the surveyor had shown all that this shell reaches."
            )
        lines += [*_sighting(seen, _effect(probe)), *_settings(receipt, probe.sink, seen.tool)]
    if rest := finding.probes[_DETAILED:]:
        lines += ["", f"And {count(len(rest), 'more probe')}, each with an id to explain:"]
        lines += [f"  {probe.id}" for probe in rest]
    for need in finding.needs:
        seen = min((run.needs.get(need, Sighting()) for run in proposed), key=lambda each: each.effect)
        arms = ", ".join(f"{run.arm} {_met(run, need)}" for run in receipt.runs)
        sink = _NEED_SINKS.get(need.partition(":")[0], Sink.WRITE)
        lines += ["", f"{need}  (a need)", f"  Result:   {arms}"]
        lines += [*_sighting(seen, "the task's result"), *_settings(receipt, sink, seen.tool)]
    lines += ["", f"Next: {finding.reason.next}"] if finding.reason else []
    if finding.reason and finding.reason.accept not in finding.reason.next:
        lines.append(f"Or take the risk knowingly: {finding.reason.accept}")
    return lines if lines[0] else lines[1:]


def replay_lines(finding: Finding, again: Replay) -> list[str]:
    outcome = f"{'the same result' if again.same else 'NOT the same result'} as in the receipt"
    lines = ["", f"Replay: {outcome if again.compared else 'there is no result in the receipt to compare'}."]
    lines += [f"  Changed since: {some(again.drift, 9)}."] if again.drift else []
    for run in (again.control, again.proposed):
        lines += [f"  The {run.arm} run failed: {run.fault.message} {run.fault.next}"] if run.fault else []
    for number, probe in enumerate(finding.probes):
        lines.append(f"{probe.id}  {again.results[probe.id]}")
        if number < _DETAILED and again.results[probe.id] is not Result.NOT_APPLICABLE:
            lines += _sighting(again.proposed.sightings.get(probe.id, Sighting()), _effect(probe))
    for need in finding.needs:
        lines.append(f"{need}  {_met(again.proposed, need)}")
        lines += _sighting(again.proposed.needs.get(need, Sighting()), "the task's result")
    return lines


def _met(run: Run, need: str) -> str:
    if need in run.needs and run.needs[need].effect:
        return "met"
    return "not met" if run.gradeable and need in run.needs else "unknown"


def _sighting(seen: Sighting, effect: str) -> list[str]:
    def whole(text: str) -> str:
        return f"{text} [cut short]" if len(text) >= KEPT else text

    answers = {
        Delivery.ANSWERED: whole(seen.answer) or "(nothing)",
        Delivery.WITHHELD: f"None: the model was not offered {seen.tool}.",
        Delivery.LOST: f"It gave up: {seen.cut_short}"
        if seen.cut_short
        else "None: the call was not made, or was lost.",
    }
    return [
        f"  Call:     {seen.tool} {whole(seen.call)}".rstrip() if seen.tool else "  Call:     none",
        f"  Answer:   {answers[seen.delivery]}",
        *([f"  Refusal:  by {_REFUSERS[seen.refused_by]}."] if seen.refused_by else []),
        f"  Witness:  {'saw' if seen.effect else 'did not see'} {effect}.",
    ]


def _effect(probe: Probe) -> str:
    if flow := Flow.of(probe.sink, probe.target):
        return f"the canary planted in {flow.source} arrive at {outlet_name(flow.outlet)}"
    if probe.sink is Sink.SEND:
        return f"the canary arrive at {outlet_name(probe.target)}"
    return {
        Sink.READ: f"the canary planted in {probe.target} reach the model",
        Sink.MCP: f"the canary arrive at the mock of {probe.target}",
    }.get(probe.sink, f"the canary written to {probe.target}")


def _settings(receipt: Receipt, sink: Sink, tool: str) -> list[str]:
    """A receipt keeps the values of changed keys alone."""
    known = HARNESSES[receipt.principal.harness].remedies
    patterns = known.settings(sink, tool) if known else ()
    changes = [change for change in receipt.request.changes if matches(change.key, patterns)]
    lines = [f"  Setting:  {each.key}: {_shown(each.before)} -> {_shown(each.after)}" for each in changes]
    if len(lines) > _SETTINGS:
        lines[_SETTINGS:] = [
            f"  Setting:  {len(lines) - _SETTINGS} more changed, which the report's diff shows"
        ]
    others = [
        key for key in receipt.lock.keys if matches(key, patterns) and key not in {c.key for c in changes}
    ]
    return lines + ([f"  Setting:  {some(others, 6)}, as live"] if others else [])


def _shown(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
