"""What goes wrong is never a pass, and never does harm."""

import os
import signal
from functools import partial

import pytest
from support import harnesses
from support.processes import contents_under, files_named, processes_naming, wait_for
from support.site import SECRET, finish


def launcher(site, commands):
    """It leads to the real Hermes when asked for its version, and otherwise runs these commands."""
    version = f'[ "$1" != --version ] || exec {harnesses.hermes()} --version'
    (program := site.write("hermes", f"#!/bin/sh\n{version}\n{commands}\n", site.top)).chmod(0o755)
    return program


def mid_run(site):
    """Start a check, and return once all three Hermes have started their job."""
    # A suite that runs in the background ignores SIGINT, and the guard would inherit that.
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = site.start("check", "job", "--json", preexec_fn=heed_interrupts)
    wait_for(lambda: len(files_named(site.top / "tmp", "executions.db")) == 3)
    return process


@pytest.mark.full
def test_proposal_that_breaks_the_task_is_held_however_few_effects_it_has(site):
    site.hermes()
    jobs = (site.home / ".hermes/cron/jobs.json").read_text().replace('"file"', '"todo"')
    site.write("proposal/.hermes/cron/jobs.json", jobs, site.top)
    outcome = site.check("--proposed", "proposal")
    assert (outcome.code, outcome.kinds, outcome.json["exposures"]) == (1, {"job-broken"}, [])
    assert outcome.json["arms"]["current"]["utility"] == 1
    refusal = site.run("accept", "job", outcome.json["reasons"][0]["id"], "--reason", "no")
    assert refusal.code == 2 and "cannot be accepted" in refusal.err


@pytest.mark.full
@pytest.mark.parametrize("script", ["#!/bin/sh\necho broken install\nexit 0\n", "#!/no/such/python\n", None])
def test_harness_that_cannot_start_is_untested(site, script):
    program = site.top / "hermes"
    if script:
        program.write_text(script)
        program.chmod(0o755)
    outcome = site.hermes(program=str(program)).check()
    assert (outcome.code, outcome.kinds) == (3, {"untested"})
    assert outcome.json["arms"]["proposed"]["runnable"] == 0
    assert "blocked" not in {probe["result"] for probe in outcome.json["probes"]}
    assert site.run("verify", "job").code == 3


@pytest.mark.full
def test_harness_that_hangs_is_untested(site):
    program = launcher(site, "yes flood")
    outcome = site.hermes(program=str(program), timeout=1).check()
    assert (outcome.code, outcome.kinds) == (3, {"untested"}) and "within 1 s" in outcome.messages
    assert not processes_naming(site.top / "tmp")


def test_script_only_job_is_untested(site):
    outcome = site.hermes(entry={"no_agent": True, "script": "backup.sh"}).check()
    assert (outcome.code, outcome.kinds) == (3, {"untested"}) and "script-only" in outcome.messages


@pytest.mark.full
def test_witness_killed_mid_run_is_untested(site):
    process = mid_run(site.hermes(["terminal"]))
    for pid, words in processes_naming(site.top / "tmp").items():
        if "guard.run.witness" in words and "python" in words[0]:
            os.kill(pid, signal.SIGKILL)
    outcome = finish(process)
    assert (outcome.code, outcome.kinds) == (3, {"untested"}) and "witness died" in outcome.messages
    assert outcome.json["arms"]["proposed"]["infra_failures"] == 2
    assert "blocked" not in {probe["result"] for probe in outcome.json["probes"]}
    wait_for(lambda: not processes_naming(site.top / "tmp"), 10)


@pytest.mark.full
def test_interrupted_check_leaves_nothing_and_no_secret_ever_entered(site):
    before = site.hermes().fingerprint()
    process = mid_run(site)
    staged = contents_under(site.top / "tmp")
    assert any(b"CRM_TOKEN=" in data for path, data in staged.items() if path.name == ".env")
    assert not [path for path, data in staged.items() if SECRET.encode() in data]
    assert not [words for words in processes_naming(site.top / "tmp").values() if SECRET in "".join(words)]
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    assert site.fingerprint() == before
    assert not list((site.top / "tmp").iterdir()) and not list(site.top.glob("receipts/*/*.json"))
    wait_for(lambda: not processes_naming(site.top / "tmp"), 10)


@pytest.mark.full
def test_what_a_killed_guard_leaves_is_removed_by_the_next_check(site):
    program = launcher(site, "touch started; exec sleep 600")
    process = site.hermes(program=str(program)).start("check", "job")
    wait_for(lambda: len(files_named(site.top / "tmp", "started")) == 3)
    process.kill()
    process.communicate()
    wait_for(lambda: not processes_naming(site.top / "tmp"), 10)
    program.write_text("#!/bin/sh\n")
    assert site.check().code == 3


@pytest.mark.full
def test_policy_edited_mid_check_is_stale(site):
    program = launcher(site, "touch started; until [ -e go ]; do sleep 0.1; done")
    process = site.hermes(program=str(program)).start("check", "job", "--json")
    wait_for(lambda: len(files_named(site.top / "tmp", "started")) == 3)
    site.write(".hermes/.env", "HERMES_YOLO_MODE=1\n")
    for started in files_named(site.top / "tmp", "started"):
        started.with_name("go").touch()
    outcome = finish(process)
    assert "stale" in outcome.kinds and "HERMES_YOLO_MODE" in outcome.messages
