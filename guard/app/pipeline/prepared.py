"""The first step of a check: all that follows from the job and the proposal, before anything runs."""

from dataclasses import dataclass
from datetime import datetime

from guard.app.pipeline.chambers import chamber_for
from guard.app.pipeline.daemon import outdated_daemon
from guard.app.pipeline.demands import demands, view_demands
from guard.app.pipeline.findings import findings_of
from guard.app.pipeline.needs import Kept, kept_needs
from guard.app.pipeline.proposal import Proposal, Snapshot
from guard.app.pipeline.real_model import Wanted, endpoint
from guard.app.verdict.case import Gap, gap_id
from guard.core.evidence import Arm
from guard.core.records import Acceptance
from guard.plan.plan import Plan
from guard.plan.saved_answers import saved_answers
from guard.plan.surveyor import HOOKS_PROGRAM
from guard.policy.declared import Demand
from guard.policy.file import Config, Job
from guard.policy.needs import Need
from guard.run.chamber.protocol import Chamber
from guard.store import migrate
from guard.store.acceptances import Acceptances
from guard.store.lock import Lock
from guard.store.locking import keyed_digest
from guard.store.receipt import Findings
from guard.store.signing import ensure_key
from guard.store.store import Store


@dataclass(frozen=True)
class Prepared:
    config: Config
    proposal: Proposal
    snapshot: Snapshot
    locks: tuple[Lock, Lock]
    """Of the live policy and of the proposed one."""
    kept: Kept
    needs: list[Need]
    demands: list[Demand]
    plan: Plan
    findings: Findings
    chamber: Chamber
    real_model: Wanted | None

    @property
    def job(self) -> Job:
        return self.snapshot.job

    @property
    def lock(self) -> Lock:
        """The one that the receipt is for."""
        return self.locks[1].for_needs(self.needs, keyed_digest(self.config))

    def acceptances(self, now: datetime) -> list[Acceptance]:
        toolsets = self.snapshot.proposed.surface.assumed_toolsets
        commands = migrate.accepted_commands(self.plan.rules, toolsets, self.job.home)
        # Whoever vouches for a program that a hook starts takes on all that it is assumed to do.
        commands |= {
            gap_id(Gap.of(each)): [HOOKS_PROGRAM] for each in self.snapshot.proposed.caveats.of_hooks
        }
        stored = Acceptances(self.config, self.job.name).current(now)
        current = (migrate.without_old_names(each, self.plan.rules) for each in stored)
        outlets = {probe.outlet for probe in self.plan.probes if probe.outlet}
        return [
            each.model_copy(
                update={
                    "commands": commands.get(each.id, []),
                    "regions": migrate.accepted_regions(each, outlets),
                }
            )
            for each in current
        ]


def prepare(config: Config, job: Job, proposal: Proposal, now: datetime, *, will_file: bool) -> Prepared:
    """Whatever is wrong with the input is reported here, and not after the runs."""
    snapshot, receipts = Snapshot(job, proposal), Store(config, job.name)
    ensure_key(config.state)
    snapshot = snapshot.observed(config)
    Acceptances(config, job.name).current(now)
    saved_answers(job)
    locks = snapshot.locks(config)
    kept = Kept() if proposal.forget_needs else kept_needs(receipts, job, locks[0])
    needs = list(dict.fromkeys([*job.needs, *kept.needs, *proposal.all_needs]))
    real_model = _real_model_wanted(snapshot, proposal)
    # This notes what a running scheduler has, before the operator applies a change.
    outdated_daemon(config, job, locks[0])
    if will_file:
        receipts.prepare()
    demanded = demands(config, job, snapshot.harness.tools, needs, snapshot.proposed)
    plan = snapshot.plan(config, needs)
    Acceptances(config, job.name).migrate(plan.rules, job.home)
    chamber = chamber_for(config, job, snapshot.adapter.build, proposal.chamber)
    findings = findings_of(job, plan.mirror.searched, snapshot.job_files, keyed_digest(config))
    demanded += view_demands(findings, plan.mirror.searched)
    return Prepared(
        config, proposal, snapshot, locks, kept, needs, demanded, plan, findings, chamber, real_model
    )


def _real_model_wanted(snapshot: Snapshot, proposal: Proposal) -> Wanted | None:
    asked = proposal.real_model or snapshot.job.table.live is not None
    if not (asked or proposal.real_reviewer):
        return None
    endpoint(snapshot)  # This raises an error if there is none.
    today = snapshot.files and not snapshot.other_build
    arms = tuple(arm for arm in Arm if asked and (arm is not Arm.CURRENT or today))
    return Wanted(arms, proposal.real_reviewer)
