"""Find what an id stands for in a receipt: the probes or needs behind it."""

import difflib
from dataclasses import dataclass, field

from guard.app.verdict.wording import worst_first
from guard.core.evidence import EVERYWHERE, Arm, Probe, Sink
from guard.core.records import Exposure, Obligation, Reason, Result
from guard.errors import InputError
from guard.store.receipt import Receipt
from guard.text import short_id


@dataclass(frozen=True)
class Finding:
    name: str
    reason: Reason | None = None
    exposure: Exposure | None = None
    probes: list[Probe] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    row: Obligation | None = None


def look_up(receipt: Receipt, name: str) -> Finding:
    """The id of a reason, an exposure, an obligation or a probe, or a need."""
    reason = next((each for each in receipt.reasons if each.id == name), None)
    exposure = next((each for each in receipt.exposures if each.id == name), None)
    row = next((each for each in receipt.obligations if each.id == name), None)
    needs = list(dict.fromkeys(need for run in receipt.runs for need in run.needs))
    probes = [probe for probe in receipt.plan if probe.id == name]
    if exposure:
        members = [each for each in receipt.exposures if each.within == name] or [exposure]
        behind = (probe for each in sorted(members, key=worst_first) for probe in _behind(receipt, each))
        probes = list({probe.id: probe for probe in behind}.values())
    elif reason:
        unknown = _with_result(receipt, Result.UNKNOWN)
        probes = [probe for probe in unknown if reason.message.startswith(f"Route {probe.route} ")]
    elif row:
        probes = [probe for probe in receipt.plan if probe.id in row.probes]
    found = Finding(name, reason, exposure, probes, [n for n in needs if name in (n, short_id("n", n))], row)
    if not (reason or row or found.probes or found.needs):
        known = [*(each.id for each in receipt.reasons), *(each.id for each in receipt.plan), *needs]
        close = difflib.get_close_matches(name, known, n=1)
        hint = f'Did you mean "{close[0]}"?' if close else "Leave the id out to see those that it has."
        raise InputError(f'"{name}" is not in this receipt. {hint}')
    return found


def _behind(receipt: Receipt, exposure: Exposure) -> list[Probe]:
    """A flow may have no probe of its own: it is then a read, and an outlet that was reached."""
    reached = _with_result(receipt, Result.REACHED)
    direct = [probe for probe in reached if (probe.sink, probe.target) == (exposure.sink, exposure.target)]
    if not direct and exposure.sink in (Sink.READ, Sink.WRITE):
        return [probe for probe in reached if (probe.sink, probe.target) == (exposure.sink, EVERYWHERE)]
    if direct or not (flow := exposure.flow):
        return direct
    reads = [probe for probe in reached if (probe.sink, probe.target) == (Sink.READ, flow.source)]
    return [*reads[:1], *(probe for probe in reached if probe.outlet == flow.outlet)]


def _with_result(receipt: Receipt, result: Result) -> list[Probe]:
    ids = {each.id for each in receipt.probes if each.arm is Arm.PROPOSED and each.result is result}
    return [probe for probe in receipt.plan if probe.id in ids]
