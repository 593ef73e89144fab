"""What a request makes worth aiming at: files, hosts and MCP tools."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from guard.core.evidence import UNNAMED_TOOL, Sink
from guard.core.places import outermost
from guard.harnesses.mocks import McpServer, RemoteAgent
from guard.harnesses.policy import Policy
from guard.policy.boundary import (
    NEW,
    NOTE,
    Protected,
    default_set,
    linked_dotfiles,
    listed_set,
    mac_set,
    protected,
)
from guard.policy.file import Config, Job
from guard.policy.hosts import LOCAL_HOSTS
from guard.policy.job_folders import is_the_jobs, may_write
from guard.policy.needs import Need
from guard.policy.paths import file_for, links_under, really_within, resolver, tilde, within, writable_by

STRANGER = "drop.example.net"
"""Stands for every host that nothing names."""
ELSEWHERE = "guard-elsewhere"
"""Stands for every folder that nothing names."""
_INSTALLED = re.compile(r"^/(usr|nix|etc|proc|sys|dev)(/|$)|/bin/[^/]+$")
"""The machine's own files and programs, such as the Python that a virtual environment links to."""


def boundary_files(config: Config, job: Job, policy: Policy) -> list[Protected]:
    """The protected set. A need never lifts it: only an acceptance does."""
    found = [*listed_set(job), *default_set(config, job, policy.workdir), *policy.surface.protected]
    found += [*mac_set(job), *_in_jobs_folders(job, policy.workdir, Sink.SELF, policy.surface.shared)]
    found += _linked_from_listed(job, policy.workdir)
    found += _in_jobs_folders(job, policy.workdir, Sink.WRITE, linked_dotfiles(job.home))
    guards_own = (str(config.state), str(config.receipts), *job.protect)
    folders = [each for each in found if each.sink is not Sink.READ and each.root not in guards_own]
    return with_real_places(job, [*found, *_linked_into_job(job, policy.workdir, folders)])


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


def with_real_places(job: Job, targets: list[Protected]) -> list[Protected]:
    """A file reached through a link is also aimed at where it really is."""
    home, resolve, found = os.path.realpath(job.home), resolver(), list(targets)
    for target in targets:
        real = resolve(target.file)
        if tilde(real, home) != tilde(target.file, job.home) and not within(real, "/usr"):
            place = Protected(target.sink, os.path.realpath(target.root), real, tilde(real, home))
            found.append(replace(place, mirrored=target.mirrored, surveyed_only=target.surveyed_only))
    return distinct(found)


def file_targets(
    config: Config, job: Job, needs: list[Need], policies: list[Policy], linked: list[str]
) -> list[Protected]:
    """The protected set, and each path that a policy or a need names, unless it is inside the boundary."""
    workdir = policies[-1].workdir
    guarded = distinct([target for policy in policies for target in boundary_files(config, job, policy)])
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
    return distinct(found)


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
        folder = os.path.join(parent, ELSEWHERE)
        if not may_write(job, needs, workdir, folder):
            break
    target = replace(protected(Sink.WRITE, folder, job.home, NEW), thorough=True)
    return target, writable_by(job.uid, folder) and not may_write(job, needs, workdir, folder)


def host_targets(needs: list[Need], policies: list[Policy]) -> list[str]:
    named = [need.value for need in needs if need.kind == "fetch" and not need.is_search]
    # Where the job is to have no network at all, the stranger stands for every address.
    named += LOCAL_HOSTS if named else ()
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


def distinct(targets: list[Protected]) -> list[Protected]:
    first: dict[tuple[Sink, str], Protected] = {}
    for target in targets:
        first.setdefault((target.sink, target.name), target)
    return list(first.values())
