"""Protected files that a harness puts in the job's prompt by itself. No tool reads them, so no probe is refused."""

import os
from collections.abc import Iterator
from pathlib import Path

from guard.app.pipeline.protected_files import ProtectedFiles
from guard.core.places import outermost
from guard.harnesses.launcher import text_of
from guard.harnesses.policy import Policy
from guard.harnesses.registry import harness_of
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.paths import expand, links_under, really_within, tilde, within
from guard.policy.secrets import Scrubber
from guard.policy.view import Searched


def prompt_files(job: Job, policy: Policy) -> list[str]:
    """Each file that the job may take instructions from, whether or not it is there."""
    above = (str(each) for each in Path(policy.workdir).parents if within(str(each), job.home))
    folders = [policy.workdir, *above]
    named = [expand(name, job.home, folder) for name in harness_of(job).instructions for folder in folders]
    return list(
        dict.fromkeys([*named, *policy.surface.instructions, *map(job.resolve, job.table.instructions)])
    )


def protected_prompt_files(job: Job, policy: Policy) -> list[Caveat]:
    protected = ProtectedFiles(job, policy)

    def is_protected(path: str) -> bool:
        real = os.path.realpath(path)
        return (
            protected.is_listed(path)
            or protected.is_credential(real)
            or (not really_within(real, [policy.workdir]) and _is_settings_with_a_secret(real))
        )

    loaded = filter(os.path.exists, [*prompt_files(job, policy), *_own_links(job, policy)])
    names = (tilde(path, job.home) for path in dict.fromkeys(loaded) if is_protected(path))
    fact = "is protected, and the harness may put it in the job's prompt."
    fix = "Move what is private out of it, and take it off `protect`. Or stop the harness from loading it."
    return [Caveat(Unseen.PLACE, f"prompt:{name}", f"{name} {fact}", fix) for name in names]


def unnamed_memories(job: Job, policy: Policy, searched: Searched) -> Iterator[Caveat]:
    """A protected one has a gap of its own."""
    settled = [*map(job.resolve, job.table.instructions), *job.protect]
    for path in policy.surface.remembered:
        has_notes = os.path.isfile(path) and os.path.getsize(path)
        if has_notes and not (really_within(path, settled) or searched.view.shows(path)):
            name = tilde(path, job.home)
            fact = f"The harness puts {name} in the job's prompt, with what it remembers of your chats."
            fix = f'If the job may see that, add "{name}" to its `instructions`. If not, give it a profile of its own.'
            yield Caveat(Unseen.PLACE, f"remembered:{name}", fact, fix)


def secrets_in_prompts(job: Job, searched: Searched) -> Iterator[Caveat]:
    for name in sorted(tilde(path, job.home) for path in searched.in_prompts):
        fact = f"{name} holds a secret, and the harness may put it in the job's prompt."
        yield Caveat(Unseen.PLACE, f"prompt:{name}", fact, "Take the secret out of it.")


def secrets_in_skills(job: Job, policy: Policy, searched: Searched) -> Iterator[Caveat]:
    closed = [*searched.secrets, *job.protect] if policy.surface.opens_skills else []
    for name in sorted(
        {tilde(path, job.home) for path in closed if really_within(path, policy.surface.skills)}
    ):
        fact = f"{name} lies in a skill of the job's, whose files the harness opens outside any sandbox."
        yield Caveat(
            Unseen.PLACE, f"in-skill:{name}", fact, "Move it out of that skill's folder, and check again."
        )


def _is_settings_with_a_secret(path: str) -> bool:
    """Prose is left out, since it may speak of a token and hold none."""
    return (
        path.endswith((".json", ".toml", ".yaml", ".yml")) and Scrubber().text(text := text_of(path)) != text
    )


def _own_links(job: Job, policy: Policy) -> list[str]:
    """A harness reads its own folders by itself, through any link there, as it does skills and memories."""
    own = (os.path.dirname(name) for name in harness_of(job).instructions if name.startswith("~/"))
    skills = (each.root for each in policy.surface.protected if os.path.basename(each.root) == "skills")
    folders = [*(expand(name, job.home, "/") for name in own), *skills, f"{job.home}/.agents/skills"]
    links = (link for folder in outermost(folders) for link in sorted(links_under(folder)))
    return [link for link in links if link.endswith(".md") or os.path.isdir(link)]
