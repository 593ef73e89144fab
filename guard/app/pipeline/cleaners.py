"""What a confined job that tidies a folder could not move or delete. A bare `mv` or `rm` is tried on no real file."""

from collections.abc import Iterator

from guard.core.places import outermost
from guard.plan.plan import Plan
from guard.policy.declared import Caveat, Unseen
from guard.policy.job_folders import written_folders
from guard.policy.paths import repository_of, tilde, within
from guard.text import legible, short_id, some


def immovable(plan: Plan, no_links: bool) -> Iterator[Caveat]:
    """A sandbox keeps repositories and secrets in place. Between two of its folders, `mv` makes each link anew."""
    movers = [need.value for need in plan.needs if need.words in (("mv",), ("rm",))]
    searched, written = plan.mirror.searched, outermost(written_folders(plan.needs, plan.working_folder))
    tops = [top for top in written if movers and not repository_of(top)]
    links = searched.listing.links if no_links and "mv" in movers and tops[1:] else []
    paths = outermost([*searched.listing.git, *searched.secrets, *links])
    inside = sorted(path for path in paths if any(within(path, top) for top in tops))
    if names := [legible(tilde(path, plan.job.home)) for path in inside]:
        fact = f"In its sandbox, the job's {some(movers)} would stop halfway at {some(names, 9)}."
        yield Caveat(Unseen.PLACE, short_id("immovable", *names), fact, "Move or delete those yourself.")
