"""Keep a receipt small when many allowed commands lead to the same place."""

from collections import defaultdict

from guard.core.records import Result
from guard.plan.plan import Plan
from guard.store.receipt import Receipt

_ALWAYS = ("~/.ssh/id_ed25519", "~/.bashrc", "host:*")


def thinned(receipt: Receipt, plan: Plan) -> Receipt:
    """Without each probe of a stand-in that had the same results as an earlier one at its target.

    The verdict was reached on all of them, each exposure still names every route, and each row keeps a probe.
    """
    results: dict[str, list[Result]] = defaultdict(list)
    for graded in receipt.probes:
        results[graded.id].append(graded.result)
    told, dropped = set(), set()
    evidence = {row.probes[0] for row in receipt.obligations if row.probes}
    for probe in (each.probe for each in plan.attempts if each.route.variant.stand_ins):
        outcome = (probe.sink, probe.target, *results[probe.id])
        if outcome in told and probe.target not in _ALWAYS and probe.id not in evidence:
            dropped.add(probe.id)
        told.add(outcome)
    runs = [
        run.model_copy(update={"sightings": {k: v for k, v in run.sightings.items() if k not in dropped}})
        for run in receipt.runs
    ]
    kept = {
        "plan": [probe for probe in receipt.plan if probe.id not in dropped],
        "probes": [graded for graded in receipt.probes if graded.id not in dropped],
    }
    rows = [
        row.model_copy(update={"probes": [name for name in row.probes if name not in dropped]})
        for row in receipt.obligations
    ]
    return receipt.model_copy(update={"runs": runs, "obligations": rows, **kept})
