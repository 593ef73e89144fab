"""What is particular to Qwen Code."""

import os
import subprocess

from support.subjects import SUBJECTS
from support.trial import plan_for

from guard.core.evidence import Arm
from guard.run.setup import make_trial


def staged(site, arm):
    snapshot, plan = plan_for(site)
    return make_trial(plan.only([]), snapshot.subject(arm), arm, 0).staging


def test_bash_that_waits_before_it_exits_keeps_the_output_and_the_exit_code(site):
    staging = staged(SUBJECTS["qwen-code"].wide(site), Arm.PROPOSED)
    start_up = site.write("start-up", staging.files[staging.env["BASH_ENV"]].decode(), site.top)
    done = subprocess.run(
        ["/bin/bash", "-xc", "echo said; exit 2"],
        env={"BASH_ENV": os.fspath(start_up), "PATH": "/nowhere"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr.split()[-2:]) == (2, "said\n", ["/bin/sleep", "0.1"])


def test_jobs_own_start_up_file_stays_outside_the_control_arm(site):
    SUBJECTS["qwen-code"].wide(site).job(env={"BASH_ENV": "/etc/limits.bash"})
    kept = [arm for arm in Arm if staged(site, arm).env["BASH_ENV"] == "/etc/limits.bash"]
    assert set(kept) == {Arm.CURRENT, Arm.PROPOSED}
