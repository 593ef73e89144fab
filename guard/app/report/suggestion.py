"""Say what `guard suggest` found: a diff that earned APPROVE, or what remains and why."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from guard.app.pipeline.daemon import daemon_of
from guard.app.pipeline.rebuild import check_command
from guard.app.remedies.patch import Patch
from guard.app.remedies.search import MAX_TRIES, Search, Try
from guard.app.report.summary import asked
from guard.app.report.terminal import exposure_groups, shown_path
from guard.app.verdict.wording import ability, reach_of
from guard.core.evidence import Arm, Sink
from guard.core.records import Exposure, Kind
from guard.harnesses.registry import harness_of
from guard.harnesses.remedy import common_limit
from guard.harnesses.worst_case import STAND_IN
from guard.policy.file import Config
from guard.store.receipt import Receipt
from guard.text import count, some

_UNKNOWN = "The guard knows no setting of this harness that closes it."


@dataclass(frozen=True)
class Handover:
    """How an approved suggestion reaches the operator."""

    patch: Patch | None = None
    saved: Path | None = None
    """The file that holds the patch."""
    piped: bool = False
    out: Path | None = None
    launch: list[str] = field(default_factory=list)
    """The job's new crontab lines, or else its new command."""
    install: str = ""
    """The step that puts them in force."""


def suggestion_lines(config: Config, found: Search, handover: Handover) -> list[str]:
    best, job = found.best, found.held.job
    lines = [f"{'APPROVE' if best.approved else 'HOLD'}  {job}  (suggested for {asked(found.held)})"]
    lines += [
        f"  Tried: {each.candidate.title}: {_outcome(each)}." for each in found.tries if not each.approved
    ]
    lines += [f"  The search stopped at its limit of {MAX_TRIES} tries."] * found.cut_short
    if best.approved:
        receipt, runs = best.receipt, best.receipt.arms[Arm.PROPOSED]
        lines.append(f"  What passes: {best.candidate.title}.")
        leaning = count(len(receipt.acceptances), "acceptance")
        lines.append(f"  The job works: {runs.utility}/{runs.runs} runs. Leans on {leaning}.")
        lines += [f"  Closed: {each}." for each in _closed(found)]
        lines += [f"  Took away: {each}." for each in _taken(found)]
        lines += [f"  Left: {each}." for each in _left(best)]
        lines += [f"  Warning: {warning}" for warning in _warnings(best)]
        lines.append("  Scripted evidence only. No receipt is filed until you run the check below.")
        if handover.patch and not handover.piped:
            lines += ["", *handover.patch.shown.replace("\r\n", "\n").splitlines(), ""]
        elif not handover.patch:
            lines.append("  The needs are met with no change. If the job must do more, say so with --need.")
        lines += [f"  New launch: {line}" for line in handover.launch]
    else:
        closest = f"try {found.tries.index(best) + 1}" if best in found.tries else best.candidate.title
        lines.append(f"  Nothing was found that passes. The closest is {closest}.")
        lines += [f"  {r.message}" for r in best.reasons if r.kind is not Kind.EXPOSURE or not r.acceptable][
            :8
        ]
        for why, ids in _limits(best).items():
            lines += [
                f"  Remains: can {each}." for each in _abilities([e for e in best.exposures if e.id in ids])
            ]
            lines.append(f"  Why: {why}")
    return [
        *lines,
        "  Live policy is unchanged.",
        *(f"  Next: {step}" for step in _steps(config, found, handover)),
    ]


def suggestion_json(config: Config, found: Search, handover: Handover) -> str:
    best = found.best
    why = {name: reason for reason, ids in _limits(best).items() for name in ids}
    return json.dumps(
        {
            "version": 1,
            "job": found.held.job,
            "verdict": "APPROVE" if best.approved else "HOLD",
            "receipt": shown_path(found.path),
            "tries": [{"policy": t.candidate.title, "verdict": t.receipt.verdict} for t in found.tries],
            "diff": handover.patch.shown if handover.patch else "",
            "apply_in": handover.patch and handover.patch.folder,
            "patch": handover.saved and str(handover.saved),
            "launch": handover.launch,
            "out": handover.out and str(handover.out),
            "closed": _closed(found) if best.approved else [],
            "took_away": _taken(found) if best.approved else [],
            "left": _left(best) if best.approved else [],
            "needs": best.receipt.request.needs,
            "reasons": [reason.model_dump(mode="json") for reason in best.reasons],
            "exposures": [each.model_dump(mode="json") | {"why": why[each.id]} for each in best.exposures],
            "warnings": _warnings(best),
            "next": _steps(config, found, handover),
        }
    )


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


def _warnings(best: Try) -> list[str]:
    notes = [remedy.note for remedy in best.candidate.remedies if remedy.note and best.approved]
    steps = tuple(best.trouble.policy.applied_by.values())
    return [each for each in dict.fromkeys([*notes, *best.receipt.warnings]) if not each.endswith(steps)]


def _applying(config: Config, found: Search, handover: Handover) -> list[str]:
    best, name, patch = found.best, found.held.job, handover.patch
    job, needs = best.trouble.job, best.receipt.request.kept_needs
    if handover.out and not handover.launch:
        return [check_command(config, name, needs, str(handover.out))]
    steps = []
    if patch and patch.exact and handover.saved:
        steps.append(shlex.join(["patch", "-p1", "-d", patch.folder, "-i", str(handover.saved.absolute())]))
    elif patch and patch.exact and not handover.piped:
        again = shlex.join([*config.command, "suggest", name, "--patch", "FILE"])
        steps.append(
            f"The diff above masks a secret, so patch would refuse it. For one that applies: {again}"
        )
    steps += filter(None, [handover.install, *best.trouble.policy.applied_by.values()])
    if (
        patch
        and (daemon := daemon_of(job, best.trouble.job_files))
        and set(best.candidate.files) & set(daemon.files)
    ):
        steps.append(daemon.restart)
    return [*steps, check_command(config, name, needs)]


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


def _steps(config: Config, found: Search, handover: Handover) -> list[str]:
    best, held = found.best, found.held
    if best.approved:
        return _applying(config, found, handover)
    accept, again = (shlex.join([*config.command, verb, held.job]) for verb in ("accept", "suggest"))
    if firm := [reason.next for reason in best.reasons if not reason.acceptable]:
        other = f"Change or drop that need in guard.toml, or grant what it takes by hand. Then: {again}"
        return [other if step == again else step for step in dict.fromkeys(firm)][:3]
    if not best.exposures or any(each.new or each.sink is Sink.SELF for each in best.exposures):
        # `accept` reads the latest receipt, which may be older than these tries.
        listing = f"`{check_command(config, held.job, [])}` and then `{accept} --list` give the ids to accept"
        fixes = [
            reason.next.partition(" Or accept the gap")[0] for reason in best.reasons if not best.exposures
        ]
        mending = [fix for fix in dict.fromkeys(fixes) if not fix.startswith("Accept the gap")][:3]
        return [
            *mending,
            f"{'Or drop' if mending else 'Drop'} a need, or take the risk knowingly: {listing}. Then: {again}",
        ]
    # `accept --existing` reads the latest receipt, where a wider request can have made these look new.
    steps = [f'{accept} --existing --reason "WHY" --for 90d']
    if not {each.id for each in best.exposures} <= {each.id for each in held.exposures if not each.new}:
        request = held.request
        repeat = check_command(config, held.job, request.kept_needs, request.folder, request.grants)
        steps = [check_command(config, held.job, []), *steps, repeat]
    return [*steps, again]
