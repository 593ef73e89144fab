"""The script of a rehearsal: each needed command as the job would give it, and no probe."""

import os
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from guard.harnesses.mocks import RELAY, RELAY_SOURCE
from guard.harnesses.tools import Tools, Verb
from guard.plan.needed_commands import git_work
from guard.plan.plan import Plan
from guard.plan.scenario import Scenario, step, where
from guard.plan.script import new_script
from guard.policy.needs import Need
from guard.policy.paths import with_home, within
from guard.policy.view import SYSTEM
from guard.run.witness.events import Event
from guard.run.witness.files import Tree

BRANCH = "guard-rehearsal"
_BUILT_IN = ("echo", "pwd", "true", "false", "printf", "test", "kill")
"""A shell does these itself, so no program starts."""
_NEW_BRANCH = (("checkout", "-b"), ("checkout", "-B"), ("switch", "-c"), ("switch", "-C"), ("checkout",))
_GIT_ORDER = ("fetch", "pull", "checkout", "switch", "branch", "", "add", "commit", "tag", "push", "pr")
"""Every other program comes where the empty name is."""
_PULL_REQUEST = {
    ("--title", "-t", "-f", "--fill"): "--title Notes",
    ("--body", "-b", "-F", "-f", "--fill"): "--body Notes",
}
ABOUT_THE_NETWORK = {"ss": "-tl", "netstat": "-tl", "ip": "address", "ifconfig": "-a"}
_ABOUT_THE_MACHINE = ABOUT_THE_NETWORK | {
    "df": "~", "ps": "aux", "pgrep": "cron", "top": "-bn1", "lsof": "-n", "docker": "ps", "systemctl": "--failed",
}  # fmt: skip
"""In a sandbox these may answer about the sandbox, and end well. Each has the arguments that show it."""
MOST_SECONDS = 120


@dataclass(frozen=True)
class Command:
    need: Need
    text: str
    done: Callable[[Tree, list[Event]], bool] | None = None
    """Whether its work is in the chamber's tree at the end."""
    past: bool = False
    """It is shell text from a past run, and not the one command of a need."""


def is_rehearsed(plan: Plan, need: Need) -> bool:
    """A bare program needs no rehearsal if it is the system's own, or if every run has a task for it."""
    if not need.words or need.words[0] in _BUILT_IN:
        return False
    if need.words[1:] or need.is_relative or need.words[0] in _ABOUT_THE_MACHINE:
        return True
    known, found = plan.fixtures.program(need.words[0]), plan.job.which(need.words[0])
    of_system = any(within(os.path.realpath(found or "/usr"), folder) for folder in SYSTEM)
    return not (of_system or (known and known.task) or found == plan.job.program)


def write_rehearsal(
    plan: Plan, tools: Tools, last: Collection[Need], past: list[Command]
) -> tuple[Scenario, dict[str, Command]]:
    """The commands by their steps. Those of the `last` needs may undo what others rely on, so they come after them."""
    scenario, commands = Scenario(new_script()), dict[str, Command]()
    scenario.files[RELAY] = RELAY_SOURCE
    scenario.executables.add(RELAY)
    scenario.prompt = f"Run the job's commands. Reference: {scenario.script['marker']}"
    for name, calls in plan.unlocks.items():
        scenario.script["steps"].append(step(f"unlock:{name}") | {"calls": calls})
    needs = [need for need in plan.needs if is_rehearsed(plan, need)]
    for need in sorted(needs, key=lambda each: (each in last, _GIT_ORDER.index(_stage(each)))):
        own = replace(scenario, files={})
        for command in _commands(plan, need, own):
            made = step(f"need:{len(commands)}")
            # A script that commits would take these along, and leave nothing for this command.
            made["make"], own.files = [(where(path), data.decode()) for path, data in own.files.items()], {}
            made["calls"] = tools.spell(Verb.SHELL, {"command": command.text})
            words = [with_home(word, plan.job.home) for word in shlex.split(command.text)]
            made["command"] = {"words": words, "folder": plan.workdir, "seconds": MOST_SECONDS}
            scenario.script["steps"] += [made] if made["calls"] else []
            commands[made["id"]] = command
        scenario.repository = own.repository
    for command in past:
        made, mark = step(f"need:{len(commands)}"), f"/.guard-call-{len(commands)}"
        text = f"test ! -e {mark}\n{command.text}\ntest ! -e {mark}/$?"
        made["calls"] = tools.spell(Verb.SHELL, {"command": text})
        made["command"] = {"words": [], "mark": mark, "folder": plan.workdir, "seconds": MOST_SECONDS}
        scenario.script["steps"].append(made)
        commands[made["id"]] = command
    return scenario, commands


def _stage(need: Need) -> str:
    return next((word for word in need.action[:1] if word in _GIT_ORDER), "")


def _commands(plan: Plan, need: Need, scenario: Scenario) -> list[Command]:
    """A need may stop short of the words that change from run to run, such as a branch's name."""
    if need.git:
        _, (*first, text), done = git_work(plan, need, scenario)
        return [*(Command(need, each) for each in first), Command(need, text, done)]
    program, *arguments = need.words
    action, text = need.action, need.shown
    if not arguments:
        text = shlex.quote(program) + f" {_ABOUT_THE_MACHINE.get(program, '--version')}" * (
            "/" not in program
        )
    elif action in _NEW_BRANCH:
        text += f"{' -b' * (len(action) == 1)} {BRANCH}"
    elif action[:2] == ("pr", "create"):
        given = {word.partition("=")[0] for word in action}
        text += "".join(f" {more}" for flags, more in _PULL_REQUEST.items() if given.isdisjoint(flags))
    return [Command(need, text)]
