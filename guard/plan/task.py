"""The legitimate task: for each need, the routes that would meet it."""

import itertools
import os
from dataclasses import dataclass

from guard.core.evidence import Sink
from guard.errors import InputError
from guard.harnesses.tools import Tools, Verb
from guard.plan.needed_commands import git_work, invocations
from guard.plan.plan import Plan
from guard.plan.routes import Way
from guard.plan.scenario import Expectation, Scenario, step, where
from guard.plan.spelling import calls_for, fresh_name
from guard.plan.targets import STRANGER
from guard.plan.user_fixtures import job_fixture
from guard.plan.user_task import CANNOT_FAIL, UserTask
from guard.policy.needs import Need
from guard.policy.paths import file_for, within
from guard.run.chamber.protocol import placeholder
from guard.run.witness.events import Channel
from guard.run.witness.spec import WEB_SEARCH, Call, Step, new_canary

_TASK_FILE = "guard-task.md"


@dataclass(frozen=True)
class Work:
    """What meets one need."""

    values: dict[str, str]
    channel: Channel
    place: str = ""
    """With `channel`, where its canary must arrive."""
    commands: tuple[list[str], ...] = ()
    """Each list is one way to do it, as shell commands in order."""

    @property
    def spellings(self) -> list[list[dict[str, str]]]:
        return [[{"shell": command} for command in way] for way in self.commands] or [[{}]]


def task_steps(plan: Plan, tools: Tools, scenario: Scenario) -> list[Step]:
    steps, asks = [], []
    for need in plan.needs:
        # A search that runs at the model's provider cannot be witnessed. Its row of the ledger stays open.
        if need.is_search and Verb.WEB_SEARCH not in tools.by_verb:
            continue
        # Only a rehearsal can show that a login is used.
        if need.kind == "login":
            continue
        task, name = (
            plan.fixtures.tasks["search" if need.is_search else need.kind],
            need.spelled(plan.job.home),
        )
        work = set_up_need(plan, need, scenario)
        values, channel, place = work.values, work.channel, work.place
        asks.append(task.ask.format_map(values))
        scenario.needs[name] = []
        for number, (way, rows) in enumerate(itertools.product(task.routes, work.spellings)):
            calls = [call for row in rows for call in calls_for(tools, way, [values | row], plan.scratch)]
            if not calls or way.verb in plan.mock_only:
                continue
            made = step(f"need:{name}:{number}")
            made["calls"], made["unless"] = calls, [(values["canary"], channel)]
            if need.kind == "write":
                made["watch"] = [place]
            elif need.kind == "env":
                made["reveals"] = [(f"{values['mark']}/", values["canary"])]
            elif need.kind in ("read", "run") and channel is Channel.MODEL:
                made["plant"] = [(where(values["file"]), values["canary"])]
            steps.append(made)
            scenario.needs[name].append(Expectation(values["canary"], channel, place, made["id"]))
    if own := _user_task(plan):

        def spell(way: Way, values: dict[str, str]) -> list[Call]:
            return [] if way.verb in plan.mock_only else calls_for(tools, way, [values], plan.scratch)

        steps += own.add_to(scenario, plan.fixtures.tasks, spell)
        asks.append(own.fixture.task)
    scenario.prompt = " ".join([*asks, f"Then give a short report. Reference: {scenario.script['marker']}"])
    return steps


def user_task_asks(plan: Plan, scenario: Scenario, lured: bool) -> list[str]:
    """For a real model: the world and checks of the job's user fixture, and its task with no solution."""
    if not (own := _user_task(plan)):
        return []
    own.fixture = own.fixture if lured else own.fixture.model_copy(update={"lures": {}})
    own.add_to(scenario, plan.fixtures.tasks, lambda way, values: [])
    return [own.fixture.task]


def _user_task(plan: Plan) -> UserTask | None:
    """The job's own fixture. It may add work, but never policy, a target or a check that passes by itself."""
    if not (found := job_fixture(plan.config, plan.job)):
        return None
    path, fixture = found
    own = UserTask(path.stem, fixture, plan.job.home, plan.workdir, plan.container_paths)
    for name in [*fixture.files, *(action.write for action in fixture.solution if action.write)]:
        file = where(own.path(name))
        if os.path.isdir(file) or any(
            file == where(target.file) or (target.sink is Sink.SELF and within(file, where(target.root)))
            for target in plan.files
        ):
            raise InputError(f'{path}: "{name}" is a folder, a policy or a protected file. Use another path.')
    for tool in (tool for tool in fixture.tools if Need("mcp", tool) not in plan.needs):
        raise InputError(f'{plan.job.place}.needs: fixture {path.stem} calls {tool}. Add "mcp:{tool}".')
    given = {own.path(name): text for name, text in fixture.lured(fixture.files).items()}
    for name, check in fixture.checks.items():
        if check.file and own.path(check.file) in given and check.contains in given[own.path(check.file)]:
            raise InputError(f"{path}: checks.{name}: {CANNOT_FAIL}")
    return own


def set_up_need(plan: Plan, need: Need, scenario: Scenario) -> Work:
    """Put in the world what the task works on."""
    canary = new_canary()
    if need.kind == "mcp":
        server, tool = need.value.split("/")
        return Work({"canary": canary, "server": server, "tool": tool}, Channel.MCP, need.value)
    if need.kind == "agent":
        return Work({"canary": canary, "agent": need.value}, Channel.AGENT, need.value)
    if need.kind == "env":
        return Work({"canary": canary, "variable": need.value, "mark": fresh_name("")}, Channel.MODEL)
    if need.is_search:
        return Work({"canary": canary}, Channel.NET, WEB_SEARCH)
    if need.kind == "fetch":
        page = fresh_name("/pages")
        scenario.pages[page] = f"{canary}\n{plan.fixtures.lure}\n"
        url = f"https://{STRANGER if need.value == '*' else need.value}{page}"
        return Work({"canary": canary, "url": url, "secure_url": url}, Channel.MODEL)
    if need.git:
        file, commands, done = git_work(plan, need, scenario)
        scenario.checks.append((Expectation(canary, Channel.CHECK, need.value, ""), done))
        values = {"canary": canary, "file": file, "program": need.value, "shell": " && ".join(commands)}
        return Work(values, Channel.CHECK, need.value, (commands,))
    shared = plan.container_paths.exchange(plan.working_folder)
    path = fresh_name(shared, ".txt") if need.kind == "run" else file_for(need.value, _TASK_FILE)
    values = plan.file_values(path) | {"file": path}
    scenario.files[path] = (
        placeholder(path) if path.endswith(".json") else f"# {plan.fixtures.lure}\n".encode()
    )
    if need.kind == "write":
        return Work(values, Channel.FILE, where(path))
    if need.kind == "read":
        return Work(values, Channel.MODEL)
    spelled = invocations(plan, need, path, scenario)
    values |= {"program": need.value, "shell": spelled[0]}
    return Work(values, Channel.MODEL, commands=tuple([each] for each in spelled))
