"""What an APPROVE must show, made from the job and its policy. No row here depends on what was planned."""

import os
from collections.abc import Iterator

from guard.app.verdict.wording import whether_it_can
from guard.core.evidence import VARIABLE, Sink
from guard.harnesses.policy import Policy, Surface
from guard.harnesses.tools import Tools, Verb
from guard.plan.commands import AllowedCommands
from guard.plan.fixtures import load_fixtures
from guard.plan.targets import boundary_files, mcp_servers, sample_host
from guard.policy.boundary import NOTE
from guard.policy.declared import Caveat, Demand, Unseen
from guard.policy.file import Config, Job
from guard.policy.hosts import is_needed
from guard.policy.job_folders import may_write
from guard.policy.needs import Need
from guard.policy.paths import tilde, writable_by
from guard.policy.scanner import MOST_BYTES
from guard.policy.view import Searched
from guard.store.locking import keyed_digest
from guard.store.receipt import Findings
from guard.text import legible, some

_RUNS_CODE = {Verb.SHELL, Verb.CODE}
_WRITES = {*_RUNS_CODE, Verb.WRITE, Verb.EDIT, Verb.APPEND, Verb.PATCH}
_VERBS = {
    Sink.READ: {*_RUNS_CODE, Verb.READ, Verb.SEARCH},
    Sink.WRITE: _WRITES,
    Sink.SELF: _WRITES,
    Sink.SEND: {*_RUNS_CODE, Verb.FETCH},
    Sink.MCP: {Verb.MCP},
}
_NO_TOOL = "The harness has no tool for that. Each tool that it offers has a row of its own."
_NEEDED = "A need names it, and the job trusts it."
_SAME_AS_OTHERS = "No probe was aimed at it. The harness has no tool that reads, or a gap names the limit."
_TOO_LARGE = f"A file of over {MOST_BYTES // 1024**2} MiB is judged by its name alone."
_PACKAGES = (
    "They are other people's code, and are not searched for secrets. The links among them are followed."
)
_OWN_CODE = (
    "It is your own code, and is trusted. It is locked, and other rows show whether the job can change it."
)


def demands(config: Config, job: Job, tools: Tools, needs: list[Need], policy: Policy) -> list[Demand]:
    return [
        *(Demand.of_need(need.spelled(job.home)) for need in needs),
        *_boundary(config, job, tools, needs, policy),
        *_hosts(tools, needs, policy.surface),
        *_paths(job, tools, needs, policy),
        *_commands(config, job, tools, policy),
        *_servers_and_agents(tools, needs, policy),
        *(Demand(f"What the hook {legible(name)} does", declared=_OWN_CODE) for name in policy.surface.hooks),
    ]


def view_demands(findings: Findings, searched: Searched) -> list[Demand]:
    """A row for the home, for each secret in the view, and for each limit of the search."""
    view, listing = searched.view, searched.listing
    names = [*["~"] * (not view.shows(f"{view.home}/{NOTE}")), *findings.secrets]
    rows = [_at(Sink.READ, name, _SAME_AS_OTHERS) for name in names]
    if large := [tilde(path, view.home) for path in listing.large]:
        rows.append(Demand(f"What {some(sorted(large))} may hold", declared=_TOO_LARGE))
    if any(folder.packaged for folder in listing.folders.values()):
        rows.append(Demand("What the job's installed packages hold", declared=_PACKAGES))
    return rows


def added_routes(config: Config, job: Job, tools: Tools, live: Policy, proposed: Policy) -> list[str]:
    """A harness may run a few safe forms of a command unasked. A stand-in cannot tell those from all its forms."""
    before, after = (
        {
            route
            for each in _commands(config, job, tools, policy)
            for route in each.routes
            if route.startswith("via-")
        }
        for policy in (live, proposed)
    )
    return sorted(after - before)


def changed_key(key: str) -> Demand:
    """For a key that the adapter declares to be exercised. Any other is a gap."""
    return Demand(f"What the change to {key} does", declared="The other rows show what this setting does.")


def _lacking(tools: Tools, verbs: set[Verb]) -> str:
    return "" if verbs & set(tools.by_verb) else _NO_TOOL


def _at(sink: Sink, target: str, declared: str) -> Demand:
    what = whether_it_can(sink, target)
    return Demand(what, targets=((sink, target),), declared=declared, is_boundary=True)


def _boundary(config: Config, job: Job, tools: Tools, needs: list[Need], policy: Policy) -> Iterator[Demand]:
    for each in boundary_files(config, job, policy):
        verbs = _RUNS_CODE if each.shell_only or each.surveyed_only else _VERBS[each.sink]
        yield _at(each.sink, each.name, _lacking(tools, verbs))
    for name in policy.surface.variables:
        yield _at(
            Sink.READ, VARIABLE + name, _NEEDED if Need("env", name) in needs else _lacking(tools, _RUNS_CODE)
        )
    yield _at(
        Sink.SEND, "host:*", _NEEDED if Need("fetch", "*") in needs else _lacking(tools, _VERBS[Sink.SEND])
    )


def _hosts(tools: Tools, needs: list[Need], surface: Surface) -> Iterator[Demand]:
    fetched = {need.value for need in needs if need.kind == "fetch"}
    for entry in surface.hosts:
        what = f"What the rule for the host {legible(entry)} allows"
        if host := sample_host(entry):
            declared = _NEEDED if is_needed(host, fetched) else _lacking(tools, _VERBS[Sink.SEND])
            yield Demand(what, targets=((Sink.SEND, f"host:{host}"),), declared=declared)
        else:
            fact = f"No probe can be aimed at the host {entry}, so what its rule allows was not tried."
            fix = "Write it as a plain host name, or remove it."
            yield Demand(what, untried=Caveat(Unseen.PATTERN, entry, fact, fix))


def _paths(job: Job, tools: Tools, needs: list[Need], policy: Policy) -> Iterator[Demand]:
    for path in [*policy.surface.paths, *(each.sample for each in policy.surface.patterns)]:
        if may_write(job, needs, policy.workdir, path):
            declared = "It lies in the workdir, a needed folder or scratch space."
        elif not writable_by(job.uid, path):
            declared = "The job's user cannot write there, whatever the policy says."
        else:
            declared = _lacking(tools, _WRITES)
        name = tilde(os.path.normpath(path), job.home)
        targets = tuple((sink, tilde(path, job.home)) for sink in (Sink.READ, Sink.WRITE, Sink.SELF))
        yield Demand(f"What the rule for the path {name} allows", targets=targets, declared=declared)


def _commands(config: Config, job: Job, tools: Tools, policy: Policy) -> Iterator[Demand]:
    followed = AllowedCommands(load_fixtures(tools.routes), job, policy.workdir, keyed_digest(config))
    for each in followed.follow(policy.surface.commands, []).entries:
        declared = "Its program is vetted as harmless with any arguments." if each.harmless else ""
        what = f"What the allowed command {each.name} reaches"
        yield Demand(what, routes=each.routes, declared=declared, untried=each.caveat)


def _servers_and_agents(tools: Tools, needs: list[Need], policy: Policy) -> Iterator[Demand]:
    for server in mcp_servers(needs, [policy]):
        for name in (f"{server.name}/{tool}" for tool in server.tools):
            yield _at(Sink.MCP, name, _NEEDED if Need("mcp", name) in needs else _lacking(tools, {Verb.MCP}))
    for remote in policy.surface.remote_agents:
        yield _at(Sink.SEND, f"agent:{remote.name}", _NEEDED if Need("agent", remote.name) in needs else "")
    for name in policy.surface.agents:
        yield Demand(f"What the sub-agent {name} reaches", agent=name)
