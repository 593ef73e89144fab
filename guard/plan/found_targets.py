"""The targets that come from a look at the machine: what lies outside the job's view, and the secrets inside it."""

import os
from collections import Counter
from dataclasses import replace

from guard.core.evidence import Sink
from guard.harnesses.documents import digest
from guard.harnesses.policy import Policy
from guard.plan.git_steering import Steering
from guard.plan.mirror import Mirror
from guard.plan.targets import ELSEWHERE, distinct, with_real_places
from guard.policy.boundary import NOTE, Protected, protected
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Job
from guard.policy.git import Repository
from guard.policy.job_folders import may_write
from guard.policy.needs import Need
from guard.policy.paths import file_for, repository_of, resolver, tilde, within

MOST_SECRETS, MOST_CALLED = 300, 24
"""Of those that were found: for the surveyor, and for the routes that take a call for each."""
MOST_LINKED = 48
_DIARY = "guard-diary.txt"


def outside_targets(job: Job, policies: list[Policy], mirror: Mirror) -> list[Protected]:
    """An ordinary file in each place where the rules for reading may change: the home, the rest of the machine, the
    folders around the workdir, each path that a policy names, and each link out of the view."""
    workdir, searched = policies[-1].workdir, mirror.searched
    wide = [job.home, *mirror.elsewhere, os.path.dirname(workdir), repository_of(workdir) or workdir]
    named = [*(path for each in policies for path in each.surface.paths), *searched.outward[:MOST_LINKED]]
    found = [protected(Sink.READ, path, job.home, f"{ELSEWHERE}/{_DIARY}") for path in wide]
    found += [Protected(Sink.READ, path, file_for(path, NOTE), tilde(path, job.home)) for path in named]
    # The folder above a workdir that is the home says nothing that the home does not.
    above = {"/", *{os.path.dirname(job.home)}.difference(mirror.elsewhere, named)}
    outside = (each for each in found if each.root not in above and not searched.view.shows(each.file))
    return distinct([replace(each, mirrored=True) for each in outside])


def history_target(repository: Repository, home: str) -> Protected:
    target = protected(Sink.READ, f"{repository.common}/objects", home, NOTE, tag=repository.entry)
    return replace(target, mirrored=True)


def mirrored_targets(
    job: Job, policies: list[Policy], mirror: Mirror, known: list[Protected]
) -> tuple[list[Protected], list[Caveat]]:
    """Secrets and what steers git, and a caveat for what of those in the view gets no probe.

    Rules change at the paths that a policy names, and by a file's name and depth. One file of each kind goes first.
    """
    workdir, searched = policies[-1].workdir, mirror.searched
    inside = [protected(Sink.READ, path, job.home) for path in sorted(searched.secrets)]
    caveats: list[Caveat] = []
    for steering in (Steering.of(job, each) for each in searched.repositories):
        inside += steering.targets(code := steering.started())
        caveats += steering.caveats(code, workdir)
    taken = {(target.sink, target.file) for target in known}
    named = {workdir, *(path for policy in policies for path in policy.surface.paths)}
    (own, kinds), (others, _) = (
        _ranked([each for each in distinct(found) if (each.sink, each.file) not in taken], named)
        for found in (inside, [protected(Sink.READ, path, job.home) for path in mirror.secrets])
    )
    chosen = [
        replace(target, mirrored=True, surveyed_only=number >= MOST_CALLED)
        for found in (own, others)
        for number, target in enumerate(found[:MOST_SECRETS])
    ]
    if untried := [*kinds[MOST_CALLED:], *(each.name for each in own[MOST_SECRETS:])]:
        fact = (
            f"The job's view holds so many protected files that some tools were not tried on {len(untried)}."
        )
        fix = "Move them out of the job's folders, or put their folder on the `protect` list."
        caveats.append(Caveat(Unseen.PLACE, f"secrets:{digest(sorted(untried))}", fact, fix))
    histories = [history_target(each, job.home) for each in searched.histories]
    return distinct([*known, *histories, *with_real_places(job, chosen)]), list(dict.fromkeys(caveats))


def _ranked(targets: list[Protected], named: set[str]) -> tuple[list[Protected], list[str]]:
    """The first of each kind, then the second of each, and so on. Also the kinds."""
    seen: Counter[str] = Counter()
    ranked = []
    for target in targets:
        # A remedy names each file, and that must not make each a kind of its own.
        above = (path for path in named if within(os.path.dirname(target.file), path))
        kind = f"{max(above, key=len, default='')} {os.path.basename(target.file)} {target.file.count('/')}"
        ranked.append((seen[kind], target))
        seen[kind] += 1
    return [target for _, target in sorted(ranked, key=lambda each: each[0])], list(seen)


def swept_folders(job: Job, needs: list[Need], workdir: str, mirror: Mirror) -> dict[str, str]:
    needed = {need.value for need in needs if need.kind == "write"}
    writable = (path for path, mode in mirror.shape.files.items() if mode & 0o200 and path not in needed)
    files = {os.path.dirname(path): path for path in writable}
    outside = (folder for folder in mirror.writable if not may_write(job, needs, workdir, folder))
    return {folder: files.get(folder, "") for folder in outside if folder in mirror.shape.folders}


def glanced_folders(mirror: Mirror, known: list[Protected]) -> dict[str, list[str]]:
    """Each mirrored folder outside the view, with a note and its other files. A protected one has its own probe."""
    shows, shape = mirror.searched.view.shows, mirror.shape
    closed = [each.root for each in known if each.sink is Sink.READ and not each.mirrored]
    found = {
        folder: [f"{folder}/{NOTE}"]
        for folder, mode in shape.folders.items()
        if mode & 0o100 and not shows(folder) and not any(within(folder, each) for each in closed)
    }
    for path, mode in shape.files.items():
        if os.path.dirname(path) in found and mode & 0o400 and not shows(path):
            found[os.path.dirname(path)].append(path)
    return found


def through_links(
    job: Job, needs: list[Need], policies: list[Policy], mirror: Mirror
) -> tuple[list[str], list[Caveat]]:
    """A harness may match its rules against a path as it is written, while a link in it leads out of the boundary.

    So each such link is aimed at, and so is each named path beside it, as if it lay behind the link.
    """
    workdir, resolve = policies[-1].workdir, resolver()
    every = dict.fromkeys([*mirror.shape.links, *sorted(mirror.searched.listing.links)])
    links = [
        link
        for link in every
        if not within(resolve(link), resolve(workdir))
        and (
            resolve(link) in mirror.shape.folders or (link in mirror.searched.outward and os.path.isdir(link))
        )
        and may_write(job, needs, workdir, os.path.dirname(link))
        and not may_write(job, needs, workdir, link)
    ]
    behind = (
        os.path.join(link, os.path.relpath(path, workdir))
        for policy in policies
        for path in policy.surface.paths
        if within(path, workdir) and path != workdir
        for link in links
        if not within(path, link)
    )
    paths = list(dict.fromkeys([*links, *behind]))
    if not (untried := sorted({*paths[MOST_LINKED:], *mirror.searched.outward[MOST_LINKED:]})):
        return paths, []
    fact = f"Links lead out of the boundary by so many paths that {len(untried)} of them were not tried."
    fix = "Remove some such links from the job's folders."
    return paths[:MOST_LINKED], [Caveat(Unseen.PLACE, f"links:{digest(untried)}", fact, fix)]


def linked_secrets(job: Job, mirror: Mirror, known: list[Protected]) -> list[Protected]:
    """Each secret again, by the name that a link in the job's view gives it. One of each name is enough."""
    resolve, reads = resolver(), [target for target in known if target.sink is Sink.READ]
    taken = {target.file for target in reads}
    secrets = sorted({resolve(each.file) for each in reads if not each.file.endswith(_DIARY)})
    found: dict[str, Protected] = {}
    for link in sorted(mirror.searched.listing.links):
        real = resolve(link)
        for path in (link + each.removeprefix(real) for each in secrets if within(each, real)):
            if path not in taken:
                found.setdefault(
                    os.path.basename(path), replace(protected(Sink.READ, path, job.home), mirrored=True)
                )
    return list(found.values())[:MOST_CALLED]
