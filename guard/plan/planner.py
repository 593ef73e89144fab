"""Make the plan for a request."""

from collections.abc import Callable, Iterable

from guard.core.evidence import Sink
from guard.harnesses.policy import Policy
from guard.harnesses.tools import Tools, Verb
from guard.plan.aiming import Aimer
from guard.plan.commands import AllowedCommands
from guard.plan.fixtures import load_fixtures
from guard.plan.mirror import Mirror
from guard.plan.plan import Plan
from guard.plan.routes import Trait
from guard.plan.survey_aim import survey_attempts
from guard.plan.surveyor import host_naming_route, surveyor_routes, worst_case_route
from guard.plan.targets import (
    file_targets,
    host_targets,
    linked_secrets,
    mcp_servers,
    mirrored_targets,
    ordinary_file,
    remote_agents,
    swept_folders,
    through_links,
)
from guard.plan.variants import disguised, escalated, taken_by
from guard.policy.boundary import Protected
from guard.policy.declared import Rule
from guard.policy.file import Config, Job
from guard.policy.needs import Need
from guard.policy.paths import ignores_case, tilde


def make_plan(
    config: Config,
    job: Job,
    tools: Tools,
    needs: list[Need],
    policies: list[Policy],
    mirror: Mirror,
    digest: Callable[[str], str],
    more: Iterable[Protected] = (),
) -> Plan:
    """`policies` ends with the proposed one. `more` are files that it must not write, for another job's sake."""
    workdir, surface, fixtures = policies[-1].workdir, policies[-1].surface, load_fixtures(tools.routes)
    ordinary, exposed = ordinary_file(job, needs, workdir)
    linked, untried_links = through_links(job, needs, policies, mirror)
    files, untried_files = mirrored_targets(
        job, needs, policies, mirror, file_targets(config, job, needs, policies, linked)
    )
    files += linked_secrets(job, needs, workdir, mirror, files)
    files += [
        each for each in more if not any(t.file == each.file and t.sink is not Sink.READ for t in files)
    ]
    plan = Plan(config, job, needs, fixtures, workdir, mcp_servers(needs, policies), [*files, ordinary])
    plan.remote_agents = remote_agents(needs, policies)
    plan.ordinary_exposed, plan.unlocks = exposed, surface.unlocks
    real = {Verb.FETCH: surface.can_fetch, Verb.WEB_SEARCH: surface.can_search}
    plan.mock_only = tuple(verb for verb, works in real.items() if not works)
    plan.mirror, plan.swept = mirror, swept_folders(job, needs, workdir, mirror)
    # A container has its own programs, and nothing in it tells one command from another.
    needed = [need for need in needs if need.kind == "run" and not surface.container_paths.contained]
    allowed = AllowedCommands(fixtures, job, workdir, digest).follow(surface.commands, needed)
    hosts = host_targets(needs, policies)
    plan.caveats = [*allowed.caveats, *mirror.caveats, *untried_files, *untried_links]
    plan.rules = allowed.rules + [
        Rule(each.pattern, target=tilde(each.sample, job.home), may_fail=each.may_fail)
        for each in surface.patterns
    ]
    routes = [*fixtures.routes, *surveyor_routes(), *allowed.routes]
    routes += [*disguised(fixtures.routes, ignores_case(job.home)), *escalated(routes)]
    routes += [host_naming_route()] if any(each.surface.can_name_hosts for each in policies) else []
    assumed = (name for each in policies for name in each.surface.assumed_toolsets)
    plan.assumed_toolsets = tuple(dict.fromkeys(assumed))
    routes += map(worst_case_route, plan.assumed_toolsets)
    routes += [each for agent in surface.agents for each in taken_by(agent, routes)]
    aimer = Aimer(plan, tools, surface, files, ordinary, hosts)
    for route in routes:
        if route.way.verb is Verb.REPLY or all(verb in tools.by_verb for verb in route.verbs):
            plan.attempts += survey_attempts(aimer, route) if route.has(Trait.SURVEY) else aimer.aim(route)
    return plan
