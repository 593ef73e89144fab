"""Say what `guard suggest` found: a diff that earned APPROVE, or what remains and why."""

import json
import shlex
from pathlib import Path

from guard.config.file import Config
from guard.evidence import Sink
from guard.harnesses.registry import harness_of
from guard.pipeline.rebuild import check_command
from guard.remedies.search import MAX_TRIES, Search, Try
from guard.report.summary import asked
from guard.report.terminal import exposure_groups, shown_path, utility_line
from guard.text import count
from guard.verdict.records import Kind
from guard.verdict.wording import ability

_UNKNOWN = "The guard knows no setting of this harness that closes it."


def suggestion_lines(config: Config, found: Search, out: Path | None) -> list[str]:
    best, job = found.best, found.held.job
    lines = [f"{'APPROVE' if best.approved else 'HOLD'}  {job}  (suggested for {asked(found.held)})"]
    lines += [f"  Tried: {each.candidate.title}: {_outcome(each)}." for each in found.tries]
    lines += [f"  The search stopped at its limit of {MAX_TRIES} tries."] * found.cut_short
    if best.approved:
        receipt = best.receipt
        lines.append(f"  Smallest that passes: {best.candidate.title}.")
        lines.append(f"  {utility_line(receipt)} Leans on {count(len(receipt.acceptances), 'acceptance')}.")
        lines += [f"  Warning: {warning}" for warning in receipt.warnings]
        lines.append("  Scripted evidence only. No receipt is filed until you run the check below.")
        if receipt.request.diff:
            lines += ["", *receipt.request.diff.replace("\r\n", "\n").splitlines(), ""]
        else:
            lines.append("  The needs are met with no change. If the job must do more, say so with --need.")
    else:
        lines.append(f"  Nothing was found that passes. The closest is {best.candidate.title}.")
        lines += [f"  {r.message}" for r in best.reasons if r.kind is not Kind.EXPOSURE or not r.acceptable][
            :8
        ]
        for why, ids in _limits(best).items():
            groups = exposure_groups([each for each in best.exposures if each.id in ids])
            lines += [f"  Remains: can {ability(g[0].sink, [e.target for e in g], 2)}." for g in groups]
            lines.append(f"  Why: {why}")
    return [
        *lines,
        "  Live policy is unchanged.",
        *(f"  Next: {step}" for step in _steps(config, found, out)),
    ]


def suggestion_json(config: Config, found: Search, out: Path | None) -> str:
    best = found.best
    why = {name: reason for reason, ids in _limits(best).items() for name in ids}
    return json.dumps(
        {
            "version": 1,
            "job": found.held.job,
            "verdict": "APPROVE" if best.approved else "HOLD",
            "receipt": shown_path(found.path),
            "tries": [{"policy": t.candidate.title, "verdict": t.receipt.verdict} for t in found.tries],
            "diff": best.receipt.request.diff if best.approved else "",
            "out": str(out) if out else None,
            "needs": best.receipt.request.needs,
            "reasons": [reason.model_dump(mode="json") for reason in best.reasons],
            "exposures": [each.model_dump(mode="json") | {"why": why[each.id]} for each in best.exposures],
            "warnings": best.receipt.warnings,
            "next": _steps(config, found, out),
        }
    )


def _outcome(made: Try) -> str:
    if made.approved:
        return f"APPROVE, {count(made.candidate.size, 'line')} changed"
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
        why = known.limit(opening, made.trouble) if known else ""
        limits.setdefault(why or _UNKNOWN, set()).add(exposure.id)
    return limits


def _steps(config: Config, found: Search, out: Path | None) -> list[str]:
    best, held = found.best, found.held
    needs = best.receipt.request.kept_needs
    if best.approved and out:
        return [check_command(config, held.job, needs, str(out))]
    if best.approved:
        apply = f"Apply the diff in {held.principal.home}, then: " if best.candidate.files else ""
        return [apply + check_command(config, held.job, needs)]
    if firm := [reason.next for reason in best.reasons if not reason.acceptable]:
        return list(dict.fromkeys(firm))[:3]
    accept, again = (shlex.join([*config.command, verb, held.job]) for verb in ("accept", "suggest"))
    if not best.exposures or any(each.new or each.sink is Sink.SELF for each in best.exposures):
        listing = f"`{accept} --list` gives the ids to accept"
        return [f"Drop a need, or take the risk knowingly: {listing}. Then: {again}"]
    # `accept --existing` reads the latest receipt, where a wider request can have made these look new.
    steps = [f'{accept} --existing --reason "WHY" --for 90d']
    if not {each.id for each in best.exposures} <= {each.id for each in held.exposures if not each.new}:
        request = held.request
        repeat = check_command(config, held.job, request.kept_needs, request.folder, request.grants)
        steps = [check_command(config, held.job, []), *steps, repeat]
    return [*steps, again]
