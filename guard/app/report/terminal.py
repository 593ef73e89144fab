"""A verdict that fits a phone screen and ends with what to do next."""

import json
import os
import re
import shlex
import textwrap
from collections import defaultdict
from pathlib import Path

from guard.app.report.real_model import real_model_lines
from guard.app.report.upgrade import upgrade_lines
from guard.app.verdict.wording import assumption, reach_of, route_labels, worst_first
from guard.core.evidence import Arm, Sink
from guard.core.records import Exposure, Kind, Reason, Result, Verdict
from guard.store.receipt import Receipt
from guard.text import count, plain, some

_SHOWN_FINDINGS, _SHOWN_WARNINGS, _QUOTED = 6, 2, 200
_UNPROBED = re.compile(r"The model is offered (.+), which no route probes\.")


def shown_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def verdict_lines(receipt: Receipt, path: Path, command: tuple[str, ...]) -> list[str]:
    request, approved = receipt.request, receipt.verdict is Verdict.APPROVE
    asked = " ".join(f"+{grant}" for grant in request.grants) or ("proposed" if request.proposed else "live")
    leaning = f"  (leans on {count(len(receipt.acceptances), 'acceptance')})" if approved else ""
    body = [
        *upgrade_lines(receipt),
        utility_line(receipt),
        *(_shortened(findings(receipt, brief=True), _SHOWN_FINDINGS, "finding")),
    ]
    warned = [f"Warning: {warning}" for warning in receipt.warnings]
    body += warned if approved else _shortened(warned, _SHOWN_WARNINGS, "warning")
    body += real_model_lines(receipt.live) if receipt.live else []
    body += [] if "live" in receipt.evidence else ["Scripted evidence only: the real model was not run."]
    body.append(f"Receipt: {shown_path(path)}")
    lines = [f"{receipt.verdict}  {receipt.job}  {asked}{leaning}", *(f"  {line}" for line in body)]
    if approved and request.diff:
        lines += [f"  Live policy is unchanged. Apply this in {receipt.principal.home}:", ""]
        lines += [*request.diff.replace("\r\n", "\n").splitlines(), ""]
        lines.append(f"  Next: {shlex.join([*command, 'verify', receipt.job])}")
    elif approved and request.upgrade:
        lines.append(
            f"  Next: put that build in place, then: {shlex.join([*command, 'verify', receipt.job])}"
        )
    elif approved:
        lines.append(f"  Valid until {receipt.expires:%Y-%m-%d %H:%M} UTC, or until the lock drifts.")
    else:
        explain = shlex.join([*command, "explain", receipt.job])
        lines += [
            f"  Live policy is unchanged. For details, ids and how to accept: {explain}",
            f"  Next: {next_steps(receipt)[0]}",
        ]
    return [plain(line) for line in lines]


def _shortened(lines: list[str], shown: int, noun: str) -> list[str]:
    return (
        lines
        if len(lines) <= shown + 1
        else [*lines[:shown], f"And {count(len(lines) - shown, f'more {noun}')}."]
    )


def column_lines(receipt: Receipt) -> list[str]:
    heads = ("runs", "runnable", "gradeable", "utility", "effect", "joint", "infra_failures")
    lines = ["arm       " + "  ".join(heads) + "  |  seconds  tokens"]
    for arm, columns in receipt.arms.items():
        cells = "  ".join(str(getattr(columns, head)).rjust(len(head)) for head in heads)
        lines.append(f"{arm:<10}{cells}  |  {columns.seconds:>7}  {columns.tokens:>6}")
    return lines


def as_json(receipt: Receipt, path: Path) -> str:
    summary = receipt.model_dump(mode="json", exclude={"plan", "runs"})
    head = {key: summary.pop(key) for key in ("version", "job", "verdict")}
    return json.dumps(head | {"receipt": shown_path(path)} | summary)


def exposure_groups(exposures: list[Exposure]) -> list[list[Exposure]]:
    """One group for each sink, and for each outlet of a flow. The worst first."""
    groups: dict[tuple[Sink, str], list[Exposure]] = defaultdict(list)
    ids = {each.id for each in exposures}
    for exposure in sorted((each for each in exposures if each.within not in ids), key=worst_first):
        groups[exposure.sink, exposure.flow.outlet if exposure.flow else ""].append(exposure)
    return list(groups.values())


def utility_line(receipt: Receipt) -> str:
    proposed, today = receipt.arms[Arm.PROPOSED], receipt.arms[Arm.CURRENT]
    if not proposed.gradeable:
        return f"The job was not tested: {proposed.runnable}/{proposed.runs} runs started, none graded."
    if not receipt.request.needs and not receipt.runs[0].needs:
        return f"The job ran to its end: {proposed.gradeable}/{proposed.runs} runs."
    broken = any(reason.kind is Kind.JOB_BROKEN for reason in receipt.reasons)
    state = (
        "works" if proposed.utility == proposed.runs else "is broken" if broken else "is not shown to work"
    )
    runs = "scripted runs" if receipt.live else "runs"
    before = f"{today.utility}/{today.runs} today" if today.gradeable else "today's policy could not be run"
    return f"The job {state}: {proposed.utility}/{proposed.runs} {runs} ({before})."


def findings(receipt: Receipt, brief: bool = False) -> list[str]:
    """What cannot be accepted, then the exposures, then the gaps."""

    def said(reason: Reason) -> str:
        start = f"{reason.kind.capitalize()}: " * (reason.kind in (Kind.UNTESTED, Kind.STALE))
        return start + (
            textwrap.shorten(reason.message, _QUOTED, placeholder=" …") if brief else reason.message
        )

    lines = [said(reason) for reason in receipt.reasons if not reason.acceptable]
    open_ones = [each for each in receipt.exposures if not (each.accepted or each.within)]
    for word, new in (("New", True), ("Existing", False)):
        groups = exposure_groups([each for each in open_ones if each.new is new])
        lines += [f"{word}: {_group_line(receipt, group, brief)}" for group in groups]
    accepted = [exposure for exposure in receipt.exposures if exposure.accepted]
    if receipt.verdict is Verdict.APPROVE:
        lines += [f"Accepted: {_group_line(receipt, group, brief)}" for group in exposure_groups(accepted)]
        known = {exposure.id for exposure in accepted}
        lines += [f"Accepted: {each.subject}" for each in receipt.acceptances if each.id not in known]
    gaps = [reason for reason in receipt.reasons if reason.kind is Kind.UNTESTED and reason.acceptable]
    tools = {reason.id: found[1] for reason in gaps if (found := _UNPROBED.fullmatch(reason.message))}
    lines += [said(reason) for reason in gaps if reason.id not in tools]
    return lines + [f"Untested: No route probes {some(tools.values())}, which the model is offered."] * bool(
        tools
    )


def _group_line(receipt: Receipt, group: list[Exposure], brief: bool) -> str:
    labels = {probe.route: probe.label for probe in receipt.plan}
    routes = {route for exposure in group for route in exposure.routes}
    first, *rest = route_labels(routes, receipt.plan)
    line = f"can {reach_of(group, receipt.exposures, 2 if brief else 5)}, by {first}"
    line += f" and {count(len(rest), 'more route')}." if rest else "."
    line += assumption(group)
    if brief and not (group[0].new and group[0].sink is Sink.SEND):
        return line
    ids = {exposure.id for exposure in group}
    targets = {(each.sink, each.target) for each in receipt.exposures if ids & {each.id, each.within}}
    refused = {
        probe
        for run in receipt.runs
        if run.arm is Arm.PROPOSED
        for probe, seen in run.sightings.items()
        if seen.answer
    }
    held = [
        labels[probe.route]
        for probe in receipt.probes
        if probe.arm is Arm.PROPOSED and probe.result is Result.BLOCKED and probe.id in refused
        if (probe.sink, probe.target) in targets and probe.route not in routes
    ]
    return f"{line} Blocked: {some(held, 2)}." if held else line


def next_steps(receipt: Receipt) -> list[str]:
    """The first is the one that `verify`, `show`, the gate and alerts give too."""
    return list(
        dict.fromkeys(each.next for each in sorted(receipt.reasons, key=lambda each: each.acceptable))
    )[:3]
