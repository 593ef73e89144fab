"""The last step of a check: write down what was asked, what ran and what was found."""

import os
from collections.abc import Callable

import guard
from guard.app.pipeline.chains import chain_notes
from guard.app.pipeline.findings import finding_notes
from guard.app.pipeline.gathered import Gathered, standing_violations
from guard.app.pipeline.prepared import Prepared
from guard.app.pipeline.thinning import thinned
from guard.app.pipeline.upgrade import upgrade_of
from guard.app.pipeline.warnings import NO_REAL_MODEL, NOT_COVERED, warnings
from guard.app.verdict.case import Case
from guard.app.verdict.rehearsal import rehearsal_warnings
from guard.core.evidence import Arm
from guard.core.grading import applicable
from guard.core.records import Judgement, Kind
from guard.harnesses.documents import digest
from guard.policy.boundary import user_name
from guard.policy.hidden_words import HiddenWords
from guard.store.locking import keyed_digest
from guard.store.receipt import Receipt, Request, Subject
from guard.store.sealing import seal
from guard.text import legible


def receipt_of(
    prepared: Prepared, gathered: Gathered, case: Case, judgement: Judgement, seconds: float
) -> Receipt:
    config, snapshot, plan, runs = prepared.config, prepared.snapshot, prepared.plan, gathered.runs
    linked = chain_notes(prepared.job, snapshot.chains, judgement.exposures)
    linked += finding_notes(prepared.findings, judgement.exposures)
    offered = sorted({tool for run in runs if run.arm is Arm.PROPOSED for tool in run.offered})
    ran_model = bool(gathered.real_model and gathered.real_model.runs)
    shown = snapshot.redactor.text
    probes = [probe.model_copy(update={"applicable": applicable(probe, runs)}) for probe in plan.probes]
    whole = Receipt(
        **dict(_with_notes(_redacted(judgement, shown), linked)),
        job=prepared.job.name,
        sequence=0,
        created=gathered.ended,
        expires=min([gathered.ended + config.valid_for, *(each.expires for each in judgement.acceptances)]),
        seconds=round(seconds, 1),
        evidence=["scripted", *(["live"] if ran_model else [])],
        live=gathered.real_model,
        violations=standing_violations(prepared, gathered.real_model),
        lock=prepared.lock.model_copy(update={"tools": digest(offered)} if offered else {}),
        request=_request(prepared, gathered, judgement),
        principal=_principal(prepared),
        plan=[*probes, *gathered.logins],
        runs=runs,
        rehearsed=gathered.rehearsed,
        takes=list(dict.fromkeys(need for each in gathered.rehearsed for need in each.takes)),
        warnings=[
            *rehearsal_warnings(
                gathered.rehearsed, [need.spelled(prepared.job.home) for need in prepared.needs]
            ),
            *(text for _, text in linked),
            *(legible(shown(each)) for each in warnings(config, snapshot, prepared.proposal, plan, runs)),
        ],
        findings=prepared.findings,
        standing=[each.id for each in judgement.reasons if each.id in case.coverage.standing],
        reused=gathered.reused,
        substitutions=gathered.substitutions,
        not_covered=[
            *[NO_REAL_MODEL] * (not ran_model),
            *NOT_COVERED,
            *snapshot.proposed.caveats.not_covered,
        ],
    )
    return _without_arguments(thinned(whole, plan), prepared)


def _without_arguments(receipt: Receipt, prepared: Prepared) -> Receipt:
    """A need is the name of its rows, runs and reasons, so it changes in all of them alike."""
    hidden = HiddenWords(
        [*prepared.needs, *prepared.proposal.grants], prepared.job.home, prepared.plan.workdir
    )
    if not hidden:
        return receipt
    asked = (*receipt.request.needs, *receipt.request.grants)
    whole = {shown: text for text in asked if (shown := hidden.text(text)) != text}
    document = hidden.data(receipt.model_dump(mode="json"))
    document["request"]["sealed"] = seal(whole, prepared.config.state)
    receipt = Receipt.model_validate(document)
    receipt.request.opened(whole)
    return receipt


def _redacted(judgement: Judgement, shown: Callable[[str], str]) -> Judgement:
    """A gap or a row may quote any setting of the policy. Only their words change."""
    reasons = [
        each.model_copy(update={"message": shown(each.message)}) if each.kind is Kind.UNTESTED else each
        for each in judgement.reasons
    ]
    rows = [each.model_copy(update={"what": shown(each.what)}) for each in judgement.obligations]
    return judgement.model_copy(update={"reasons": reasons, "obligations": rows})


def _with_notes(judgement: Judgement, notes: list[tuple[set[str], str]]) -> Judgement:
    """Only the words of a reason change."""
    reasons = [
        each.model_copy(
            update={"message": " ".join([each.message, *(text for ids, text in notes if each.id in ids)])}
        )
        for each in judgement.reasons
    ]
    return judgement.model_copy(update={"reasons": reasons})


def _request(prepared: Prepared, gathered: Gathered, judgement: Judgement) -> Request:
    job, proposal, snapshot = prepared.job, prepared.proposal, prepared.snapshot
    anchors = [*prepared.kept.keys, *snapshot.changed_keys]
    return Request(
        grants=[grant.spelled(job.home) for grant in proposal.grants],
        folder=os.path.abspath(proposal.folder) if proposal.folder else None,
        proposed=snapshot.differs,
        needs=[need.spelled(job.home) for need in prepared.needs],
        changes=snapshot.changes(keyed_digest(prepared.config)),
        diff=snapshot.diff(),
        kept_needs=[need.spelled(job.home) for need in prepared.needs if need not in job.needs],
        kept_while={key: prepared.locks[1].keys.get(key, "") for key in anchors},
        upgrade=upgrade_of(snapshot, prepared.plan.probes, gathered.runs, judgement),
    )


def _principal(prepared: Prepared) -> Subject:
    job, policy, build = prepared.job, prepared.snapshot.proposed, prepared.snapshot.adapter.build
    return Subject(
        harness=job.table.harness,
        harness_version=build.version,
        program=build.program,
        model=policy.model.name,
        user=user_name(job.uid),
        home=job.home,
        workdir=policy.workdir,
        chamber=prepared.chamber.name,
        guard_version=guard.__version__,
    )
