"""Put a suggestion where the operator can apply it. No live file is touched."""

import shlex
from pathlib import Path

from guard.app.onboarding.relaunch import launch_words, relaunch
from guard.app.pipeline.diffs import FileChange, file_diff
from guard.app.remedies.candidates import Candidate
from guard.app.remedies.out import write_folder
from guard.app.remedies.patch import Patch, patch_of
from guard.app.report.suggested_steps import Handover
from guard.policy.file import Config, Job
from guard.policy.redaction import Redactor
from guard.text import short_id

_BY_HAND = "Start {} as its new launch says. Until then, the checked policy is not the one in force."


def hand_over(
    config: Config, patched: list[tuple[Job, Candidate]], out: Path | None, file: Path | None
) -> Handover:
    if not patched:
        return Handover()
    crontabs: dict[str, FileChange] = {}
    launches: dict[str, list[str]] = {}
    by_hand = []
    for job, candidate in (each for each in patched if each[1].launch):
        changed = candidate.launched(job)
        if cron := relaunch(job, changed, {path: change.after for path, change in crontabs.items()}):
            before = crontabs[cron.file].before if cron.file in crontabs else cron.before
            crontabs[cron.file] = FileChange(before, cron.after)
        else:
            by_hand.append(_BY_HAND.format(job.name))
        lines = cron.lines if cron else [launch_words(job, changed)]
        launches[job.name] = [Redactor().quotation(line) for line in lines]
    patch = patch_of(config, patched, {path: change for path, change in crontabs.items() if path})
    names, piped = [job.name for job, _ in patched], str(file) == "-"
    usual = config.state / "suggestions" / f"{short_id('job', str(config.path), *names)}.patch"
    # Only the operator chooses a place for a secret.
    saved = None if piped else file or (usual if patch.exact == patch.shown else None)
    if saved:
        patch.save(saved)
    if out:
        files = {path: data for _, candidate in patched for path, data in candidate.files.items()}
        write_folder(out, patched[0][0].home, files)
    install = [_install(path, each, usual.with_suffix(".crontab.patch")) for path, each in crontabs.items()]
    return Handover(patch, saved, piped, out, launches, [*install, *by_hand])


def _install(crontab: str, change: FileChange, file: Path) -> str:
    """`patch` cannot reach the user's own crontab, which has no path, so that gets a command."""
    if crontab:
        return f"Unless cron reads that file itself: {shlex.join(['crontab', crontab])}"
    patch = Patch("", *(file_diff("crontab", change, Redactor(), exact) for exact in (True, False)))
    if patch.exact != patch.shown:
        return "Put each new launch in your crontab. Until then, the checked policy is not the one in force."
    patch.save(file)
    return (
        f't=$(mktemp) && crontab -l >"$t" && patch "$t" {shlex.quote(str(file))} && crontab "$t" && rm "$t"'
    )
