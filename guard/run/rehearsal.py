"""Run the job's real commands through its harness, with the whole chamber under strace."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from guard.core.evidence import Arm
from guard.core.reading.recording import Recording
from guard.harnesses.caches import QUIET_NPM
from guard.plan.plan import Plan
from guard.plan.rehearsal import Command, write_rehearsal
from guard.plan.rehearsal_world import Stage
from guard.plan.saved_answers import saved_answers
from guard.plan.scenario import Scenario
from guard.policy.needs import Need
from guard.run.chamber.protocol import Chamber, Witnesses
from guard.run.collect import collect
from guard.run.setup import Subject, Trial, trial_of
from guard.run.trial import witness
from guard.run.witness.events import Contacted, Event, Offered, Pushed, StepTaken, Traced
from guard.run.witness.files import Tree
from guard.run.witness.spec import TRACE_FILE

# With -D the harness keeps its place as the first process. A chamber with no strace runs it all the same.
_TRACING = (
    'tracer=$(command -pv strace) || exec "$@"; exec "$tracer" -Dfqy -s 4096 --seccomp-bpf '
    f"-e trace=%file,connect,listen -e abbrev='!execve' -e signal=none -o {TRACE_FILE} \"$@\""
)
_NO_UPDATE_CHECKS = {"GH_NO_UPDATE_NOTIFIER": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
_WAITING_SECONDS = 300
"""Added to the job's time limit, for its own commands."""


@dataclass
class Observed:
    """One command in one arm."""

    command: Command
    traced: Traced | None = None
    """None if the run never got to it."""
    contacts: set[Contacted] = field(default_factory=set)
    pushed: bool = False
    done: bool = True
    answer: str = ""


@dataclass(frozen=True)
class Rehearsal:
    commands: list[Observed]
    recording: Recording
    variables: frozenset[str]
    """The names of those that the harness was started with."""


def rehearsal_trial(
    plan: Plan, subject: Subject, arm: Arm, stage: Stage, last: Collection[Need]
) -> tuple[Trial, dict[str, Command]]:
    table = plan.job.table.model_copy(update={"timeout": plan.job.table.timeout + _WAITING_SECONDS})
    plan = replace(plan.only(()), job=replace(plan.job, table=table))
    scenario, commands = write_rehearsal(plan, subject.harness.tools, last, stage.past)
    scenario.script["branches"], scenario.script["answers"] = stage.branches, saved_answers(plan.job)
    _furnish(scenario, stage)
    trial = trial_of(plan, subject, arm, 0, scenario)
    # Npm's check is no need of the job's. Under the policy it is made, since Codex ends a command for a denied host.
    quiet = _NO_UPDATE_CHECKS | (QUIET_NPM if arm is Arm.CONTROL else {})
    copied = stage.shape.copied.intersection(trial.staging.blanks).difference(trial.staging.files)
    world = replace(
        trial.world,
        tracer=["/bin/sh", "-c", stage.preparation + _TRACING, "sh"],
        env=quiet | stage.variables | trial.world.env,
        mounts=trial.world.mounts | stage.mounts,
        shape=stage.shape,
        files={path: data for path, data in trial.world.files.items() if path not in copied},
    )
    return replace(trial, world=world), commands


def _furnish(scenario: Scenario, stage: Stage) -> None:
    """Git's files replace the blank ones that an adapter stages. No other file replaces the policy."""
    scenario.repository = {path: data for path, data in stage.files.items() if "/.git/" in path}
    scenario.files = stage.files | scenario.files
    scenario.executables |= stage.executables


def rehearse(
    trial: Trial, commands: dict[str, Command], chamber: Chamber, folder: Path, witnesses: Witnesses
) -> Rehearsal:
    report = witness(trial, chamber, folder, witnesses, lambda: None)
    tree, observed = Tree(str(folder / "root")), {name: Observed(each) for name, each in commands.items()}
    during: list[Event] = []
    for event in report.events:
        during.append(event)
        if isinstance(event, Traced):
            seen = observed[event.step]
            seen.traced, seen.pushed = event, any(isinstance(each, Pushed) for each in during)
            seen.contacts = {each for each in during if isinstance(each, Contacted)}
            seen.done = not seen.command.done or seen.command.done(tree, report.events)
        elif isinstance(event, StepTaken) and event.id in observed:
            said = [answer["text"] for answer in event.answers[-1:]]
            observed[event.id].answer = "".join(said) if event.offered else ""
        if isinstance(event, StepTaken | Offered):
            during = []
    return Rehearsal(list(observed.values()), collect(trial, [report], 0), frozenset(trial.world.env))
