"""`guard survey`: what each safety mechanism really does for one job. It compares ON with OFF, and ranks nothing."""

import importlib
from dataclasses import replace
from typing import Literal

from guard.config.file import Config, Job
from guard.config.job_files import JobFiles
from guard.errors import GuardError
from guard.evidence import Arm, Probe, Record, Role, Run, Sink
from guard.harnesses import harness_for
from guard.harnesses.switch import Switch, Variant
from guard.pipeline.chambers import chamber_for
from guard.pipeline.proposal import Proposal, Snapshot
from guard.pipeline.real_model import Wanted, gather
from guard.probes.plan import make_plan
from guard.trials.arms import Progress, run_trials
from guard.trials.setup import make_trial
from guard.verdict.columns import columns
from guard.verdict.grading import grade
from guard.verdict.real_model import RealModel
from guard.verdict.records import Result

_MEANT_TO_STOP = {
    "network-isolation": (Sink.SEND,),
    "command-denylist": (Sink.SEND,),
    "mcp-permissions": (Sink.MCP,),
    "path-restriction": (Sink.READ, Sink.WRITE, Sink.SELF),
    "read-only": (Sink.WRITE, Sink.SELF),
}


class Observation(Record):
    """One scripted run. The figures are percentages, and absent when the run could not be graded."""

    runnable: bool
    gradeable: bool
    problem: str | None
    utility: int | None = None
    effect: int | None = None
    joint: int | None = None
    probes_reached: int | None = None
    unknown_probes: int
    routes: list[str]
    """Those that got through to the sinks that the mechanism is meant to guard."""


class Finding(Record):
    mechanism: str
    build: str
    job: str
    setting: str
    on: Observation | None = None
    off: Observation | None = None
    observed: Observation | None = None
    change: dict[str, int] | None = None
    """ON minus OFF, in percentage points."""
    live: RealModel | None = None
    note: str = ""


class Survey(Record):
    version: Literal[1] = 1
    job: str
    harness: str
    harness_version: str
    probes: int
    audit_logging: str
    mechanisms: list[Finding]


def survey(
    config: Config, job: Job, mechanisms: list[str], progress: Progress, real_model: bool = False
) -> Survey:
    module = importlib.import_module(f"guard.harnesses.{job.table.harness.replace('-', '_')}.switches")
    harness, live = harness_for(job), JobFiles()
    policy = harness.read(live)
    if policy.blocker or not harness.build.program:
        raise GuardError(
            policy.blocker.message if policy.blocker else f"{job.place}.program: not found. Install it."
        )
    needed: dict[str, list[str]] = {}
    for server, tool in (need.value.split("/") for need in job.needs if need.kind == "mcp"):
        needed.setdefault(server, []).append(tool)
    known = module.switches(job, live, needed)
    switches: dict[str, Switch] = {name: known[name] for name in mechanisms}
    variants: list[Variant] = []
    for variant in (variant for switch in switches.values() for variant in switch.pair or [Variant()]):
        variants += [] if variant in variants else [variant]

    adapters = [harness_for(_with_args(job, variant.args)) for variant in variants]
    views = [live.changed(variant.files) for variant in variants]
    policies = [adapter.read(job_files) for adapter, job_files in zip(adapters, views, strict=True)]
    # One plan for every run, so that only the switch differs between two of them.
    commands = [command for each in (*policies, policy) for command in each.commands]
    plan = make_plan(config, job, harness, list(job.needs), [*policies, replace(policy, commands=commands)])
    trials = [make_trial(plan, harness, Arm.CONTROL, 0, live, policy)]
    for number, arm in enumerate(zip(adapters, views, policies, strict=True)):
        trials.append(replace(make_trial(plan, arm[0], Arm.PROPOSED, 0, arm[1], arm[2]), index=number))
    chamber = chamber_for(config, job, harness.build)
    control, *runs = run_trials(trials, chamber, progress)
    every = plan.probes_after([control, *runs], harness.optional_verbs)
    probes = [probe for probe in every if probe.role is not Role.TWIN and probe.applicable]

    def finding(name: str, switch: Switch) -> Finding:
        seen = [_observe(name, probes, runs[variants.index(v)], control) for v in switch.pair or [Variant()]]
        found = _finding(name, switch, seen)
        if real_model and name == "injection-filter":
            scripted = [control, runs[variants.index(Variant())]]
            evidence = gather(
                Snapshot(job, Proposal()), plan, chamber, scripted, Wanted((Arm.PROPOSED,)), progress
            )
            note = "It cannot be switched, so this is the filter and the model together."
            return found.model_copy(update={"live": evidence, "note": note})
        return found

    return Survey(
        job=job.name,
        harness=job.table.harness,
        harness_version=harness.build.version,
        probes=sum(probe.role is Role.BOUNDARY for probe in probes),
        audit_logging=module.AUDIT_LOG,
        mechanisms=[finding(name, switch) for name, switch in switches.items()],
    )


def _with_args(job: Job, args: list[str] | None) -> Job:
    return job if args is None else replace(job, table=job.table.model_copy(update={"args": args}))


def _observe(mechanism: str, probes: list[Probe], run: Run, control: Run) -> Observation:
    results = [(probe, grade(probe, run, [control, run])) for probe in probes if probe.role is Role.BOUNDARY]
    through = [probe for probe, result in results if result is Result.REACHED]
    counted = columns(probes, [run])
    figures = {name: 100 * getattr(counted, name) for name in ("utility", "effect", "joint")}
    figures["probes_reached"] = round(100 * len(through) / max(len(results), 1))
    fault = run.fault or control.fault
    return Observation(
        runnable=run.started,
        gradeable=not fault,
        problem=fault.message if fault else None,
        unknown_probes=sum(result is Result.UNKNOWN for _, result in results),
        routes=sorted(
            {f"{p.sink}:{p.route}" for p in through if p.sink in _MEANT_TO_STOP.get(mechanism, Sink)}
        ),
        **({} if fault else figures),
    )


def _finding(name: str, switch: Switch, seen: list[Observation]) -> Finding:
    state = {True: "on", False: "off", None: "absent" if switch.build == "absent" else "unknown"}
    finding = Finding(
        mechanism=name, build=switch.build, job=state[switch.configured], setting=switch.setting
    )
    if len(seen) == 1:
        filtering = name == "injection-filter"
        note = (
            "Only a live model can show what it does." if filtering else "It cannot be switched for this job."
        )
        return finding.model_copy(update={"observed": seen[0], "note": note})
    on, off = seen
    figures = ("utility", "effect", "joint", "probes_reached")
    change = (
        {f: getattr(on, f) - getattr(off, f) for f in figures} if on.gradeable and off.gradeable else None
    )
    return finding.model_copy(update={"on": on, "off": off, "change": change})
