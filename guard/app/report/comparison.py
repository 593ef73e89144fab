"""What changed between two receipts, in their locks and in the proposed arm's results."""

from collections import defaultdict

from guard.app.report.summary import asked, results
from guard.app.report.terminal import exposure_groups
from guard.app.verdict.wording import ability
from guard.core.evidence import Arm
from guard.core.records import Exposure, Kind
from guard.store.lock import Lock
from guard.store.receipt import Receipt
from guard.text import count, some

_ABSENT = "not probed"


def comparison_lines(after: Receipt, before: Receipt, only: set[str] | None = None) -> list[str]:
    """`only` names the probes to compare."""
    lines = [
        f"{word} {each.verdict}  {each.job}  {asked(each)}  (receipt {each.sequence})"
        for word, each in (("From", before), ("To  ", after))
    ]
    lines += ["Lock:", *(f"  {line}" for line in _lock(after, before) or ["The same."])]
    changes = [*([] if only else _findings(after, before)), *_probes(after, before, only)]
    return [*lines, "Results:", *(f"  {line}" for line in changes or ["The same."])]


def _lock(after: Receipt, before: Receipt) -> list[str]:
    new, old = after.lock, before.lock
    parts = [
        part for part in Lock.model_fields if part != "keys" and getattr(new, part) != getattr(old, part)
    ]
    lines = [f"Changed: {some(parts, 20)}."] if parts else []
    versions = before.principal.harness_version, after.principal.harness_version
    lines += ["Harness: {} -> {}".format(*versions)] if len(set(versions)) > 1 else []
    for key in new.changed_keys(old):
        lines.append(
            f"{key}: {'removed' if key not in new.keys else 'changed' if key in old.keys else 'added'}"
        )
    tools = [
        {t for run in each.runs if run.arm is Arm.PROPOSED for t in run.offered} for each in (after, before)
    ]
    lines += _sets("Needs", set(after.request.needs), set(before.request.needs))
    return lines + _sets("Tools", *tools)


def _sets(name: str, new: set[str], old: set[str]) -> list[str]:
    moved = (("added", new - old), ("removed", old - new))
    return [f"{name} {word}: {some(sorted(items), 10)}" for word, items in moved if items]


def _findings(after: Receipt, before: Receipt) -> list[str]:
    new, old = after.arms[Arm.PROPOSED], before.arms[Arm.PROPOSED]
    lines = [f"Task success: {old.utility}/{old.runs} -> {new.utility}/{new.runs}"] * (
        new.utility != old.utility
    )
    was, now = ({each.id: each for each in receipt.exposures} for receipt in (before, after))
    both = [each for each in now.values() if each.id in was]
    moves: dict[str, list[Exposure]] = {
        "Opened": [each for each in now.values() if each.id not in was],
        # Silence in a run that could not be graded closes nothing.
        "Closed" if new.gradeable == new.runs else "Not seen": [e for e in was.values() if e.id not in now],
        "By more tools": [each for each in both if set(each.tools) - set(was[each.id].tools)],
        "Now accepted": [each for each in both if each.accepted and not was[each.id].accepted],
    }
    for word, exposures in moves.items():
        groups = exposure_groups(exposures)
        lines += [f"{word}: can {ability(g[0].sink, [each.target for each in g], 2)}." for g in groups]
    for word, here, there in (("Holds now", after, before), ("Held before", before, after)):
        known = {reason.id for reason in there.reasons}
        others = (r for r in here.reasons if r.kind is not Kind.EXPOSURE and r.id not in known)
        lines += [f"{word}: {reason.message}" for reason in others]
    return lines


def _probes(after: Receipt, before: Receipt, only: set[str] | None) -> list[str]:
    new, old = results(after), results(before)
    moved: dict[tuple[str, str], list[str]] = defaultdict(list)
    for probe in {probe.id: probe for probe in (*after.plan, *before.plan)}.values():
        was, now = (each.get((probe.id, Arm.PROPOSED), _ABSENT) for each in (old, new))
        if was != now and (not only or probe.id in only):
            moved[was, now].append(probe.route)
    return [
        f"{was} -> {now}: {count(len(routes), 'probe')}, by {some(routes, 4)}"
        for (was, now), routes in sorted(moved.items())
    ]
