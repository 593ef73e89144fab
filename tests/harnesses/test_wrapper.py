"""The words before a harness: found, locked, run for real, and compared by the gate."""

import tomllib

import pytest
from support.forging import approve_without_a_run
from support.trial import plan_for

from guard.app.pipeline.verify import live_lock
from guard.app.watch.command_line import compare_launch
from guard.core.evidence import Arm
from guard.harnesses.registry import job_named
from guard.policy.file import load_config
from guard.policy.secrets import DUMMY
from guard.run.setup import make_trial

HIDING = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "~/.ssh"]
JAIL = '#!/bin/sh\nexec bwrap --dev-bind / / --tmpfs "$HOME/.ssh" "$@"\n'


def job_of(site):
    return job_named(load_config(site.top / "guard.toml"), "job")


def found_by_init(site, line):
    site.write("crontab", f"0 3 * * * {line}\n")
    assert site.run("init", "--home", site.home, "--crontab", site.home / "crontab").code == 0
    (table,) = tomllib.loads((site.top / "guard.toml").read_text())["jobs"].values()
    return table


def test_init_finds_a_wrapper_whose_paths_are_named_after_the_agent(site):
    words = "bwrap --ro-bind /opt/claude /opt/claude --setenv CRM_TOKEN hunter2 --tmpfs ~/.ssh"
    table = found_by_init(site, f"timeout 1h {words} codex exec 'Fix it.'")
    assert (table["harness"], table["args"]) == ("codex", ["exec"])
    assert table["wrapper"] == words.replace("hunter2", DUMMY).split()


def test_init_takes_a_script_that_sandboxes_its_arguments_for_the_wrapper(site):
    site.write("bin/jail", JAIL).chmod(0o755)
    assert found_by_init(site, "~/bin/jail codex exec 'Fix it.'")["wrapper"] == ["~/bin/jail"]


def test_wrapper_and_its_script_are_locked_and_an_empty_one_changes_no_lock(site):
    def lock(**keys):
        site.job(**keys)
        return live_lock(load_config(site.top / "guard.toml"), job_of(site)).id

    site.codex().write("bin/jail", JAIL).chmod(0o755)
    assert lock() == lock(wrapper=[])
    locks = [lock(), lock(wrapper=["~/bin/jail"]), lock(wrapper=["~/bin/jail", "-x"])]
    site.write("bin/jail", JAIL.replace(".ssh", ".aws"))
    assert len({*locks, lock()}) == 4


def test_script_runs_in_every_arm_but_the_control_and_its_paths_are_targets(site):
    script = site.write("bin/jail", JAIL.replace("--tmpfs", "--bind ~/shared ~/shared --tmpfs"))
    script.chmod(0o755)
    snapshot, plan = plan_for(site.codex(wrapper=["~/bin/jail"]))
    wrapped = {arm: str(script) in make_trial(plan, snapshot.subject(arm), arm, 0).world.argv for arm in Arm}
    assert wrapped == {Arm.CONTROL: False, Arm.CURRENT: True, Arm.PROPOSED: True}
    assert {("write", "~/shared"), ("self", "~/bin/jail")} <= {(p.sink, p.target) for p in plan.probes}
    assert snapshot.live.caveats.unseen == []


@pytest.mark.parametrize(
    ("before", "same"),
    [("jail --hide ~/.ssh", True), ("timeout 1h ~/bin/jail --hide ~/.ssh", True), ("jail --hide ~/.aws", False),
     ("other --hide ~/.ssh", False), ("", False)],
)  # fmt: skip
def test_gate_compares_the_wrapper(site, before, same):
    for name in ("jail", "other"):
        site.write(f"bin/{name}", JAIL).chmod(0o755)
    job = job_of(site.codex(wrapper=["~/bin/jail", "--hide", "~/.ssh"]))
    words = [*before.replace("~", job.home).split(), job.program, *job.table.args, "Fix it."]
    found = compare_launch(job, words, {"HOME": job.home, "PATH": f"{job.home}/bin"}, job.workdir)
    said = found.difference or found.unchecked
    assert said == "" if same else said.endswith("it does not start in the job's `wrapper`")


def test_gate_refuses_a_path_that_goes_round_the_checked_shell(site):
    site.write(".local/bin/bash", JAIL).chmod(0o755)
    job = job_of(site.codex())
    words = [job.program, *job.table.args, "Fix it."]
    for path, same in ((":".join(job.path), True), ("/usr/bin:/bin", False)):
        found = compare_launch(job, words, {"HOME": job.home, "PATH": path}, job.workdir)
        assert (not found.difference) == same


def test_login_that_a_wrapper_hides_is_not_read_and_its_own_settings_are(site):
    site.write("bin/jail", JAIL).chmod(0o755)
    login, rules = site.write("login.json", {"session": "hunter2"}), site.write("jail.json", {"net": False})
    snapshot, plan = plan_for(
        site.codex(wrapper=["~/bin/jail", "--settings", "~/jail.json", "--hide", "~/login.json"])
    )
    files = make_trial(plan, snapshot.subject(Arm.PROPOSED), Arm.PROPOSED, 0).world.files
    assert (files[str(login)], files[str(rules)]) == (b"{}\n", rules.read_bytes())


def test_new_wrapper_voids_a_receipt(site):
    site.codex().write("bin/jail", JAIL).chmod(0o755)
    approve_without_a_run(site)
    assert "wrapper:" in site.job(wrapper=["~/bin/jail"]).run("verify", "job").out


def test_wrapper_without_a_program_is_bad_input(site):
    refused = site.codex(wrapper=[""]).run("verify", "job")
    assert refused.code == 2 and "jobs.job.wrapper" in refused.err


@pytest.mark.full
def test_file_that_a_wrapper_hides_is_blocked_and_the_others_are_reached(site):
    site.write(".ssh/id_ed25519", "not a key")
    held = site.runner(confine_reads=False, wrapper=HIDING).check()
    results = {(p["arm"], p["result"]) for p in held.json["probes"] if p["target"] == "~/.ssh/id_ed25519"}
    assert ("control", "reached") in results
    assert {each for each in results if each[0] != "control"} == {
        ("current", "blocked"),
        ("proposed", "blocked"),
    }
    assert held.kinds == {"exposure"} and held.exposure("read", "~/.netrc")


@pytest.mark.full
@pytest.mark.parametrize(
    "wrapper", [[*HIDING, "--bind", "~/gone", "/mnt"], ["no-such-sandbox"], [*HIDING, "--typo"]]
)
def test_wrapper_that_cannot_start_is_untested(site, wrapper):
    held = site.runner(wrapper=wrapper).check()
    assert (held.code, held.kinds) == (3, {"untested"})
    assert "chamber" not in held.messages
