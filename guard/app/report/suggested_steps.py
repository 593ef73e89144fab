"""What the operator does after `guard suggest`. No step is `guard suggest`, which would find the same again."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from guard.app.pipeline.daemon import daemon_of
from guard.app.pipeline.rebuild import check_command
from guard.app.remedies.patch import Patch
from guard.app.remedies.search import Search
from guard.core.evidence import Sink
from guard.core.records import Exposure, Reason
from guard.policy.file import Config

_MOST_FIXES = 3


@dataclass(frozen=True)
class Handover:
    """How a suggestion reaches the operator."""

    patch: Patch | None = None
    saved: Path | None = None
    """The file that holds the patch."""
    piped: bool = False
    out: Path | None = None
    launches: dict[str, list[str]] = field(default_factory=dict)
    """For each job, its new crontab lines, or else its new command."""
    install: list[str] = field(default_factory=list)
    """The steps that put them in force."""


def steps_for(config: Config, found: Search, handover: Handover) -> list[str]:
    best, name = found.best, found.job.name
    needs = best.receipt.request.kept_needs if best.approved or found.patched else []
    if handover.out and not handover.launches:
        added = [need.spelled(found.job.home) for need in best.candidate.added]
        applying = [check_command(config, name, [*needs, *added], str(handover.out))]
    else:
        applying = [*_applying([found], handover), check_command(config, name, needs)]
    return [*fixes(config, found), *applying, *accepting(config, found)]


def steps_for_all(config: Config, searches: list[Search], handover: Handover) -> list[str]:
    """A job whose request added needs is checked with those first, so that it keeps them."""
    kept = {each.job.name: each.best.receipt.request.kept_needs for each in searches if each.patched}
    checks = [check_command(config, name, needs) for name, needs in kept.items() if needs]
    return [
        *(f"{each.job.name}: {fix}" for each in searches for fix in fixes(config, each)),
        *_applying(searches, handover),
        *checks,
        shlex.join([*config.command, "check", "--all"]),
        *(step for each in searches for step in accepting(config, each)),
    ]


def opened(found: Search) -> list[Exposure]:
    """What the best try leaves open, and today's policy does not."""
    today = {each.id for each in found.held.exposures if not each.new}
    return [each for each in found.best.exposures if each.new and each.id not in today]


def next_of(config: Config, job: str, reason: Reason) -> str:
    """A reason's own next step, unless that is to ask for a suggestion."""
    suggest = shlex.join([*config.command, "suggest", job])
    if reason.next == suggest or (reason.accept and suggest in reason.next):
        return reason.accept or "Change or drop that need in guard.toml, or grant what it takes by hand."
    return reason.next.replace(f": {suggest}", ".")


def fixes(config: Config, found: Search) -> list[str]:
    """For what no acceptance can cover. With no such thing and no exposure, for the gaps."""
    best = found.best
    steps = [next_of(config, found.job.name, each) for each in best.reasons if not each.acceptable]
    if not steps and not best.exposures:
        for gap in best.reasons:
            fix = next_of(config, found.job.name, gap).partition(" Or accept the gap")[0]
            # A fix may be as short as "Create it."
            steps += [f"{gap.message} {fix}"] * (not fix.startswith("Accept the gap"))
    return list(dict.fromkeys(steps))[:_MOST_FIXES]


def accepting(config: Config, found: Search) -> list[str]:
    """These come after a check, since `accept` reads the latest receipt and no try is filed."""
    best, accept = found.best, shlex.join([*config.command, "accept", found.job.name])
    if best.approved or not all(reason.acceptable for reason in best.reasons):
        return []
    if not best.exposures or opened(found) or any(each.sink is Sink.SELF for each in best.exposures):
        return [
            f"For what is left, drop a need or take the risk knowingly. This gives the ids: {accept} --list"
        ]
    request = found.held.request
    if found.patched:
        again = check_command(config, found.job.name, best.receipt.request.kept_needs)
    else:
        again = check_command(config, found.job.name, request.kept_needs, request.folder, request.grants)
    return [f'{accept} --existing --reason "WHY" --for 90d', again]


def _applying(searches: list[Search], handover: Handover) -> list[str]:
    patch, steps = handover.patch, []
    if patch and patch.exact and not handover.piped:
        file = str(handover.saved.absolute()) if handover.saved else "FILE"
        steps.append(shlex.join(["patch", "-p1", "-d", patch.folder, "-i", file]))
    steps += handover.install
    for found in searches:
        if candidate := found.patched:
            trouble = found.closest.trouble
            steps += trouble.policy.applied_by.values()
            daemon = daemon_of(trouble.job, trouble.job_files)
            steps += [daemon.restart] if daemon and set(candidate.files) & set(daemon.files) else []
    # Of two equal steps the later one stays, so that a gateway restarts after all its jobs have changed.
    return list(reversed(dict.fromkeys(reversed(steps))))
