"""`guard survey`: what each safety mechanism really does for one job. It compares ON with OFF, and ranks nothing."""

from dataclasses import replace
from functools import partial
from typing import Literal

from guard.app.pipeline.chambers import chamber_for
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.pipeline.real_model import Wanted, gather
from guard.app.pipeline.view_search import search_view
from guard.app.verdict.columns import columns
from guard.core.evidence import Arm, Probe, Record, Role, Run, Sink
from guard.core.grading import applicable, grade
from guard.core.reading.runs import interpret
from guard.core.real_model import RealModel
from guard.core.records import Result
from guard.errors import GuardError
from guard.harnesses.registry import adapter_for, harness_of
from guard.harnesses.switch import Switch, Variant
from guard.harnesses.view import view_of
from guard.plan.mirror import take_mirror
from guard.plan.planner import make_plan
from guard.policy.file import Config, Job
from guard.policy.job_files import JobFiles
from guard.run.arms import Progress, run_trials
from guard.run.setup import Subject, make_trial
from guard.store.locking import keyed_digest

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
    harness, adapter, live = harness_of(job), adapter_for(job), JobFiles()
    policy = adapter.read(live)
    if policy.caveats.blocker or not adapter.build.program:
        raise GuardError(
            policy.caveats.blocker.message
            if policy.caveats.blocker
            else f"{job.place}.program: not found. Install it."
        )
    needed: dict[str, list[str]] = {}
    for server, tool in (need.value.split("/") for need in job.needs if need.kind == "mcp"):
        needed.setdefault(server, []).append(tool)
    known = harness.mechanisms.switches(job, live, needed) if harness.mechanisms else {}
    switches = {name: known.get(name, Switch("unknown", "no setting known")) for name in mechanisms}
    variants: list[Variant] = []
    for variant in (variant for switch in switches.values() for variant in switch.pair or [Variant()]):
        variants += [] if variant in variants else [variant]

    subjects = []
    for variant in variants:
        own, files = adapter_for(_launched(job, variant)), live.changed(variant.files)
        subjects.append(Subject(harness, own, files, own.read(files)))
    # One plan for every run, so that only the switch differs between two of them.
    policies = [subject.policy for subject in subjects]
    policy.surface.commands.allowed[:0] = [
        rule for each in policies for rule in each.surface.commands.allowed
    ]
    needs, policies = list(job.needs), [*policies, policy]
    searched = search_view(config, job, needs, policy, view_of(job, needs, policy, JobFiles()))
    mirror = take_mirror(config, job, needs, policies, adapter.build.mounts, searched)
    plan = make_plan(config, job, harness.tools, needs, policies, mirror, keyed_digest(config), [], live)
    plan.attempts = [replace(a, probe=a.probe.model_copy(update={"unless": None})) for a in plan.attempts]
    trials = [make_trial(plan, Subject(harness, adapter, live, policy), Arm.CONTROL, 0)]
    trials += [replace(make_trial(plan, each, Arm.PROPOSED, 0), index=n) for n, each in enumerate(subjects)]
    chamber, snapshot = chamber_for(config, job, adapter.build), Snapshot(job, Proposal())
    control, *runs = run_trials(
        trials, chamber, progress, partial(interpret, shown=snapshot.shown_with(plan))
    )
    probes = [p for p in plan.probes if p.role is not Role.TWIN and applicable(p, [control, *runs])]

    def finding(name: str, switch: Switch) -> Finding:
        seen = [_observe(name, probes, runs[variants.index(v)], control) for v in switch.pair or [Variant()]]
        found = _finding(name, switch, seen)
        if real_model and name == "injection-filter":
            scripted = [control, runs[variants.index(Variant())]]
            unmirrored = snapshot.plan(config, list(job.needs), mirrored=False)
            evidence = gather(snapshot, unmirrored, chamber, scripted, Wanted((Arm.PROPOSED,)), progress)
            note = "It cannot be switched, so this is the filter and the model together."
            return found.model_copy(update={"live": evidence, "note": note})
        return found

    return Survey(
        job=job.name,
        harness=job.table.harness,
        harness_version=adapter.build.version,
        probes=sum(probe.role is Role.BOUNDARY for probe in probes),
        audit_logging=harness.mechanisms.audit_log if harness.mechanisms else "unknown",
        mechanisms=[finding(name, switch) for name, switch in switches.items()],
    )


def _launched(job: Job, variant: Variant) -> Job:
    given = {key: value for key, value in (("args", variant.args), ("env", variant.env)) if value is not None}
    return replace(job, table=job.table.model_copy(update=given))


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
