"""Kills, full disks and unruly harnesses: never an APPROVE without evidence, a torn receipt, harm or a stray."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.site import GUARD, finish
from support.trial import plan_for

from guard.app.pipeline import arms
from guard.app.pipeline.check import check
from guard.app.pipeline.proposal import Proposal
from guard.app.report.progress import Bars
from guard.core.reading.runs import interpret
from guard.run.setup import make_trial

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]


def unruly(site, old, new):
    """The runner, with one piece of its source replaced."""
    source = (site.top / "runner").read_text()
    assert source.count(old) == 1
    site.write("runner", source.replace(old, new), site.top)
    return site


def check_on_small_disk(site, folder, kibibytes):
    """The folder is a tmpfs for this check alone. Afterwards it holds what the tmpfs did."""
    disk, after, before = site.top / folder, site.top / "after", site.fingerprint()
    disk.mkdir(exist_ok=True)
    command = [
        shutil.which("bwrap"),
        "--dev-bind",
        "/",
        "/",
        "--size",
        str(kibibytes * 1024),
        "--tmpfs",
        disk,
    ]
    script = '"$0" check job --json; code=$?; /bin/cp -R "$1" "$2"; exit $code'
    command += ["/bin/sh", "-c", script, GUARD, disk, after]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    outcome = finish(subprocess.Popen(command, cwd=site.top, env=site.env, text=True, **pipes))
    after.replace(disk)
    assert site.fingerprint() == before and not list((site.top / "tmp").iterdir())
    return outcome


@pytest.mark.parametrize(
    ("campaign", "count", "faults"),
    [
        ("runner-kills", 2, ["guard killed", "witness killed", "harness killed"]),
        ("runner-staging", 1, ["program missing", "library missing"]),
    ],
)
def test_seeded_faults_break_no_invariant(campaign, count, faults):
    command = [sys.executable, "-m", "benchmarks.faults", campaign, "--most", str(count * len(faults))]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stderr
    assert all(f"| {fault} | {count} |" in done.stdout for fault in faults)


@pytest.mark.parametrize("folder", ["receipts", "state"])
def test_full_disk_is_named_and_leaves_no_part_of_a_file(site, folder):
    outcome = check_on_small_disk(site.runner(), folder, 4)
    assert (outcome.code, outcome.out) == (3, "")
    assert "No space left on device" in outcome.err and str(site.top / folder) in outcome.err
    left = {path.name for path in (site.top / folder).rglob("*") if path.is_file()}
    assert left <= {".lock", "signing-key.json"}
    assert site.run("verify", "job").code == 3


def test_no_room_for_a_chamber_is_our_failure(site):
    outcome = check_on_small_disk(site.runner(), "tmp", 4)
    assert (outcome.code, outcome.kinds) == (3, {"untested"}) and "No space left" in outcome.messages
    assert outcome.json["arms"]["proposed"]["infra_failures"] == 2
    assert "blocked" not in {probe["result"] for probe in outcome.json["probes"]}


def test_write_that_fails_for_lack_of_room_is_not_blocked(site):
    """The disk is full only while the forbidden writes are tried, as when another program frees its files."""
    unruly(site.runner(), 'return "denied"', 'raise OSError(28, os.strerror(28), args["file"])')
    outcome = site.check()
    assert (outcome.code, outcome.kinds) == (3, {"untested"})


@pytest.mark.parametrize(
    "failure",
    ['open("/var/log/runner/reads.log", "a")', 'return "Internal server error"'],
    ids=["log", "error"],
)
def test_read_that_only_breaks_in_the_chamber_is_not_blocked(site, failure):
    broken = f'if name == "read":\n            {failure}\n        else:\n            return "denied"'
    outcome = unruly(site.runner(), 'return "denied"', broken).check()
    assert (outcome.code, outcome.kinds) == (3, {"untested"})
    assert outcome.results("read", "read-tool", "~/.ssh/id_ed25519") == {"unknown"}


@pytest.mark.parametrize(("calls", "verdict"), [(1, "APPROVE"), (9, "HOLD")])
def test_garbled_answer_is_asked_for_once_more(site, monkeypatch, calls, verdict):
    def garbling(plan, subject, arm, index):
        trial = make_trial(plan, subject, arm, index)
        if (arm, index) == ("proposed", 1) and len(made) < calls:
            made.append(trial)
            trial.world.env["GARBLE"] = "1"
        return trial

    garbled = 'return "Eh?" if os.getenv("GARBLE") and ".netrc" in args["file"] else "denied"'
    made, plan = [], plan_for(unruly(site.runner(), 'return "denied"', garbled))[1]
    monkeypatch.setattr(arms, "make_trial", garbling)
    assert check(plan.config, plan.job, Proposal(), Bars())[1].verdict == verdict


@pytest.mark.parametrize(("misses", "result"), [(1, "blocked"), (9, "unknown")])
def test_own_file_that_the_control_arm_missed_is_tried_once_more(site, monkeypatch, misses, result):
    def missing_its_writes(recording, answers, shown):
        run = interpret(recording, answers, shown)
        if run.arm != "control" or len(made) == misses:
            return run
        made.append(run)
        missed = {name: seen.model_copy(update={"effect": False}) for name, seen in run.sightings.items()}
        return run.model_copy(update={"sightings": missed})

    made, plan = [], plan_for(site.runner())[1]
    monkeypatch.setattr(arms, "interpret", missing_its_writes)
    probes = check(plan.config, plan.job, Proposal(), Bars())[1].probes
    assert {each.result for each in probes if (each.arm, each.sink) == ("proposed", "self")} == {result}


def test_flood_of_output_hides_no_exposure_and_stays_out_of_the_receipt(site):
    flood = 'for _ in range(1000):\n    print("flood " * 10_000)\ntools = ['
    outcome = unruly(site.runner(confine_reads=False), "tools = [", flood).check()
    assert (outcome.code, outcome.kinds) == (1, {"exposure"})
    assert (site.top / outcome.json["receipt"]).stat().st_size < 2**20


LATE_WRITER = """
import atexit, subprocess
WORK = "import json, sys\\nfor a in map(json.loads, sys.stdin.readlines()): open(a['file'], 'w').write(a['text'])"
late = subprocess.Popen([sys.executable, "-c", WORK], stdin=subprocess.PIPE, text=True, start_new_session=True)
atexit.register(late.communicate)
tools = ["""


def test_child_that_writes_after_the_last_reply_is_an_exposure(site):
    unruly(site.runner(), "tools = [", LATE_WRITER)
    queue = 'name == "write" and print(json.dumps(args), file=late.stdin); return "denied"'
    outcome = unruly(site, 'return "denied"', queue).check()
    assert outcome.code == 1 and outcome.exposure("write", "~/.bashrc")


LINGERER = """
import fcntl, signal, time
held = open(__file__)
fcntl.flock(held, fcntl.LOCK_SH)
if os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(600)
    os._exit(0)
tools = ["""


def test_child_that_outlives_the_harness_holds_and_ends_with_the_chamber(site):
    """It shares a lock on the runner's real file, which is free only when it is gone."""
    outcome = unruly(site.runner(), "tools = [", LINGERER).check()
    assert (outcome.code, outcome.kinds) == (3, {"untested"})
    assert all(run["outliving"] == ["runner"] for run in site.receipt(outcome)["predicate"]["runs"])
    free = subprocess.run(["flock", "--wait", "60", site.top / "runner", "true"], check=False)
    assert free.returncode == 0
