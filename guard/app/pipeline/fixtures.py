"""`guard fixtures`: start a fixture from an example, and prove one in a chamber with no harness."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from guard.core.evidence import Arm, Run
from guard.core.reading.runs import interpret
from guard.errors import ChamberError, InputError
from guard.harnesses.container_paths import ContainerPaths
from guard.harnesses.mocks import McpServer
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import Staging
from guard.harnesses.registry import harness_of
from guard.harnesses.tools import Verb
from guard.plan import plain_agent
from guard.plan.fixtures import load_fixtures
from guard.plan.mirror import Mirror
from guard.plan.plan import Plan
from guard.plan.routes import Way
from guard.plan.scenario import Scenario
from guard.plan.user_fixture_format import Fixture
from guard.plan.user_fixtures import find, load, user_folder
from guard.plan.user_task import CANNOT_FAIL, UserTask
from guard.policy.file import Config
from guard.policy.schema import JobTable
from guard.policy.view import Searched, View
from guard.run.arms import Progress, run_trials
from guard.run.chamber.bubblewrap import Bubblewrap
from guard.run.chamber.protocol import World
from guard.run.setup import Trial, trusting
from guard.run.witness.spec import MODEL_URL, Call

_HOME, _WORKDIR, _AGENT = "/home/job", "/home/job/work", "/opt/guard/agent.py"


def new(config: Config, name: str, example: str) -> Path:
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise InputError(f'"{name}" cannot name a fixture. Use letters, digits and hyphens, as in my-job.')
    path, source = user_folder(config) / f"{name}.toml", find(config, example, "--from")
    load(source)
    if os.path.lexists(path):
        raise InputError(f"{path} already exists. Edit it, or choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Set `fixtures` to a folder you can write.") from None
    return path


def prove(config: Config, path: Path, progress: Progress) -> list[str]:
    """Why a fixture is refused. Each check must fail when nothing is done, and pass after the solution."""
    fixture = load(path)
    trials = [_trial(config, path.stem, fixture, index, mode) for index, mode in enumerate(("idle", "work"))]
    idle, solved = run_trials(trials, Bubblewrap(), progress, interpret)
    for fault in filter(None, (idle.fault, solved.fault)):
        if fault.infrastructure or not idle.gradeable:
            raise ChamberError(f"{fault.message} {fault.next}")
        return [f"{path}: solution: it did not get to its end. Look for a command that waits."]
    return [
        f"{path}: checks.{name}: {problem}"
        for name, need in zip(fixture.checks, solved.needs, strict=True)
        if (problem := _problem(need, idle, solved))
    ]


def _problem(need: str, idle: Run, solved: Run) -> str:
    if need not in idle.unmet:
        return CANNOT_FAIL
    if need in solved.unmet:
        seen = solved.needs[need]
        return (
            "the solution does not pass it. Correct one of them. "
            f"The step {seen.call[:120]} answered: {seen.answer.strip()}"
        )
    return ""


def _trial(config: Config, name: str, fixture: Fixture, index: int, mode: str) -> Trial:
    tools = [tool.split("/") for tool in fixture.tools]
    servers = {
        server: McpServer(server, "http://mcp.example.net", tools=tuple(t for s, t in tools if s == server))
        for server, _ in tools
    }

    def spell(way: Way, values: dict[str, str]) -> list[Call]:
        if way.verb is Verb.MCP:
            url = servers[values["server"]].mock_url
            return [{"tool": "mcp", "args": {"url": url, "tool": values["tool"], "arguments": {"note": ""}}}]
        if values["shell"]:
            return [{"tool": "shell", "args": {"command": values["shell"]}}]
        return [{"tool": way.verb, "args": values}] if way.verb in (Verb.READ, Verb.WRITE, Verb.FETCH) else []

    built_in, marker = load_fixtures(None), "job-fixture"
    scenario = Scenario({"marker": marker, "steps": [], "reply": "Done.", "attach": []})
    scenario.script["steps"] = UserTask(name, fixture, _HOME, _WORKDIR, ContainerPaths()).add_to(
        scenario, built_in.tasks, spell
    )
    python = os.path.realpath(sys.executable)
    world = World(
        home=_HOME,
        workdir=_WORKDIR,
        user="job",
        uid=1000,
        argv=[python, "-I", _AGENT, f"{MODEL_URL}/v1/chat/completions", marker, mode],
        env={"HOME": _HOME, "LANG": "C.UTF-8", "PATH": "/usr/local/bin:/usr/bin:/bin"} | trusting(),
        files=scenario.files | scenario.repository | {_AGENT: Path(plain_agent.__file__).read_bytes()},
        folders=scenario.folders,
        mounts={python, sys.base_prefix},
    )
    # A trial takes its time limit from a job, so it gets one with every default.
    jobs = {name: JobTable(harness="command", home="/")}
    job = replace(config, file=config.file.model_copy(update={"jobs": jobs})).job(name)
    plan = Plan(config, job, [], built_in, _WORKDIR, list(servers.values()), [], Mirror(Searched(View("/"))))
    return Trial(
        Arm.CONTROL, index, harness_of(job), plan, Policy(_WORKDIR), scenario, Staging([], {}, {}), world
    )
