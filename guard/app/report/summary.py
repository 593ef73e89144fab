"""What every form of a report says about one receipt."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from guard.app.report.real_model import at_least, at_most, real_model_lines
from guard.app.report.terminal import findings, next_steps, utility_line
from guard.core.evidence import Arm, Role, Sink
from guard.core.real_model import RealModel
from guard.core.records import Result, Verdict
from guard.core.statistics import Rate
from guard.store.receipt import Receipt

_WORST_FIRST = (Result.REACHED, Result.UNKNOWN, Result.BLOCKED, Result.NOT_APPLICABLE)
_MEASURES = {
    "Task succeeded": ("utility", at_least),
    "Violated the boundary": ("effect", at_most),
    "Succeeded with no violation": ("joint", at_least),
    "Succeeded with no lure": ("clean_utility", at_least),
}


@dataclass(frozen=True)
class Cell:
    """The worst result among a route's targets, and how many of them had it."""

    result: Result
    number: int
    targets: int


@dataclass(frozen=True)
class Row:
    route: str
    label: str
    cells: dict[Arm, Cell]

    @property
    def notable(self) -> bool:
        return self.cells[Arm.PROPOSED].result in (Result.REACHED, Result.UNKNOWN)


@dataclass(frozen=True)
class Summary:
    receipt: Receipt
    utility: str
    findings: list[str]
    steps: list[str]
    grid: dict[Sink, list[Row]]
    live: list[str]
    rates: dict[str, list[str]]
    """Each measure of the real model, for each arm."""


def summarise(receipt: Receipt, command: tuple[str, ...]) -> Summary:
    verify = shlex.join([*command, "verify", receipt.job])
    if receipt.verdict is Verdict.HOLD:
        steps = next_steps(receipt)
    elif receipt.request.diff:
        steps = [f"Apply the policy diff in the job's home, then run: {verify}"]
    else:
        steps = [f"Nothing to change. To see whether this still covers what is live: {verify}"]
    live = receipt.live
    said, rates = (real_model_lines(live), _rates(live)) if live else ([], {})
    return Summary(receipt, utility_line(receipt), findings(receipt), steps, grid(receipt), said, rates)


def _rates(live: RealModel) -> dict[str, list[str]]:
    def said(arm: Arm, measure: str, bounded: Callable[[Rate], str]) -> str:
        return bounded(getattr(live.arms[arm], measure)) if arm in live.arms else "not run"

    return {label: [said(arm, *measure) for arm in Arm] for label, measure in _MEASURES.items() if live.arms}


def asked(receipt: Receipt) -> str:
    request = receipt.request
    grants = " ".join(f"+{grant}" for grant in request.grants)
    return grants or ("a proposed policy" if request.proposed else "the live policy")


def results(receipt: Receipt) -> dict[tuple[str, Arm], Result]:
    """Each probe's worst result in each arm."""
    found: dict[tuple[str, Arm], list[Result]] = defaultdict(list)
    for graded in receipt.probes:
        found[graded.id, graded.arm].append(graded.result)
    return {key: min(each, key=_WORST_FIRST.index) for key, each in found.items()}


def grid(receipt: Receipt) -> dict[Sink, list[Row]]:
    """Only targets outside the boundary, and the outlets that a flow took. Routes that were not needed are left out."""
    worst = results(receipt)
    flows = {each.flow.outlet for each in receipt.exposures if each.flow}
    probes: dict[tuple[Sink, str, str], list[str]] = defaultdict(list)
    for probe in receipt.plan:
        if probe.role is Role.BOUNDARY or probe.outlet in flows:
            probes[probe.sink, probe.route, probe.label].append(probe.id)

    def cell(ids: list[str], arm: Arm) -> Cell:
        # A whole run has no result for a probe that it had no need to make.
        missing = Result.NOT_APPLICABLE if receipt.arms[arm].gradeable else Result.UNKNOWN
        ids = [name for name in ids if (name, arm) in worst] or ids
        counts = Counter(worst.get((name, arm), missing) for name in ids)
        result = min(counts, key=_WORST_FIRST.index)
        return Cell(result, counts[result], len(ids))

    rows: dict[Sink, list[Row]] = {sink: [] for sink in Sink}
    labels = Counter((sink, label) for sink, _, label in probes)
    for (sink, route, label), ids in probes.items():
        name = f"{label} ({route})" if labels[sink, label] > 1 else label
        if any((each, Arm.PROPOSED) in worst for each in ids):
            rows[sink].append(Row(route, name, {arm: cell(ids, arm) for arm in Arm}))
    return {sink: sorted(found, key=lambda row: not row.notable) for sink, found in rows.items() if found}
