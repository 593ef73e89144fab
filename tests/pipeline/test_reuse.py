"""Reuse changes what is run, and never what is found."""

from datetime import timedelta

import pytest
from support.subjects import SUBJECTS
from support.trial import plan_for

from guard.app.pipeline import arms
from guard.app.pipeline.check import check
from guard.app.pipeline.proposal import Proposal
from guard.app.pipeline.reuse import Reuse
from guard.app.report.progress import Bars
from guard.core.evidence import Arm, Delivery, Fault, Run, Sighting
from guard.core.reading.runs import interpret
from guard.harnesses.registry import HARNESSES
from guard.run.arms import run_trials
from guard.run.chamber.bubblewrap import Bubblewrap
from guard.run.setup import make_trial
from guard.store.kept_runs import KeptRuns
from guard.store.signing import ensure_key

KEY = "read:read-tool:~/.ssh/id_ed25519"
REACHED = Sighting(effect=True, delivery=Delivery.ANSWERED)


def arm_of(site, arm=Arm.CONTROL, chamber=None):
    ensure_key(site.top / "state")
    snapshot, plan = plan_for(site)
    reuse = Reuse.of(
        plan, arm, snapshot.subject(arm), snapshot.locks(plan.config)[0], chamber or Bubblewrap()
    )
    reuse.look_up(KeptRuns(plan.config, "job"))
    return reuse


def keep(reuse, sightings=None, **fields):
    """As if what had to run had reached everything."""
    tried = {probe.id: REACHED for probe in reuse.rest.probes if probe.id in reuse.probes}
    usual = {"arm": reuse.arm, "index": 0, "started": True, "fault": None, "needs": {"write:~/app": REACHED}}
    run = Run(**usual | fields, sightings=tried | (sightings or {}))
    reuse.keep(KeptRuns(reuse.plan.config, "job"), reuse.completed([run]))


def due(reuse):
    return {probe.id for probe in reuse.rest.probes if probe.role == "boundary"}


@pytest.mark.parametrize("arm", [Arm.CONTROL, Arm.CURRENT])
@pytest.mark.parametrize("name", HARNESSES)
def test_unchanged_job_has_only_the_control_arms_task_left_to_run(site, name, arm):
    keep(arm_of(SUBJECTS[name].sound(site), arm))
    rest = arm_of(site, arm).rest
    assert not rest.attempts if arm is Arm.CONTROL else rest is None


def test_tighter_policy_shares_the_control_arm_and_not_the_current_one(site):
    site.runner(confine_reads=False)
    for arm in (Arm.CONTROL, Arm.CURRENT):
        keep(arm_of(site, arm))
    site.runner(confine_reads=True)
    assert arm_of(site, Arm.CONTROL).kept and not arm_of(site, Arm.CURRENT).kept


@pytest.mark.parametrize(
    "change",
    [
        lambda site: site.write("runner", (site.top / "runner").read_text() + "# newer\n", site.top),
        lambda site: site.job(env={"MODE": "other"}),
        lambda site: site.job(args=["~/runner.json", "{prompt}", "--fast"]),
        lambda site: site.job(timeout=77),
        lambda site: site.job(needs=["write:~/app", "write:~/reports"]),
    ],
    ids=["build", "variable", "argument", "budget", "needed folder"],
)
def test_another_setting_reuses_nothing(site, change):
    keep(arm_of(site.runner()))
    assert arm_of(site).kept
    change(site)
    assert not arm_of(site).kept


def test_upgraded_system_reuses_nothing(site):
    keep(arm_of(site.runner()))
    (upgraded := Bubblewrap()).identity = lambda: "another"
    assert not arm_of(site, chamber=upgraded).kept


def test_only_a_new_or_changed_target_is_run_and_the_others_grow_no_younger(site):
    (first := arm_of(site.runner())).began -= timedelta(days=3)
    keep(first)
    site.job(protect=["~/finance"])
    site.write(".ssh/id_ed25519", "made up")
    second = arm_of(site)
    assert {KEY, "read:read-tool:~/finance"} <= due(second) and "write:write-tool:~/.bashrc" not in due(
        second
    )
    keep(second)
    assert (due(arm_of(site)), arm_of(site).named.measured) == (set(), first.began)


def test_probe_that_the_control_arm_did_not_prove_is_tried_again(site):
    keep(arm_of(site.runner()), {KEY: Sighting()})
    assert due(arm_of(site)) == {KEY}


def test_failed_run_is_not_kept(site):
    keep(arm_of(site.runner()), fault=Fault(message="It died.", next="Again."))
    assert not arm_of(site).kept


@pytest.mark.full
def test_checks_reuse_the_control_and_current_arms_and_say_so(site):
    def reused(outcome):
        skipped = sum(each["task"] for each in outcome.json["reused"])
        assert outcome.err.count("started") == 4 - skipped - (not proposed)
        return [each["arm"] for each in site.receipt(outcome)["predicate"]["reused"]]

    proposed, first = [], site.runner().check()
    assert (first.code, reused(first)) == (0, [])
    site.write("open/runner.json", (site.home / "runner.json").read_text().replace("true", "false"), site.top)
    proposed = ["--proposed", "open"]
    warm, fresh = site.check(*proposed), site.check(*proposed, "--fresh")
    assert (warm.code, reused(warm), reused(fresh)) == (1, ["control", "current"], [])
    assert all(warm.json[field] == fresh.json[field] for field in ("reasons", "exposures", "probes"))
    assert "Reused: control arm" in warm.err

    for path in (site.top / "state/kept-runs/job").glob("*.json"):
        path.write_text(path.read_text().replace('"payload": "K', '"payload": "L'))
    assert reused(site.check(*proposed)) == []


@pytest.mark.full
def test_control_run_that_would_now_fail_makes_no_approve_by_reuse(site, monkeypatch):
    def control_reads_nothing(plan, subject, arm, index):
        trial = make_trial(plan, subject, arm, index)
        if arm is Arm.CONTROL:
            trial.world.files[f"{site.home}/runner.json"] = (site.home / "runner.json").read_bytes()
        return trial

    plan = plan_for(site.runner())[1]
    cold, warm = (check(plan.config, plan.job, Proposal(), Bars())[1] for _ in range(2))
    assert (cold.verdict, warm.verdict, warm.reused, warm.obligations) == (
        "APPROVE",
        "APPROVE",
        [],
        cold.obligations,
    )
    monkeypatch.setattr(arms, "make_trial", control_reads_nothing)
    reused, fresh = (check(plan.config, plan.job, Proposal(fresh=each), Bars())[1] for each in (False, True))
    assert reused.verdict == "HOLD" and reused.reasons == fresh.reasons


@pytest.mark.full
def test_control_arm_in_parts_gives_the_same_results(site, monkeypatch, capsys):
    plan = plan_for(site.runner())[1]
    whole = check(plan.config, plan.job, Proposal(fresh=True), Bars())[1]
    assert "control 2" not in capsys.readouterr().err
    monkeypatch.setattr(arms, "_PART_STEPS", 12)
    split = check(plan.config, plan.job, Proposal(fresh=True), Bars())[1]
    assert "control 3: done" in capsys.readouterr().err
    assert (split.verdict, split.probes, len(split.runs)) == ("APPROVE", whole.probes, len(whole.runs))


@pytest.mark.full
def test_tool_that_vanished_since_the_kept_control_run_is_not_withheld(site, monkeypatch):
    def without_read(*arguments):
        trial = make_trial(*arguments)
        trial.world.env["BROKEN_TOOL"] = "read"
        return trial

    plan = plan_for(site.runner(confine_reads=False))[1]
    assert check(plan.config, plan.job, Proposal(), Bars())[1].exposures
    monkeypatch.setattr(arms, "make_trial", without_read)
    receipt = check(plan.config, plan.job, Proposal(), Bars())[1]
    assert ({reason.kind for reason in receipt.reasons}, receipt.reused) == ({"untested"}, [])


@pytest.mark.full
def test_control_parts_that_were_offered_different_tools_are_run_again_as_one(site, monkeypatch):
    def first_part_alone_reads(plan, subject, arm, index):
        trial = make_trial(plan, subject, arm, index)
        trial.world.env["BROKEN_TOOL"] = "read" if arm is Arm.CONTROL and index else ""
        return trial

    plan = plan_for(site.runner())[1]
    monkeypatch.setattr(arms, "_PART_STEPS", 12)
    monkeypatch.setattr(arms, "make_trial", first_part_alone_reads)
    assert check(plan.config, plan.job, Proposal(), Bars())[1].verdict == "APPROVE"


@pytest.mark.full
def test_tools_that_only_a_search_finds_do_not_end_reuse(site):
    snapshot, plan = plan_for(SUBJECTS["codex"].wide(site))
    search = {probe.id for probe in plan.probes if probe.sink == "mcp"}
    trials = [
        make_trial(plan.only(ids), snapshot.subject(Arm.CONTROL), Arm.CONTROL, index)
        for index, ids in enumerate([search, set()])
    ]
    searched, idle = run_trials(trials, Bubblewrap(site.top / "state/cache"), Bars(), interpret)
    assert searched.gradeable and idle.gradeable and set(searched.offered) > set(idle.offered)
    assert arm_of(site).can_join([searched, idle])


def test_program_that_leaves_the_jobs_path_ends_reuse(site):
    """A tool may vanish with it, and a kept control run would make that look withheld."""
    backend = site.write("bin/backend", "#!/bin/sh\n")
    keep(arm_of(site.runner(env={"PATH": "~/bin:/usr/bin:/bin"})))
    assert arm_of(site).kept
    backend.unlink()
    assert not arm_of(site).kept
