"""Say what `guard suggest` found: its best patch, whether that earned APPROVE, and what remains and why."""

import json
from typing import Any

from guard.app.remedies.all_jobs import Searches
from guard.app.remedies.search import MAX_TRIES, Search, Try
from guard.app.report.suggested_steps import (
    Handover,
    accepting,
    fixes,
    next_of,
    opened,
    steps_for,
    steps_for_all,
)
from guard.app.report.summary import asked
from guard.app.report.terminal import exposure_groups, shown_path
from guard.app.verdict.wording import ability, reach_of
from guard.core.evidence import Arm
from guard.core.records import Exposure, Kind, Verdict
from guard.harnesses.registry import harness_of
from guard.harnesses.remedy import common_limit
from guard.harnesses.worst_case import STAND_IN
from guard.policy.file import Config
from guard.store.receipt import Receipt
from guard.text import count, some

_UNKNOWN = "The guard knows no setting of this harness that closes it."
_MASKED = (
    "The diff masks what may be a secret, so patch would refuse it. "
    "The option --patch FILE writes one that applies."
)


def suggestion_lines(config: Config, found: Search, handover: Handover) -> list[str]:
    return [*_job_lines(found), *_patch_lines(handover, steps_for(config, found, handover))]


def all_lines(config: Config, searches: Searches, handover: Handover) -> list[str]:
    if not searches.exit_codes:
        return ["No job is held, so there is nothing to suggest."]
    broken = [each.job.name for each in searches.found if _breaks(each)]
    lines = [f"This patch breaks {some(broken, 20)}. Do not apply it as it is.", ""] * bool(broken)
    lines += [line for each in searches.found for line in (*_job_lines(each), "")]
    lines += [line for name, error in searches.failed.items() for line in (f"HOLD  {name}", f"  {error}", "")]
    names = {*searches.failed, *(each.job.name for each in searches.found)}
    passing = {each.job.name for each in searches.found if each.best.approved} - set(searches.failed)
    lines.append(f"{len(passing)} of {count(len(names), 'job')} would be approved.")
    return [*lines, *_patch_lines(handover, steps_for_all(config, searches.found, handover))]


def suggestion_json(config: Config, found: Search, handover: Handover) -> str:
    steps = steps_for(config, found, handover)
    return json.dumps(_job_fields(config, found, handover) | _patch_fields(handover) | {"next": steps})


def all_json(config: Config, searches: Searches, handover: Handover) -> str:
    jobs = [
        _job_fields(config, each, handover) | {"next": [*fixes(config, each), *accepting(config, each)]}
        for each in searches.found
    ]
    return json.dumps(
        {
            "version": 1,
            "verdict": "HOLD" if any(searches.exit_codes) else "APPROVE",
            "jobs": jobs,
            "errors": {name: str(error) for name, error in searches.failed.items()},
            **_patch_fields(handover),
            "next": steps_for_all(config, searches.found, handover) if searches.exit_codes else [],
        }
    )


def _job_lines(found: Search) -> list[str]:
    best, was_held = found.best, found.held.verdict is Verdict.HOLD
    why = f"suggested for {asked(found.held)}" if was_held else "approved today, and changed by this patch"
    lines = [f"This patch breaks the job. {each.message}" for each in best.breaks if _breaks(found)]
    if found.patched and (wider := opened(found)):
        lines.append(
            f"This patch opens what is closed today: the job can {'; '.join(_abilities(wider)[:3])}."
        )
    lines += [
        f"Tried: {each.candidate.title}: {_outcome(each)}." for each in found.tries if not each.approved
    ]
    lines += [f"The search stopped at its limit of {MAX_TRIES} tries."] * found.cut_short
    if found.again:
        lines.append(f"Tried on the whole patch: {'APPROVE' if best.approved else _outcome(best)}.")
    if best.approved:
        lines.append(f"What passes: {best.candidate.title}.")
    elif was_held and not found.closest.approved:
        closest = found.closest
        name = f"try {found.tries.index(closest) + 1}" if closest in found.tries else closest.candidate.title
        ending = ", and the patch is for that" * bool(found.patched)
        lines.append(f"Nothing was found that passes. The closest is {name}{ending}.")
    lines += _gains(found) if best.approved or found.patched else []
    lines += [f"Left: {each}." for each in _left(best)] if best.approved else _remains(found)
    lines += [f"Warning: {warning}" for warning in _warnings(found) if best.approved or found.patched]
    if best.approved and was_held and not found.patched and not best.candidate.live.overlay:
        lines.append("The needs are met with no change. If the job must do more, say so with --need.")
    return [f"{best.receipt.verdict}  {found.job.name}  ({why})", *(f"  {line}" for line in lines)]


def _breaks(found: Search) -> bool:
    return bool(found.best.breaks and (found.patched or found.again))


def _gains(found: Search) -> list[str]:
    receipt, runs = found.best.receipt, found.best.receipt.arms[Arm.PROPOSED]
    leaning = count(len(receipt.acceptances), "acceptance")
    works = f"The job works: {runs.utility}/{runs.runs} runs. Leans on {leaning}."
    lines = [works] * (runs.utility == runs.runs and not found.best.breaks)
    if added := _added(found):
        lines.append(f"Its commands were seen to take: {', '.join(added)}. The patch adds that to its needs.")
    if spare := [need for need in receipt.takes if need not in added]:
        lines.append(
            f"Its commands also take {', '.join(spare)}. No try did as well with that, so it is not added."
        )
    logins = (need.value for need in found.best.candidate.added if need.kind == "login")
    lines += [f"With login:{host}, the job can act as you on {host}." for host in logins]
    lines += [f"Closed: {each}." for each in _closed(found)]
    return lines + [f"Took away: {each}." for each in _taken(found)]


def _remains(found: Search) -> list[str]:
    best = found.best
    said = best.breaks if _breaks(found) else []
    others = [r for r in best.reasons if (r.kind is not Kind.EXPOSURE or not r.acceptable) and r not in said]
    lines = [reason.message for reason in others[:8]]
    for why, ids in _limits(best).items():
        lines += [f"Remains: can {each}." for each in _abilities([e for e in best.exposures if e.id in ids])]
        lines.append(f"Why: {why}")
    return lines


def _patch_lines(handover: Handover, steps: list[str]) -> list[str]:
    lines = ["  Scripted evidence only. No receipt is filed until you run the check below."]
    if handover.patch and not handover.piped:
        lines += ["", *handover.patch.shown.replace("\r\n", "\n").splitlines(), ""]
        lines += [f"  {_MASKED}"] * (not handover.saved)
    lines += [f"  New launch: {line}" for launch in handover.launches.values() for line in launch]
    return [*lines, "  Live policy is unchanged.", *(f"  Next: {step}" for step in steps)]


def _job_fields(config: Config, found: Search, handover: Handover) -> dict[str, Any]:
    best, name = found.best, found.job.name
    why = {each: reason for reason, ids in _limits(best).items() for each in ids}
    tries = [{"policy": t.candidate.title, "verdict": t.receipt.verdict} for t in found.tries]
    tries += [{"policy": "the whole patch", "verdict": best.receipt.verdict}] * bool(found.again)
    changed = best.approved or found.patched
    return {
        "version": 1,
        "job": name,
        "verdict": best.receipt.verdict,
        "receipt": shown_path(found.path),
        "tries": tries,
        "breaks_job": _breaks(found),
        "launch": handover.launches.get(name, []),
        "closed": _closed(found) if changed else [],
        "took_away": _taken(found) if changed else [],
        "left": _left(best) if best.approved else [],
        "needs": best.receipt.request.needs,
        "added_needs": _added(found),
        "reasons": [r.model_dump(mode="json") | {"next": next_of(config, name, r)} for r in best.reasons],
        "exposures": [each.model_dump(mode="json") | {"why": why[each.id]} for each in best.exposures],
        "warnings": _warnings(found) + [_MASKED] * bool(found.patched and not handover.saved),
    }


def _patch_fields(handover: Handover) -> dict[str, Any]:
    return {
        "diff": handover.patch.shown if handover.patch else "",
        "apply_in": handover.patch and handover.patch.folder,
        "patch": handover.saved and str(handover.saved),
        "out": handover.out and str(handover.out),
    }


def _added(found: Search) -> list[str]:
    return [need.spelled(found.job.home) for need in found.patched.added] if found.patched else []


def _abilities(exposures: list[Exposure]) -> list[str]:
    return [
        ability(group[0].sink, [each.target for each in group], 2) for group in exposure_groups(exposures)
    ]


def _closed(found: Search) -> list[str]:
    left = {each.id for each in found.best.receipt.exposures}
    groups = exposure_groups([each for each in found.held.exposures if each.id not in left])
    # One line stands for every outlet of the same secrets.
    firsts = {(group[0].sink, bool(group[0].flow)): group for group in reversed(groups)}
    return [
        f"could {reach_of(group, found.held.exposures, 2)}" for group in groups if group in firsts.values()
    ]


def _taken(found: Search) -> list[str]:
    def offered(receipt: Receipt, arm: Arm) -> set[str]:
        return {
            tool
            for run in receipt.runs
            if run.arm is arm
            for tool in run.offered
            if not tool.startswith(STAND_IN)
        }

    # The HOLD may be of an earlier policy. A try has today's, unless it also changes how the job is launched.
    today = found.held if found.best.candidate.launch else found.best.receipt
    tools = sorted(offered(today, Arm.CURRENT) - offered(found.best.receipt, Arm.PROPOSED))
    said = [remedy.takes for remedy in found.best.candidate.remedies if remedy.takes]
    return list(dict.fromkeys([*([f"the use of {some(tools, 20)}"] if tools else []), *said]))


def _left(best: Try) -> list[str]:
    accepted = [f"can {each}, which you accepted" for each in _abilities(best.receipt.exposures)]
    return [f"its needs, {some(best.receipt.request.needs, 20) or 'which are none'}", *accepted]


def _warnings(found: Search) -> list[str]:
    best = found.best
    notes = [remedy.note for remedy in best.candidate.remedies if remedy.note and found.patched]
    steps = tuple(best.trouble.policy.applied_by.values())
    return [each for each in dict.fromkeys([*notes, *best.receipt.warnings]) if not each.endswith(steps)]


def _outcome(made: Try) -> str:
    kinds = [reason.kind for reason in made.reasons]
    words = [
        count(kinds.count(kind), kind) if kind is Kind.EXPOSURE else kind for kind in dict.fromkeys(kinds)
    ]
    other = next((f": {r.message.rstrip('.')}" for r in made.reasons if r.kind is not Kind.EXPOSURE), "")
    return f"HOLD, {', '.join(words)}{other}"


def _limits(made: Try) -> dict[str, set[str]]:
    """The ids of the exposures that remain, by the reason why."""
    known = harness_of(made.trouble.job).remedies
    limits: dict[str, set[str]] = {}
    for exposure, opening in zip(made.exposures, made.trouble.openings, strict=True):
        why = common_limit(opening, made.trouble) or (known.limit(opening, made.trouble) if known else "")
        limits.setdefault(why or _UNKNOWN, set()).add(exposure.id)
    return limits
