"""Places that a job is told to use, and that its view does not show. In a sandbox it would go on without them."""

import itertools
import os
from collections.abc import Iterator

from guard.app.pipeline.prompt_files import prompt_files
from guard.harnesses.launcher import text_of
from guard.harnesses.policy import Policy
from guard.plan.plan import Plan
from guard.policy.declared import Caveat, Unseen
from guard.policy.git import Repository
from guard.policy.paths import really_within, tilde, within
from guard.policy.prompt_paths import used_paths
from guard.policy.prompts import asking
from guard.policy.sensitive import is_secret
from guard.text import legible


def named_places(plan: Plan, policy: Policy, asked: list[str]) -> Iterator[Caveat]:
    """`asked` are the sentences of its prompt. An instruction file may name hidden files in passing."""
    job, view = plan.job, plan.mirror.searched.view
    own = (path for path in prompt_files(job, policy) if view.searches(path) and os.path.isfile(path))
    sources = [("its prompt", asked, plan.workdir)]
    sources += [(tilde(path, job.home), asking(text_of(path)), os.path.dirname(path)) for path in own]
    for source, sentences, folder in sources:
        starts = itertools.product(sentences, dict.fromkeys([plan.workdir, folder]))
        for kind, path in dict.fromkeys(
            each for sentence, start in starts for each in used_paths(sentence, job.home, start)
        ):
            name = legible(tilde(path, job.home))
            closed = really_within(path, job.protect) or is_secret(path, job.home)
            # A folder above the job's own is named as the way to them.
            above = any(within(each, path) for each in (job.home, *view.own))
            meant = source == "its prompt" or "/." not in name
            if meant and os.path.exists(path) and not (closed or above or view.shows(path)):
                fact = f"The job is told of {name} by {source}, and no need names it."
                fix = (
                    f"If the job uses it, add the need {kind}:{name}. If it must not, put that in `protect`."
                )
                yield Caveat(Unseen.PLACE, f"named:{name}", fact, fix)


def lost_histories(plan: Plan) -> Iterator[Caveat]:
    """A linked work tree keeps its history in another repository."""
    searched, home = plan.mirror.searched, plan.job.home
    for each in map(Repository.at, searched.listing.git if any(n.runs_git for n in plan.needs) else []):
        if os.path.isdir(each.common) and not searched.view.shows(each.common):
            top, common = (legible(tilde(path, home)) for path in (each.top, each.common))
            fact = (
                f"{top} keeps its history in {common}, which no need names, so git fails there in a sandbox."
            )
            yield Caveat(Unseen.PLACE, f"lost-history:{top}", fact, f"Add the need read:{common}.")
