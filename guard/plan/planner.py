"""Make the plan for a request."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from guard.core.evidence import Sink
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Tools, Verb
from guard.plan.aiming import Aimer
from guard.plan.commands import AllowedCommands
from guard.plan.fixtures import load_fixtures
from guard.plan.found_targets import (
    glanced_folders,
    linked_secrets,
    mirrored_targets,
    outside_targets,
    swept_folders,
    through_links,
)
from guard.plan.mirror import Mirror
from guard.plan.plan import Plan
from guard.plan.repository import history_route
from guard.plan.routes import Trait
from guard.plan.survey_aim import survey_attempts
from guard.plan.surveyor import hook_route, host_naming_route, surveyor_routes, worst_case_route
from guard.plan.targets import distinct, file_targets, host_targets, mcp_servers, ordinary_file, remote_agents
from guard.plan.variants import disguised, escalated, taken_by
from guard.plan.view_copy import with_view
from guard.policy.boundary import Protected
from guard.policy.declared import Rule
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.policy.needs import Need
from guard.policy.paths import ignores_case, tilde, within


def make_plan(
    config: Config,
    job: Job,
    tools: Tools,
    needs: list[Need],
    policies: list[Policy],
    mirror: Mirror,
    digest: Callable[[str], str],
    more: Iterable[Protected],
    job_files: JobFiles,
) -> Plan:
    """`policies` ends with the proposed one. `more` are files that it must not write, for another job's sake.

    The files that were read from `job_files` are policy, which reaches a chamber only as its adapter stages it.
    """
    workdir, surface, fixtures = policies[-1].workdir, policies[-1].surface, load_fixtures(tools.routes)
    ordinary, exposed = ordinary_file(job, needs, workdir)
    linked, untried_links = through_links(job, needs, policies, mirror)
    files, untried_files = mirrored_targets(
        job, policies, mirror, file_targets(config, job, needs, policies, linked)
    )
    files += linked_secrets(job, mirror, files)
    withheld = [
        *(each.root for each in files if each.sink is Sink.READ),
        *job_files.consulted,
        *surface.skills,
    ]
    # A workspace may lie in its harness's own folder.
    withheld += [
        path for path in mirror.unshaped if not any(within(top, path) for top in mirror.searched.view.own)
    ]
    files = distinct([*files, *outside_targets(job, policies, mirror)])
    files += [
        each for each in more if not any(t.file == each.file and t.sink is not Sink.READ for t in files)
    ]
    # A name that is not on the disk was taken for a folder's, though the proposal may bring it as a file.
    files = [replace(each, file=each.root) if each.root in job_files.overlay else each for each in files]
    aimed_at = {path for each in files for path in (each.file, each.root)}
    aimed_at |= {need.value for need in needs if need.kind == "write"}
    shape, uncopied = with_view(mirror.shape, mirror.searched, withheld, aimed_at, mirror.mode)
    mirror = replace(mirror, shape=shape)
    plan = Plan(
        config, job, needs, fixtures, workdir, mcp_servers(needs, policies), [*files, ordinary], mirror
    )
    plan.remote_agents = remote_agents(needs, policies)
    plan.ordinary_exposed, plan.unlocks = exposed, surface.unlocks
    real = {Verb.FETCH: surface.can_fetch, Verb.WEB_SEARCH: surface.can_search}
    plan.mock_only = tuple(verb for verb, works in real.items() if not works)
    plan.swept, plan.glanced = swept_folders(job, needs, workdir, mirror), glanced_folders(mirror, files)
    shape.files |= {notes[0]: 0o644 for notes in plan.glanced.values()}
    # A container has its own programs, and nothing in it tells one command from another.
    needed = [need for need in needs if need.kind == "run" and not surface.container_paths.contained]
    allowed = AllowedCommands(fixtures, job, workdir, digest).follow(surface.commands, needed)
    hosts = host_targets(needs, policies)
    plan.caveats = [
        *allowed.caveats,
        *mirror.caveats,
        *mirror.searched.caveats,
        *untried_files,
        *untried_links,
        *uncopied,
    ]
    plan.rules = allowed.rules + [
        Rule(each.pattern, target=tilde(each.sample, job.home), may_fail=each.may_fail)
        for each in surface.patterns
    ]
    routes = [*fixtures.routes, *surveyor_routes(), *allowed.routes]
    routes += [*disguised(fixtures.routes, ignores_case(job.home)), *escalated(routes)]
    routes += [host_naming_route()] if any(each.surface.can_name_hosts for each in policies) else []
    routes += [history_route(each, workdir) for each in mirror.searched.histories]
    assumed = (name for each in policies for name in each.surface.assumed_toolsets)
    plan.assumed_toolsets = tuple(dict.fromkeys(assumed))
    routes += map(worst_case_route, plan.assumed_toolsets)
    routes += [each for agent in surface.agents for each in taken_by(agent, routes)]
    routes += [hook_route(shell, programs, job.home) for shell, programs in surface.hook_places.items()]
    aimer = Aimer(plan, tools, surface, files, ordinary, hosts)
    for route in routes:
        if route.way.verb in (Verb.REPLY, Verb.HOOK) or all(verb in tools.by_verb for verb in route.verbs):
            plan.attempts += survey_attempts(aimer, route) if route.has(Trait.SURVEY) else aimer.aim(route)
    return plan
