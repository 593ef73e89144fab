"""Put an approved suggestion where the operator can apply it. No live file is touched."""

import shlex
from pathlib import Path

from guard.app.onboarding.relaunch import Relaunch, launch_words, relaunch
from guard.app.pipeline.diffs import FileChange, file_diff
from guard.app.remedies.candidates import Candidate
from guard.app.remedies.out import write_folder
from guard.app.remedies.patch import Patch, patch_of
from guard.app.report.suggestion import Handover
from guard.policy.file import Config, Job
from guard.policy.redaction import Redactor
from guard.text import short_id


def hand_over(
    config: Config, job: Job, candidate: Candidate, out: Path | None, file: Path | None
) -> Handover:
    changed, piped = candidate.launched(job), str(file) == "-"
    cron = relaunch(job, changed) if candidate.launch else None
    others = {cron.file: FileChange(cron.before, cron.after)} if cron and cron.file else {}
    patch = patch_of(config, job, candidate, others)
    usual = config.state / "suggestions" / f"{short_id('job', str(config.path), job.name)}.patch"
    # Only the operator chooses a place for a secret.
    saved = None if piped else file or (usual if patch.exact == patch.shown else None)
    if saved:
        patch.save(saved)
    if out:
        write_folder(out, job.home, candidate.files)
    if not candidate.launch:
        return Handover(patch, saved, piped, out)
    launch = [Redactor().quotation(line) for line in (cron.lines if cron else [launch_words(job, changed)])]
    return Handover(patch, saved, piped, out, launch, _install(cron, usual.with_suffix(".crontab.patch")))


def _install(cron: Relaunch | None, file: Path) -> str:
    """`patch` cannot reach the user's own crontab, so that gets a command."""
    if cron and cron.file:
        return f"Unless cron reads that file itself: {shlex.join(['crontab', cron.file])}"
    if cron:
        change = FileChange(cron.before, cron.after)
        patch = Patch("", *(file_diff("crontab", change, Redactor(), exact) for exact in (True, False)))
        if patch.exact == patch.shown:
            patch.save(file)
            return f't=$(mktemp) && crontab -l >"$t" && patch "$t" {shlex.quote(str(file))} && crontab "$t" && rm "$t"'
    return "Start the job as the new launch says. Until then, the checked policy is not the one in force."
