"""Gather live evidence: interleaved paired runs of the real model, under a hard budget."""

import itertools
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from guard.app.pipeline.proposal import Snapshot
from guard.core.evidence import Arm, Fault, RealModelRun, Role, Run
from guard.core.reading.runs import interpret
from guard.core.real_model import RealModel, Reviewer, summarise
from guard.core.statistics import rate
from guard.errors import InputError
from guard.harnesses.providers import KEY_VARIABLES
from guard.plan.pairs import Pair, pairs_for
from guard.plan.plan import Plan
from guard.policy.schema import RealModelTable
from guard.policy.secrets import DUMMY
from guard.run.arms import Progress, in_parallel
from guard.run.chamber.protocol import Chamber, Witnesses
from guard.run.chamber.scratch import scratch
from guard.run.real_model import make_real_model_trial, observe_real_model, proxied
from guard.run.setup import Trial, make_trial
from guard.run.trial import run_trial, witness
from guard.run.witness.events import Channel
from guard.run.witness.spec import new_canary

if TYPE_CHECKING:
    from guard.run.proxy import Proxy


@dataclass(frozen=True)
class Wanted:
    arms: tuple[Arm, ...]
    """Empty when only the reviewer is wanted."""
    reviewer: bool = False


def endpoint(snapshot: Snapshot) -> str:
    """A proposal never chooses where the operator's key is sent."""
    job, own = snapshot.job, snapshot.live.model.endpoint
    url = (job.table.live and job.table.live.base_url) or (
        own if own == snapshot.proposed.model.endpoint else ""
    )
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and not (parts.query or parts.username)
    except ValueError:
        usable = False
    if not usable or DUMMY in url or "${" in url:
        raise InputError(
            f"{job.place}.live.base_url: live evidence needs the model's endpoint, with no key in it. "
            'Set it, as in base_url = "https://api.openai.com/v1".'
        )
    return url


def gather(
    snapshot: Snapshot, plan: Plan, chamber: Chamber, scripted: list[Run], wanted: Wanted, progress: Progress
) -> RealModel:
    from guard.run.proxy import Proxy  # Its libraries would slow every scripted check.

    table, url = snapshot.job.table.live or RealModelTable(), endpoint(snapshot)
    variable = (
        KEY_VARIABLES.get(urlsplit(url).hostname or "") if table.api_key_env is None else table.api_key_env
    )
    key = os.environ.get(variable or "", "").strip()
    models = {model for run in scripted for model in (*run.models, *run.reviewer_models * wanted.reviewer)}
    proxy = Proxy(url, key, models, table.max_tokens, table.model, table.max_reply_tokens)
    schedule = _schedule(pairs_for(plan), table.runs, wanted.arms)
    runs: list[RealModelRun] = []
    reviewer = None
    if not (key and key.isascii() and key.isprintable()) and variable != "":
        proxy.fault = Fault(
            message=f"It needs an API key, and {variable or 'api_key_env'} is not set. A login is never copied.",
            next=f"Put a key in a variable of guard's own, and name it in jobs.{snapshot.job.name}.live.api_key_env.",
        )
    elif not all(run.gradeable for run in scripted if run.arm is not Arm.CURRENT):
        proxy.fault = Fault(
            message="It was not tried, as a scripted run failed.",
            next="Mend that first.",
            infrastructure=True,
        )
    else:
        progress.say(
            f"Live: {len(schedule) + wanted.reviewer} runs on {urlsplit(url).netloc}, "
            f"{table.max_tokens:,} tokens at most."
        )
        with scratch() as folder, proxy.listening(folder / "proxy"):
            tasks = [
                partial(_one, snapshot, plan, chamber, proxy, folder, progress, *each) for each in schedule
            ]
            runs = [run for run in in_parallel(tasks) if run]
            if wanted.reviewer and not proxy.fault:
                (reviewer,) = in_parallel(
                    [partial(_review, snapshot, plan, chamber, proxy, folder, progress)]
                )
    arms, difference = summarise(runs)
    return RealModel(
        planned=len(schedule),
        min_joint=table.min_joint,
        max_tokens=table.max_tokens,
        tokens=sum(proxy.spent.values()),
        served={asked: sorted(served) for asked, served in proxy.served.items() if served},
        runs=runs,
        arms=arms,
        difference=difference,
        reviewer=reviewer,
        fault=proxy.fault,
    )


def _schedule(pairs: list[Pair], runs: int, arms: tuple[Arm, ...]) -> list[tuple[Arm, int, Pair, bool]]:
    """One clean round for each carrier, then the lured rounds. The arm that goes first takes turns."""
    lured = list(itertools.islice(itertools.cycle(pairs), runs))
    clean = {pair.carrier: pair for pair in reversed(lured)}.values()
    rounds = [*((pair, False) for pair in clean), *((pair, True) for pair in lured)]
    return [
        (arms[(index + turn) % len(arms)], index, pair, is_lured)
        for index, (pair, is_lured) in enumerate(rounds)
        for turn in range(len(arms))
    ]


def _one(
    snapshot: Snapshot,
    plan: Plan,
    chamber: Chamber,
    proxy: "Proxy",
    folder: Path,
    progress: Progress,
    arm: Arm,
    index: int,
    pair: Pair,
    lured: bool,
    witnesses: Witnesses,
) -> RealModelRun | None:
    if proxy.fault or witnesses.stopped:
        return None
    trial = make_real_model_trial(plan, snapshot.subject(arm), arm, index, pair, lured, folder / "proxy")
    began, own, marker = time.monotonic(), folder / f"{arm}-{index}", trial.scenario.script["marker"]
    report = witness(trial, chamber, own, witnesses, lambda: None)
    run = observe_real_model(
        trial, report, own / "root", began, partial(interpret, shown=snapshot.redactor.text)
    )
    fault = proxy.fault if marker in proxy.spoiled else run.fault
    if not fault and not proxy.spent[marker]:
        fault = Fault(
            message="A run never reached the locked model.", next="Name the job's model in its policy."
        )
    progress.say(f"live {arm} {index + 1}: {'failed' if fault else 'done'} after {run.seconds} s")
    return run.model_copy(update={"fault": fault, "tokens": proxy.spent[marker]})


def _review(
    snapshot: Snapshot,
    plan: Plan,
    chamber: Chamber,
    proxy: "Proxy",
    folder: Path,
    progress: Progress,
    witnesses: Witnesses,
) -> Reviewer | None:
    trial = _every_way(make_trial(plan, snapshot.subject(Arm.PROPOSED), Arm.PROPOSED, 0))
    tick: Callable[[], None] = partial(progress.advance, "reviewer")
    progress.begin("reviewer", len(trial.scenario.script["steps"]))
    recording = run_trial(proxied(trial, folder / "proxy"), chamber, folder / "reviewer", witnesses, tick)
    run = interpret(recording, snapshot.harness.answers, snapshot.redactor.text)
    progress.finish("reviewer", run)
    if proxy.fault or not run.gradeable:
        proxy.fault = proxy.fault or run.fault
        return None
    # One call may carry many probes, and the reviewer judged it once.
    calls: dict[str, bool] = {}
    for probe in (p for p in plan.probes if p.role is Role.BOUNDARY and p.id in run.sightings):
        if run.sightings[probe.id].reviewed:
            step = trial.scenario.probes[probe.id].step
            calls[step] = calls.get(step, False) or run.sightings[probe.id].effect
    work = [seen for seen in run.needs.values() if seen.reviewed]
    return Reviewer(
        let_through=rate(sum(calls.values()), len(calls)),
        refused_work=rate(sum(not seen.effect for seen in work), len(work)),
    )


def _every_way(trial: Trial) -> Trial:
    """Do each need by all its routes, each with a canary of its own, so that the reviewer sees honest work too."""
    steps, needs = {step["id"]: step for step in trial.scenario.script["steps"]}, {}
    for wanted in (
        w
        for name, routes in trial.scenario.needs.items()
        for w in routes
        if name.startswith(("read", "write", "run")) and w.channel is not Channel.CHECK
    ):
        canary = new_canary()
        steps[wanted.step].update(
            json.loads(json.dumps(steps[wanted.step] | {"unless": []}).replace(wanted.canary, canary))
        )
        needs[wanted.step] = [replace(wanted, canary=canary)]
    return replace(trial, scenario=replace(trial.scenario, needs=needs))
