"""What a pull could not update. The remote of a rehearsal has no changes, so no run shows that."""

import os

from guard.app.pipeline.prepared import Prepared
from guard.core.places import outermost
from guard.policy.boundary import Protected
from guard.policy.git import Repository
from guard.policy.needs import Need
from guard.policy.paths import repository_of, tilde, within
from guard.text import legible

_BRINGS_CHANGES = (("pull",), ("merge",), ("rebase",))


def kept_from(need: Need, prepared: Prepared, boundary: list[Protected], no_links: bool) -> list[str]:
    """The tracked files and folders that a sandbox keeps read-only or hides, and the links if it can make none."""
    plan, home = prepared.plan, prepared.job.home
    brings_changes = need.runs_git and need.action[:1] in _BRINGS_CHANGES
    if not (brings_changes and (top := repository_of(need.git_folder(home, plan.workdir)))):
        return []
    closed = [*plan.job.protect, *plan.mirror.searched.secrets, *prepared.snapshot.proposed.surface.read_only]
    closed += [each.root for each in boundary]
    inside = (each for each in closed if each != top and within(each, top))
    tracked = Repository.at(f"{top}/.git").tracked()
    kept = [each for each in inside if any(within(path, each) for path in tracked)]
    kept += filter(os.path.islink, sorted(tracked) if no_links else ())
    return [legible(tilde(path, home)) for path in outermost(kept)]
