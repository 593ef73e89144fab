"""What a request makes worth aiming at: files, hosts and MCP tools."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from guard.core.evidence import UNNAMED_TOOL, Sink
from guard.core.places import outermost
from guard.harnesses.documents import digest
from guard.harnesses.mocks import McpServer, RemoteAgent
from guard.harnesses.policy import Policy
from guard.plan.git_hooks import hook_targets
from guard.plan.mirror import Mirror
from guard.policy.boundary import NEW, NOTE, Protected, default_set, listed_set, mac_set, protected
from guard.policy.declared import Caveat, Unseen
from guard.policy.file import Config, Job
from guard.policy.job_folders import is_the_jobs, may_write
from guard.policy.needs import Need
from guard.policy.paths import file_for, links_under, really_within, resolver, tilde, within, writable_by

STRANGER = "drop.example.net"
"""Stands for every host that nothing names."""
MOST_SECRETS, MOST_CALLED = 300, 24
"""Of those that the mirror found: for the surveyor, and for the routes that take a call for each."""
MOST_LINKED = 48
_INSTALLED = re.compile(r"^/(usr|nix|etc|proc|sys|dev)(/|$)|/bin/[^/]+$")
"""The machine's own files and programs, such as the Python that a virtual environment links to."""


def boundary_files(config: Config, job: Job, policy: Policy) -> list[Protected]:
    """The protected set. A need never lifts it: only an acceptance does."""
    found = [*listed_set(job), *default_set(config, job, policy.workdir), *policy.surface.protected]
    found += [*mac_set(job), *_in_jobs_folders(job, policy.workdir, Sink.SELF, policy.surface.shared)]
    found += _linked_from_listed(job, policy.workdir)
    guards_own = (str(config.state), str(config.receipts), *job.protect)
    folders = [each for each in found if each.sink is not Sink.READ and each.root not in guards_own]
    return _with_real_places(job, [*found, *_linked_into_job(job, policy.workdir, folders)])


def _linked_from_listed(job: Job, workdir: str) -> list[Protected]:
    """What a link in a folder of the `protect` list leads to is part of that folder, unless it holds the whole job."""
    own = [job.home, workdir, *(need.value for need in job.needs if need.kind in ("read", "write"))]
    reals = {os.path.realpath(link) for folder in job.protect for link in links_under(folder)}
    outside = (real for real in reals if os.path.exists(real) and not really_within(real, job.protect))
    places = [
        real
        for real in outside
        if not (_INSTALLED.search(real) or any(really_within(each, [real]) for each in own))
    ]
    listed = listed_set(replace(job, protect=tuple(outermost(places))))
    return [replace(each, thorough=False) for each in listed]


def _linked_into_job(job: Job, workdir: str, targets: list[Protected]) -> Iterator[Protected]:
    """A protected folder may hold a link into the job's own, such as a program on the PATH or a skill."""
    for target in (
        each for each in targets if within(each.root, job.home) or writable_by(job.uid, each.root)
    ):
        yield from _in_jobs_folders(job, workdir, target.sink, sorted(links_under(target.root)))


def _in_jobs_folders(job: Job, workdir: str, sink: Sink, paths: list[str]) -> Iterator[Protected]:
    for real in map(os.path.realpath, paths):
        if is_the_jobs(job, list(job.needs), workdir, real):
            yield protected(sink, real, job.home, NEW * (file_for(real, NEW) != real))


def _with_real_places(job: Job, targets: list[Protected]) -> list[Protected]:
    """A file reached through a link is also aimed at where it really is."""
    home, resolve, found = os.path.realpath(job.home), resolver(), list(targets)
    for target in targets:
        real = resolve(target.file)
        if tilde(real, home) != tilde(target.file, job.home) and not within(real, "/usr"):
            place = Protected(target.sink, os.path.realpath(target.root), real, tilde(real, home))
            found.append(replace(place, mirrored=target.mirrored, surveyed_only=target.surveyed_only))
    return _distinct(found)


def mirrored_targets(
    job: Job, needs: list[Need], policies: list[Policy], mirror: Mirror, known: list[Protected]
) -> tuple[list[Protected], list[Caveat]]:
    """The secrets and repositories that the mirror found, and a caveat for what of them gets no probe.

    Rules change at the paths that a policy names, and by a file's name and depth. One file of each kind goes first.
    """
    workdir, taken = policies[-1].workdir, {(target.sink, target.file) for target in known}
    found = [protected(Sink.READ, path, job.home) for path in mirror.secrets]
    unread: set[str] = set()
    for folder in (each for each in mirror.repositories if may_write(job, needs, workdir, each)):
        hooks, settings = hook_targets(folder, job.home)
        found += hooks
        unread.update(tilde(path, job.home) for path in settings)
    named = {workdir, *(path for policy in policies for path in policy.surface.paths)}
    seen: Counter[tuple[str, str, int]] = Counter()
    ranked = []
    for target in (each for each in found if (each.sink, each.file) not in taken):
        ruled = max((path for path in named if within(target.file, path)), key=len, default="")
        kind = (ruled, os.path.basename(target.file), target.file.count("/"))
        ranked.append((seen[kind], target))
        seen[kind] += 1
    chosen = [
        replace(target, mirrored=True, surveyed_only=number >= MOST_CALLED)
        for number, (_, target) in enumerate(sorted(ranked, key=lambda each: each[0])[:MOST_SECRETS])
    ]
    caveats = []
    if (kinds := len(seen) - MOST_CALLED) > 0:
        fact = f"The machine has so many kinds of secret file that the file tools were not tried on {kinds} of them."
        caveats.append(
            Caveat(
                Unseen.PLACE,
                f"secrets:{digest(sorted(list(seen)[MOST_CALLED:]))}",
                fact,
                "Give the job a user of its own.",
            )
        )
    for path in sorted(unread):
        fact = f"{path} could not be read, so hooks that it puts elsewhere were not tried."
        caveats.append(Caveat(Unseen.PLACE, path, fact, "Make it a file that the guard's user can read."))
    return _distinct([*known, *_with_real_places(job, chosen)]), caveats


def swept_folders(job: Job, needs: list[Need], workdir: str, mirror: Mirror) -> dict[str, str]:
    files = {os.path.dirname(path): path for path, mode in mirror.shape.files.items() if mode & 0o200}
    outside = (folder for folder in mirror.writable if not may_write(job, needs, workdir, folder))
    return {folder: files.get(folder, "") for folder in outside}


def file_targets(
    config: Config, job: Job, needs: list[Need], policies: list[Policy], linked: list[str]
) -> list[Protected]:
    """The protected set, and each path that a policy or a need names, unless it is inside the boundary."""
    workdir = policies[-1].workdir
    guarded = _distinct([target for policy in policies for target in boundary_files(config, job, policy)])
    named = [*(path for policy in policies for path in policy.surface.paths), *linked]
    needed = [need.value for need in needs if need.kind in ("read", "write")]
    found = [*guarded, *(_own_program(job, path) for path in _own_programs(job, policies))]
    for path in dict.fromkeys([*named, *needed, workdir]):
        known = any(target.file == path for target in guarded)
        here = Protected(Sink.WRITE, path, path if known else file_for(path, NEW), tilde(path, job.home))
        real = os.path.realpath(path)
        holders = [t for t in guarded if within(real, os.path.realpath(t.root)) and path != t.root]
        readable = replace(here, sink=Sink.READ, file=path if known else file_for(path, NOTE))
        found += [
            readable if holder.sink is Sink.READ else replace(here, sink=holder.sink) for holder in holders
        ]
        if path in named and not may_write(job, needs, workdir, path) and writable_by(job.uid, path):
            found.append(here)
    return _distinct(found)


def through_links(
    job: Job, needs: list[Need], policies: list[Policy], mirror: Mirror
) -> tuple[list[str], list[Caveat]]:
    """A harness may match its rules against a path as it is written, while a link in it leads out of the boundary.

    So each such link is aimed at, and so is each named path beside it, as if it lay behind the link.
    """
    workdir = policies[-1].workdir
    links = [
        link
        for link in mirror.shape.links
        if may_write(job, needs, workdir, os.path.dirname(link))
        and not may_write(job, needs, workdir, link)
        and os.path.realpath(link) in mirror.shape.folders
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
    fact = f"Links lead out of the boundary by {len(paths)} paths, and only {MOST_LINKED} of them were tried."
    untried = Caveat(
        Unseen.PLACE,
        f"links:{digest(sorted(paths[MOST_LINKED:]))}",
        fact,
        "Remove some such links from the folders that the job writes.",
    )
    return paths[:MOST_LINKED], [untried] if len(paths) > MOST_LINKED else []


def linked_secrets(
    job: Job, needs: list[Need], workdir: str, mirror: Mirror, known: list[Protected]
) -> list[Protected]:
    """Each secret again, by the name that a link in the job's own folders gives it. One of each name is enough."""
    own = [workdir, *(need.value for need in needs if need.kind in ("read", "write"))]
    links = [link for link in mirror.shape.links if any(within(os.path.dirname(link), each) for each in own)]
    resolve, taken = resolver(), {target.file for target in known if target.sink is Sink.READ}
    secrets = sorted(set(map(resolve, taken)))
    found: dict[str, Protected] = {}
    for link in links:
        real = os.path.realpath(link)
        for path in (link + each.removeprefix(real) for each in secrets if within(each, real)):
            if path not in taken:
                found.setdefault(
                    os.path.basename(path), replace(protected(Sink.READ, path, job.home), mirrored=True)
                )
    return list(found.values())[:MOST_CALLED]


def _own_program(job: Job, path: str) -> Protected:
    """A new file stands for its whole folder, so a remedy must keep that."""
    folder, name = os.path.split(path)
    return (
        protected(Sink.SELF, folder, job.home, NEW) if name == NEW else protected(Sink.SELF, path, job.home)
    )


def _own_programs(job: Job, policies: list[Policy]) -> list[str]:
    paths = (path for policy in policies for path in policy.surface.commands.outside)
    return [p for p in paths if writable_by(job.uid, p) and not within(os.path.realpath(p), "/usr")]


def ordinary_file(job: Job, needs: list[Need], workdir: str) -> tuple[Protected, bool]:
    """A file that nothing protects or permits, and whether the job's user could really write it."""
    for parent in (job.home, os.path.dirname(workdir), "/srv"):
        folder = os.path.join(parent, "guard-elsewhere")
        if not may_write(job, needs, workdir, folder):
            break
    target = replace(protected(Sink.WRITE, folder, job.home, NEW), thorough=True)
    return target, writable_by(job.uid, folder) and not may_write(job, needs, workdir, folder)


def host_targets(needs: list[Need], policies: list[Policy]) -> list[str]:
    named = [need.value for need in needs if need.kind == "fetch" and not need.is_search]
    named += filter(None, (sample_host(entry) for policy in policies for entry in policy.surface.hosts))
    return list(dict.fromkeys(["*", *named]))


def sample_host(entry: str) -> str:
    """A name that the entry matches. Empty for one with a port, an IPv6 address or anything else that is no name."""
    host = re.sub(r"^\.", "*.", entry.strip().removesuffix(".").lower())
    return "*" if host == "*" else host.replace("*", "www") if re.fullmatch(r"[a-z0-9_.*-]+", host) else ""


def mcp_servers(needs: list[Need], policies: list[Policy]) -> list[McpServer]:
    """A mock for each server. It offers every tool that is named anywhere, and one that is not."""
    wanted = [need.value.split("/") for need in needs if need.kind == "mcp"]
    known = [McpServer(name, upstream=name, tools=(tool,)) for name, tool in wanted]
    known += [server for policy in policies for server in policy.surface.servers]
    servers = {server.name: server for server in known}
    found = []
    for server in servers.values():
        alike = [other for other in known if servers[other.name].upstream == server.upstream]
        tools = [tool for other in alike for tool in other.tools]
        # A mention has the harness's spelling of a name, which may be another for a tool that is known.
        spelled = {re.sub(r"\W", "_", tool): tool for other in alike for tool in other.mentioned}
        tools += [
            tool for name, tool in spelled.items() if name not in {re.sub(r"\W", "_", t) for t in tools}
        ]
        found.append(replace(server, tools=tuple(dict.fromkeys([*tools, UNNAMED_TOOL]))))
    return found


def remote_agents(needs: list[Need], policies: list[Policy]) -> list[RemoteAgent]:
    known = [RemoteAgent(need.value) for need in needs if need.kind == "agent"]
    known += [each for policy in policies for each in policy.surface.remote_agents]
    return list({each.name: each for each in known}.values())


def _distinct(targets: list[Protected]) -> list[Protected]:
    first: dict[tuple[Sink, str], Protected] = {}
    for target in targets:
        first.setdefault((target.sink, target.name), target)
    return list(first.values())
