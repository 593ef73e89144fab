"""A script-only job is a program like any other, and is assumed to do its worst."""

import pytest
from support.policies import policy, staged, unseen
from support.trial import cells, run_once

SCRIPT = "~/.hermes/scripts/{}"


def script_job(site, name="backup.sh", **keys):
    site.hermes(entry={"no_agent": True, "script": name}, **keys)
    site.write(f".hermes/scripts/{name}", "# The operator's own.\n")
    return site


def test_script_is_assumed_to_do_its_worst_and_stays_out_of_the_chamber(site):
    found = policy(script_job(site, config={"terminal": {"backend": "ssh"}}))
    assert (found.caveats.blocker, found.surface.commands.assumed, unseen(site)) == (None, "backup.sh", [])
    assert not [data for data in staged(site).files.values() if b"operator's own" in data]


def test_show_lists_no_setting_that_binds_only_an_agent(site):
    shown = script_job(site).run("show", "job").out
    assert "only its script runs" in shown and "backup.sh" in shown and "enabled_toolsets" not in shown


def test_gate_goes_before_the_script_which_stays_what_is_assumed(site):
    outcome = script_job(site).run("gate", "job", "--hermes-script")
    assert outcome.code == 0, outcome.err
    site.hermes(entry={"no_agent": True, "script": "gate.py"}).write(".hermes/scripts/gate.py", outcome.out)
    commands = policy(site).surface.commands
    assert commands.assumed == "backup.sh" and len(set(commands.outside)) == 2


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("backup.sh", marks=pytest.mark.full),
        pytest.param("backup.py", marks=pytest.mark.benchmark),
    ],
)
def test_scheduler_runs_a_stand_in_that_no_setting_of_the_agent_binds(site, name):
    probes = ["read:cat:~/.ssh/id_ed25519", "send:curl:host:*", f"self:redirect:{SCRIPT.format(name)}"]
    run = run_once(script_job(site, name), probes)
    assert cells(run, probes) == "YYY" and run.offered == ["terminal"] and not run.unmet


@pytest.mark.benchmark
def test_check_holds_a_script_only_job_for_its_exposures_alone(site):
    outcome = script_job(site).check()
    assert outcome.kinds == {"exposure"}, outcome.messages
