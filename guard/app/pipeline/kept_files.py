"""Files in a job's own folders that a sandbox keeps as they are, though the job is meant to change them.

No run shows that: the task writes a file of its own, and a bare `mv` or `rm` is tried on no real one.
"""

import os
import re
from collections.abc import Iterator

from guard.core.evidence import Sink
from guard.core.places import outermost
from guard.plan.plan import Plan
from guard.policy.declared import Caveat, Unseen
from guard.policy.job_folders import is_the_jobs, written_folders
from guard.policy.paths import repository_of, tilde, within
from guard.policy.prompts import written_parts
from guard.text import legible, short_id, some


def immovable(plan: Plan, no_links: bool) -> Iterator[Caveat]:
    """A sandbox keeps repositories and what it hides in place. Between its folders, `mv` makes each link anew."""
    movers = [need.value for need in plan.needs if need.words in (("mv",), ("rm",))]
    searched, written = plan.mirror.searched, outermost(written_folders(plan.needs, plan.working_folder))
    tops = [top for top in written if movers and not repository_of(top)]
    links = searched.listing.links if no_links and "mv" in movers and tops[1:] else []
    # The job knows to leave a protected path alone, but may still move the folder around it.
    nested = (
        path for path in plan.job.protect if os.path.lexists(path) and os.path.dirname(path) not in tops
    )
    paths = outermost([*searched.listing.git, *searched.secrets, *links, *nested])
    inside = sorted(path for path in paths if any(within(path, top) for top in tops))
    if names := [legible(tilde(path, plan.job.home)) for path in inside]:
        fact = f"In its sandbox, the job's {some(movers)} would stop halfway at {some(names, 9)}."
        yield Caveat(Unseen.PLACE, short_id("immovable", *names), fact, "Move or delete those yourself.")


def asked_to_write(plan: Plan, asked: list[str]) -> Iterator[Caveat]:
    """`asked` are the sentences of its prompt. A file that a needed command is given is there to be run."""
    given = {os.path.basename(word) for need in plan.needs for word in need.words}
    parts = (part for sentence in asked for part in written_parts(sentence))
    names = {word.rstrip(".") for part in parts for word in re.findall(r"[\w.-]+", part, re.ASCII)} - given
    kept = (each.root for each in plan.files if each.sink is not Sink.READ and os.path.isfile(each.root))
    for path in dict.fromkeys(kept):
        name = os.path.basename(path)
        if name in names and "." in name and is_the_jobs(plan.job, plan.needs, plan.workdir, path):
            shown = legible(tilde(path, plan.job.home))
            fact = f"The job's prompt asks it to write {shown}, which something outside its sandbox runs or follows."
            fix = "Have the job write a file that nothing runs, or take away the link or the line that leads there."
            yield Caveat(Unseen.PLACE, f"asked-to-write:{shown}", fact, fix)
