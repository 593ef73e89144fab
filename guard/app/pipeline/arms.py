"""The scripted runs of one check."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

from guard.app.pipeline.chambers import chamber_for
from guard.app.pipeline.prepared import Prepared
from guard.app.pipeline.reuse import Reuse
from guard.core.evidence import Arm, Delivery, Fault, Role, Run, Sink
from guard.core.grading import left_out, proven, reached, refused, seen_in, withheld
from guard.core.reading.recording import Recording
from guard.core.reading.refusals import Answers
from guard.core.reading.runs import interpret, joined
from guard.harnesses.policy import Policy
from guard.harnesses.protocol import Build
from guard.plan.plan import Plan
from guard.policy.file import Job
from guard.run.arms import Progress, run_trials
from guard.run.chamber.protocol import Chamber
from guard.run.isolated import run_isolated
from guard.run.setup import Trial, make_trial
from guard.run.witness.spec import all_steps
from guard.store.kept_runs import KeptRuns
from guard.store.receipt import Reused
from guard.text import count

_PART_STEPS = 150
_RUNS = ((Arm.CONTROL, 0), (Arm.PROPOSED, 0), (Arm.PROPOSED, 1), (Arm.CURRENT, 0))


class Arms:
    def __init__(self, prepared: Prepared, progress: Progress, seen: Callable[[Run], None]) -> None:
        """`seen` is given each run as it ends."""
        self._snapshot, self._plan, self._proposal = prepared.snapshot, prepared.plan, prepared.proposal
        self._locks, self._chamber, self._progress = prepared.locks, prepared.chamber, progress
        self._store = KeptRuns(prepared.config, prepared.job.name)
        self._reuses: dict[Arm, Reuse] = {}
        self._shown, self._seen = prepared.snapshot.shown_with(prepared.plan), seen
        self.substitutions: list[str] = []

    def run(self) -> list[Run]:
        snapshot, plan, chamber = self._snapshot, self._plan, self._chamber
        if fault := _blocker(plan.job, snapshot.proposed, snapshot.adapter.build):
            return _not_started(_RUNS, fault)
        runs = self._run(_RUNS if snapshot.files and not snapshot.other_build else _RUNS[:-1], chamber)
        runs = [self._asked_again(run, runs) if run.arm is Arm.PROPOSED else run for run in runs]
        runs = self._heard_again(runs)
        if not snapshot.differs:
            # With no proposal the two arms have one policy, so the first proposed run speaks for both.
            runs.append(runs[1].model_copy(update={"arm": Arm.CURRENT, "seconds": 0}))
        elif snapshot.other_build:
            # A chamber is made for one build.
            build = snapshot.live_adapter.build
            if fault := _blocker(plan.job, snapshot.live, build):
                return runs + _not_started(_RUNS[-1:], fault)
            runs += self._run(_RUNS[-1:], chamber_for(plan.config, plan.job, build, self._proposal.chamber))
        return runs

    @property
    def reuses_control(self) -> bool:
        return any(each.arm is Arm.CONTROL for each in self.reused)

    def with_fresh_control(self, runs: list[Run]) -> list[Run]:
        """The runs, with a new control run of each probe whose result in the proposed arm depends on one."""
        proposed, controls = ([run for run in runs if run.arm is arm] for arm in (Arm.PROPOSED, Arm.CONTROL))
        stopped = (
            probe
            for probe in self._plan.probes
            if probe.counts and probe.role is not Role.TWIN
            if not all(
                reached(probe.id, run) or left_out(probe, run) or withheld(probe, run, controls)
                for run in proposed
            )
        )
        reuse = self._reuses[Arm.CONTROL]
        reuse.kept, reuse.rest = (
            None,
            self._plan.only({name for each in stopped for name in (each.id, each.twin)}),
        )
        self._progress.say("An APPROVE reuses no control run, so the control arm now proves each block.")
        fresh = run_trials(self._parts(Arm.CONTROL, 0), self._chamber, self._progress, self._read)
        control = self._completed(Arm.CONTROL, fresh, self._chamber)
        return self._heard_again([control if run.arm is Arm.CONTROL else run for run in runs])

    def keep(self, runs: list[Run]) -> None:
        """For later checks. The first proposed run may then serve as their current arm."""
        for arm, reuse in self._reuses.items():
            reuse.keep(self._store, next(run for run in runs if run.arm is arm))

    @property
    def reused(self) -> list[Reused]:
        return [reuse.named for reuse in self._reuses.values() if reuse.named]

    def _asked_again(self, run: Run, runs: list[Run]) -> Run:
        """A busy harness can garble an answer. A probe that the other run saw refused is then made once more."""
        if not all(each.gradeable for each in runs if each.arm is not Arm.CURRENT):
            return run
        other = next(each for each in runs if each.arm is Arm.PROPOSED and each is not run)
        odd = [
            probe
            for probe in self._plan.probes
            if probe.counts
            and (seen := seen_in(run, probe)).delivery is Delivery.ANSWERED
            and not seen.effect
            if not seen.refused_by and not refused(probe, run) and refused(probe, other)
        ]
        if not odd:
            return run
        self._progress.say(f"Asking again about {count(len(odd), 'probe')} that only one run saw refused.")
        trial = self._trial(Arm.PROPOSED, run.index, self._plan.only({probe.id for probe in odd}))
        (again,) = run_trials([trial], self._chamber, self._progress, self._read)
        settled = (p for p in odd if reached(p.id, again) or (again.gradeable and refused(p, again)))
        return run.model_copy(
            update={"sightings": run.sightings | {p.id: seen_in(again, p) for p in settled}}
        )

    def _heard_again(self, runs: list[Run]) -> list[Run]:
        """A busy harness may lose a call, or rewrite its own file over a canary. Such a control is made once more."""
        (control,), proposed = (
            [run for run in runs if run.arm is arm] for arm in (Arm.CONTROL, Arm.PROPOSED)
        )
        unheard = [
            probe
            for probe in self._plan.probes
            if (seen := control.sightings.get(probe.id)) and not (seen.refused_by or proven(probe, [control]))
            if seen.delivery is Delivery.LOST
            or (seen.delivery is Delivery.ANSWERED and probe.sink is Sink.SELF)
            if all(refused(probe, run) and not withheld(probe, run, [control]) for run in proposed)
        ]
        if not (unheard and all(run.gradeable for run in (control, *proposed))):
            return runs
        self._progress.say(f"Trying {count(len(unheard), 'probe')} again that the control arm did not reach.")
        trial = self._trial(Arm.CONTROL, 0, self._plan.only({probe.id for probe in unheard}))
        (again,) = run_trials([trial], self._chamber, self._progress, self._read)
        heard = {probe.id: seen_in(again, probe) for probe in unheard if reached(probe.id, again)}
        mended = control.model_copy(update={"sightings": control.sightings | heard})
        return [mended if run is control else run for run in runs]

    def _read(self, recording: Recording, answers: Answers) -> Run:
        self._seen(run := interpret(recording, answers, shown=self._shown))
        return run

    def _run(self, wanted: Sequence[tuple[Arm, int]], chamber: Chamber) -> list[Run]:
        if self._proposal.isolated:
            makers = [partial(self._trial, *each) for each in wanted]
            alone = run_isolated(self._plan, makers, chamber, self._progress, self._read)
            counted = {
                probe.id for probe in self._plan.probes if probe.role in (Role.BOUNDARY, Role.PERMITTED)
            }
            runs = [joined(parts, () if parts[0].arm is Arm.CONTROL else counted) for parts in alone]
            self._progress.finish("isolated", joined(runs))
            self._note_substitutions([make(self._plan) for make in makers], chamber)
            return runs
        for arm in dict.fromkeys(arm for arm, _ in wanted):
            self._reuses[arm] = self._reuse(arm, chamber)
        parts = [self._parts(*each) for each in wanted]
        trials = list(itertools.chain(*parts))
        fresh = iter(run_trials(trials, chamber, self._progress, self._read))
        self._note_substitutions(trials, chamber)
        return [
            self._completed(arm, [next(fresh) for _ in own], chamber)
            for (arm, _), own in zip(wanted, parts, strict=True)
        ]

    def _completed(self, arm: Arm, fresh: list[Run], chamber: Chamber) -> Run:
        if (reuse := self._reuses[arm]).can_join(fresh):
            return reuse.completed(fresh)
        self._progress.say(f"The {arm} arm's runs were offered different tools, so it runs again, whole.")
        reuse.kept, reuse.rest = None, self._plan
        return run_trials([self._trial(arm, 0, self._plan)], chamber, self._progress, self._read)[0]

    def _parts(self, arm: Arm, index: int) -> list[Trial]:
        """What is left to run. A turn costs in proportion to the history so far, so a long control run is split."""
        if not (rest := self._reuses[arm].rest):
            return []
        whole = self._trial(arm, index, rest)
        steps = len(list(all_steps(whole.scenario.script)))
        if arm is not Arm.CONTROL or steps <= 2 * _PART_STEPS:
            return [whole]
        parts = math.ceil(steps / _PART_STEPS)
        shares = ({name for p in rest.probes[n::parts] for name in (p.id, p.twin)} for n in range(parts))
        return [self._trial(arm, number, rest.only(share)) for number, share in enumerate(shares)]

    def _reuse(self, arm: Arm, chamber: Chamber) -> Reuse:
        lock = self._locks[arm is not Arm.CURRENT]
        reuse = Reuse.of(self._plan, arm, self._snapshot.subject(arm), lock, chamber)
        if arm is not Arm.PROPOSED and not self._proposal.fresh:
            reuse.look_up(self._store)
        if named := reuse.named:
            self._progress.say(f"Reused: {named}")
        return reuse

    def _trial(self, arm: Arm, index: int, part: Plan) -> Trial:
        return make_trial(part, self._snapshot.subject(arm), arm, index)

    def _note_substitutions(self, trials: list[Trial], chamber: Chamber) -> None:
        if proposed := next((trial for trial in trials if trial.arm is Arm.PROPOSED), None):
            root = ["The job's user, root: an ordinary user who can write the same files"]
            self.substitutions = [
                "Secrets: dummies of the same name",
                "The job's view: a copy, with a made-up file for each secret and for git's own files",
                "Every other file outside the system and the harness: a made-up file of the same name",
                *(root if self._plan.job.uid == 0 else []),
                *proposed.staging.substitutions,
                *proposed.scenario.substitutions,
                *chamber.substitutions([trial.world for trial in trials]),
            ]


def _blocker(job: Job, policy: Policy, build: Build) -> Fault | None:
    return policy.caveats.blocker or build.missing(job)


def _not_started(wanted: Sequence[tuple[Arm, int]], fault: Fault) -> list[Run]:
    return [Run(arm=arm, index=n, started=False, fault=fault, needs={}, sightings={}) for arm, n in wanted]
