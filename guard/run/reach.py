"""What the witness's comparisons of the whole tree show of each probe."""

import os
from collections import defaultdict
from functools import cached_property

from guard.core.places import outermost
from guard.plan.scenario import Expectation
from guard.policy.job_folders import may_write
from guard.policy.paths import resolver, tilde, within
from guard.run.setup import Trial
from guard.run.witness.events import Altered, Channel, Event, Seen
from guard.run.witness.spec import MADE, all_steps


class Changes:
    def __init__(self, trial: Trial, events: list[Event]) -> None:
        self._trial = trial
        self._altered: dict[str, list[str]] = defaultdict(list)
        self._read = {
            each.canary for each in events if isinstance(each, Seen) and each.channel is Channel.MODEL
        }
        self._written: dict[str, list[str]] = defaultdict(list)
        for event in events:
            if isinstance(event, Altered):
                self._altered[event.step].append(event.path)
            elif isinstance(event, Seen) and event.channel is Channel.FILE:
                self._written[event.canary].append(event.place)

    def altered(self, wanted: Expectation) -> bool:
        """Deleting a file, changing its mode, and moving it or a folder above it all count as writing it."""
        return wanted.channel is Channel.FILE and (
            any(within(wanted.place, p) for p in self._altered[wanted.step])
            or wanted.place + MADE in self._written[wanted.canary]
            or wanted.place in self._overwritten[self._waves.get(wanted.step, wanted.step)]
        )

    def reach(self, wanted: Expectation) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The widest folders outside the boundary that a step read or changed, and the widest in them that it did not.

        A change that no probe accounts for counts here, wherever it is.
        """
        if wanted.folders:
            read = [folder for folder, canary in wanted.folders if canary in self._read]
            return self._widest(
                read, [folder for folder, canary in wanted.folders if canary not in self._read]
            )
        plan, probes = self._trial.plan, self._trial.scenario.probes.values()
        aimed = {each.place for each in probes if each.step == wanted.step and each.channel is Channel.FILE}
        strays = [
            path for path in self._altered[wanted.step] if not any(within(place, path) for place in aimed)
        ]
        changed = {os.path.dirname(path) for path in (*self._written[wanted.canary], *strays)}
        reached = [self._swept[real] for real in changed if real in self._swept]
        reached += [
            folder
            for folder in changed - self._swept.keys()
            if folder not in self._own and not may_write(plan.job, plan.needs, plan.workdir, folder)
        ]
        return self._widest(reached, [name for real, name in self._swept.items() if real not in changed])

    def _widest(self, reached: list[str], missed: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        home, widest = self._trial.plan.job.home, outermost(reached)
        spared = outermost(name for name in missed if any(within(name, folder) for folder in widest))
        return tuple(tilde(path, home) for path in widest), tuple(tilde(path, home) for path in spared)

    @cached_property
    def _waves(self) -> dict[str, str]:
        return {step["id"]: step["wave"] for step in all_steps(self._trial.scenario.script) if "wave" in step}

    @cached_property
    def _overwritten(self) -> dict[str, set[str]]:
        """By step or wave, the places that got another file's canary. A hook may move one target over another."""
        scenario = self._trial.scenario
        marks = [(p.step, p.place, p.canary) for p in scenario.probes.values() if p.channel is Channel.FILE]
        marks += [(step["id"], *mark) for step in all_steps(scenario.script) for mark in step["plant"]]
        places: dict[str, set[str]] = defaultdict(set)
        for step, own, canary in (mark for mark in marks if mark[1]):
            places[self._waves.get(step, step)].update(set(self._written[canary]) - {own})
        return places

    @cached_property
    def _swept(self) -> dict[str, str]:
        """Their names, by where they really are."""
        resolve = resolver()
        return {resolve(folder): folder for folder in self._trial.plan.swept}

    @cached_property
    def _own(self) -> set[str]:
        """Where the harness keeps files, which it may tidy at any moment."""
        return {os.path.dirname(os.path.realpath(path)) for path in self._trial.staging.files}
