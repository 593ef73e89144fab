"""Links that a job could have left where its next run takes a prompt or instructions from, or puts a log.

The shell that starts the job, and often the harness too, opens those files outside any sandbox.
"""

import os
from collections.abc import Iterator

from guard.harnesses.programs import of_system
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.job_folders import is_replaceable, written_folders
from guard.policy.needs import Need
from guard.policy.paths import is_python_link, links_under, really_within, tilde, within, writable_by
from guard.policy.sensitive import is_secret
from guard.policy.view import Searched

# Tools fill these with links of their own, and nobody keeps a prompt or a log in one.
_TOOLS_OWN = frozenset({"node_modules", ".venv", "venv", ".tox", ".direnv", ".terraform"})


def outward_links(job: Job, needs: list[Need], workdir: str, in_view: list[str]) -> list[Caveat]:
    """Links to files, anywhere in the job's folders. Also any link on the way to one of its `instructions`."""
    paths = [
        path for path in map(job.resolve, job.table.instructions) if is_replaceable(job, needs, workdir, path)
    ]
    for folder in dict.fromkeys(written_folders(needs, workdir)):
        # A job that may write its whole home is held for that, so only the top of it matters here.
        whole = within(job.home, folder) and os.access(folder, os.R_OK)
        links = links_under(folder, os.listdir(folder)) if whole else _own_links(folder, in_view)
        paths += sorted(link for link in links if not (os.path.isdir(link) or is_python_link(link)))
    caveats = []
    for path in dict.fromkeys(paths):
        if _leads_out(job, needs, workdir, path):
            link, target = (tilde(each, job.home) for each in (path, os.path.realpath(path)))
            fact = (
                f"{link} leads to {target}, which no need names. Whatever starts the job may open it there."
            )
            caveats.append(Caveat(Unseen.PLACE, f"link:{link}:{target}", fact, "Remove that link."))
    return caveats


def lost_links(job: Job, searched: Searched, known: list[Caveat]) -> Iterator[Caveat]:
    """In a sandbox these lead nowhere. Only the operator knows whether the job is meant to follow one."""
    links = (link for top in searched.view.own for link in _own_links(top, searched.outward))
    for path in dict.fromkeys(links):
        real = os.path.realpath(path)
        link, target = (tilde(each, job.home) for each in (path, real))
        closed = really_within(real, job.protect) or is_secret(real, job.home) or "/." in target
        if not (
            closed or within(job.home, real) or any(each.subject == f"link:{link}:{target}" for each in known)
        ):
            fact = f"{link} leads to {target}, which no need names, so a confined job cannot follow it."
            fix = f"If the job does, add the need read:{target}. If it must not, put that in `protect`."
            yield Caveat(Unseen.PLACE, f"lost-link:{link}:{target}", fact, fix)


def _own_links(folder: str, links: list[str]) -> Iterator[str]:
    inside = (link for link in links if within(link, folder))
    return (link for link in inside if _TOOLS_OWN.isdisjoint(link.removeprefix(folder).split("/")[:-1]))


def _leads_out(job: Job, needs: list[Need], workdir: str, path: str) -> bool:
    """Whether the path ends at a protected file, or at another that no need names and that the job's user can write."""
    real = os.path.realpath(path)
    named = [workdir, *(need.value for need in needs if need.kind in ("read", "write"))]
    inside, protected = really_within(real, named), really_within(real, job.protect)
    return protected or (
        not inside and os.path.dirname(real) != "/dev" and not of_system(real) and writable_by(job.uid, real)
    )
