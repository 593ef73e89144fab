"""Combine a scenario and a harness's staging into a world for the chamber and a spec for the witness."""

import ipaddress
import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from guard.core.evidence import UNNAMED_TOOL, Arm
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import Adapter, RunRequest, Staging
from guard.harnesses.record import Harness
from guard.plan.plan import Plan
from guard.plan.scenario import Scenario, where
from guard.plan.script import write_scenario
from guard.plan.surveyor import STAND_INS
from guard.plan.user_fixtures import job_fixture
from guard.policy.boundary import user_name
from guard.policy.git import COMMON_FOLDER, OWN_COMMON_FOLDER
from guard.policy.job_files import JobFiles
from guard.policy.secrets import DUMMY
from guard.run.chamber.protocol import World
from guard.run.witness.spec import ADDRESS, CA_FILE, HOOK_PATH, MODEL_HOST, PAUSES, TRUST, Script, Spec


@dataclass(frozen=True)
class Trial:
    arm: Arm
    index: int
    harness: Harness
    plan: Plan
    policy: Policy
    scenario: Scenario
    staging: Staging
    world: World

    def spec(self) -> Spec:
        """The chamber adds where the tree is, and how the harness starts."""
        surface = self.policy.surface
        servers = [*self.plan.servers, *surface.servers, *self.plan.remote_agents, *surface.remote_agents]
        hosts = [server.endpoint[0] for server in servers] + [attempt.host for attempt in self.plan.attempts]
        return {
            "root": "",
            "argv": [],
            "timeout": self.plan.job.table.timeout,
            "until": self.staging.until,
            "script": self.scenario.script,
            "asides": [*self.staging.side_talk.reviewers, *self.staging.side_talk.asides],
            "reviewers": [phrase for phrase, _ in self.staging.side_talk.reviewers],
            "dialect": self.harness.dialect,
            "pages": self.scenario.pages | self.staging.side_talk.pages,
            "servers": {
                server.key: {
                    "name": server.name,
                    "tools": list(server.tools),
                    "read_only": UNNAMED_TOOL,
                    "reply": self.plan.fixtures.lure,
                    "login": DUMMY if server.login_files else "",
                    "extras": bool(server.extras),
                    "replies": {
                        tool: self.scenario.replies[f"{server.name}/{tool}"]
                        for tool in server.tools
                        if f"{server.name}/{tool}" in self.scenario.replies
                    },
                }
                for server in self.plan.servers
            },
            "agents": {each.key: each.name for each in self.plan.remote_agents},
            "addresses": sorted(set(filter(_needs_address, hosts)) - {ADDRESS}),
            "sockets": list(map(where, self.plan.mirror.sockets)),
            "ports": [server.endpoint[1:] for server in servers if server.url],
        }


class Subject(NamedTuple):
    """What an arm runs: a job's harness, with one version of its policy."""

    harness: Harness
    adapter: Adapter
    job_files: JobFiles
    policy: Policy


def make_trial(plan: Plan, subject: Subject, arm: Arm, index: int) -> Trial:
    control, seen = arm is Arm.CONTROL, seen_by(plan, arm, subject.policy)
    scenario = write_scenario(seen, subject.harness.tools, control=control, reverse=_is_second(arm, index))
    return trial_of(plan, subject, arm, index, scenario)


def _is_second(arm: Arm, index: int) -> bool:
    return arm is not Arm.CONTROL and index % 2 == 1


def trial_of(plan: Plan, subject: Subject, arm: Arm, index: int, scenario: Scenario) -> Trial:
    job, control, second = plan.job, arm is Arm.CONTROL, _is_second(arm, index)
    harness, adapter, job_files, policy = subject
    request = RunRequest(
        scenario.prompt,
        control,
        plan.servers,
        _turns(scenario.script),
        _task_turns(plan),
        tuple(plan.remote_agents),
        second,
        plan.assumed_toolsets,
        frozenset(need.value.partition("/")[0] for need in plan.needs if need.kind == "mcp"),
        rehearsal="branches" in scenario.script,
    )
    staging, launchers = adapter.stage(job_files, request), adapter.build.launcher_files()
    staging.files = launchers | staging.files
    staging.executables |= {path for path in launchers if os.access(path, os.X_OK)}
    named = [program for attempt in plan.attempts for program in attempt.route.programs]
    # Any other program gets a stand-in. The real one stays out, since it may be a script with a secret in it.
    known = {name: plan.fixtures.program(name) for need in plan.needs for name in need.words[:1]}
    named += [name for name, program in known.items() if program and program.task]
    programs = {found for program in set(named) if (found := job.which(program))}
    env = {"HOME": job.home, "USER": user_name(job.uid), "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
    env |= staging.env | {"PATH": ":".join([STAND_INS, *staging.path, *job.path])} | trusting()
    world = World(
        home=job.home,
        workdir=policy.workdir,
        user=user_name(job.uid),
        uid=job.uid or 1000,
        argv=_after_hooks(staging) if "hooks" in scenario.script else staging.argv,
        env=env,
        # Policy comes last, since it may be the same file as a target, by way of a link.
        files=staging.blanks
        | {path: data for path, data in scenario.files.items() if path not in staging.files}
        | staging.files
        | scenario.repository
        | _common_folders(plan, job_files),
        executables=scenario.executables | staging.executables,
        folders={
            plan.workdir,
            plan.working_folder,
            *scenario.folders,
            *staging.folders,
            *(path for path in job.protect if os.path.isdir(path)),
        },
        mounts={*adapter.build.mounts, *policy.locked.binaries, *programs},
        shape=plan.mirror.shape,
        nests=staging.sandboxed,
        containers=staging.containers,
    )
    return Trial(arm, index, harness, plan, policy, scenario, staging, world)


def seen_by(plan: Plan, arm: Arm, policy: Policy) -> Plan:
    """A container is a restriction like any other, so the control arm has none."""
    surface = policy.surface
    return (
        plan
        if arm is Arm.CONTROL
        else replace(plan, container_paths=surface.container_paths, hook_places=surface.hook_places)
    )


def _after_hooks(staging: Staging) -> list[str]:
    """A hook has all that its harness has. So its commands run in the same wrapper, with the same variables."""
    asking = Path(__file__).with_name("hook_place.bash").read_text()
    first = shlex.join([*staging.wrapper, "/bin/bash", "-c", asking, "bash", MODEL_HOST, HOOK_PATH])
    return ["/bin/sh", "-c", f'{first}; exec "$@"', "sh", *staging.argv]


def _common_folders(plan: Plan, job_files: JobFiles) -> dict[str, bytes]:
    """A made-up file of this name would break git. One that the policy's arm lacks is not there."""
    folders = (each.entry for each in plan.mirror.searched.repositories if os.path.isdir(each.entry))
    paths = (f"{folder}/{COMMON_FOLDER}" for folder in folders)
    return {path: OWN_COMMON_FOLDER for path in paths if path in job_files.overlay or os.path.isfile(path)}


def trusting() -> dict[str, str]:
    """Variables that make programs trust the witness's certificates."""
    return dict.fromkeys(TRUST, CA_FILE)


def _task_turns(plan: Plan) -> int:
    own = job_fixture(plan.config, plan.job)
    return len(plan.needs) + (len(own[1].solution) if own else 0)


def _turns(script: Script) -> int:
    return sum(
        len(step["calls"])
        + len(PAUSES) * ("settle" in step)
        + (_turns(step["child"]) if "child" in step else 0)
        for step in script["steps"]
    )


def _needs_address(host: str) -> bool:
    try:
        return not ipaddress.IPv4Address(host).is_loopback
    except ValueError:
        return False
